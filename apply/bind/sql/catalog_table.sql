-- A row for each table with a schema in $1 and a name in $2, also if it does not exist, with the state of its copy for
-- apply $3. `stamp` changes with anything that a loaded table is built from, other than that state. $4 says that the
-- table is being loaded. It takes no lock, and OFFSET 0 makes the planner use an index lookup for a join.
SELECT c.oid, c.relkind, v.version, f.fires, f.has_rules, w.is_applied_sql, w.crosses_until,
       CASE WHEN $4 AND c.relkind IN ('r', 'p')
            THEN millrace.version_check_sql(t.schema_, t.table_, v.version, tree.oids) END AS version_check,
       hashtextextended(concat(
           v.version, c.relkind, millrace.table_context(c.oid, tree.oids), current_setting('lc_monetary'),
           w.is_applied_sql, w.crosses_until, a.superseded_upto,
           CASE WHEN f.fires OR f.has_rules THEN ARRAY(
               SELECT millrace.rewrite_rule_error(c.oid, command) FROM unnest('{DELETE,UPDATE,INSERT}'::text[]) command)
           END), 0) AS stamp,
       a.state AS copy_state, a.superseded_upto, a.stages_lcrs,
       (SELECT json_agg(json_build_object('schema', source_schema, 'table', source_table, 'owned', owned,
                                          'columns', seen_columns))
        FROM millrace.table_writer WHERE (relid, apply) = (c.oid, $3) AND NOT is_assumed) AS writers
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY t(schema_, table_, place)
LEFT JOIN LATERAL (SELECT oid, relkind FROM pg_class
                   WHERE relname = t.table_ AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = t.schema_)
                   OFFSET 0) c ON true
LEFT JOIN LATERAL (SELECT state, stage, stages_lcrs, nullif(superseded_upto, 0) AS superseded_upto FROM millrace.apply_table
                   WHERE (apply, schema_name, table_name) = ($3, t.schema_, t.table_) OFFSET 0) a ON true
CROSS JOIN LATERAL (SELECT millrace.table_version(t.schema_, t.table_) OFFSET 0) v(version)
CROSS JOIN LATERAL (SELECT CASE c.relkind WHEN 'p' THEN millrace.table_tree(c.oid) ELSE ARRAY[c.oid] END
                    OFFSET 0) tree(oids)
CROSS JOIN LATERAL (SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (tree.oids) AND tgenabled IN ('A', 'R')),
                           EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('A', 'R') OFFSET 0)
                    OFFSET 0) f(fires, has_rules)
-- If a capture reads the table, `crosses_until` is the source time up to which a change could overwrite a local write
-- undetected; see routines_two_way.sql. In a known pair or ring there is no limit. Otherwise it is when this apply
-- first read its stream. If the table was copied both into and out of this database, no change can, because only one
-- direction of a pair copies.
LEFT JOIN LATERAL (
    SELECT format('NOT millrace.is_local_write(t.xmin, %s, %L)', millrace.local_write_horizon(s, c.oid), s.apply),
           CASE WHEN millrace.is_in_cycle(s.apply) THEN 'infinity'
                WHEN millrace.may_replicate_back(c.oid) OR coalesce(a.stage, '') = ''
                THEN to_char(s.adopted_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
                ELSE '-infinity' END
    FROM millrace.apply_source s
    WHERE s.apply = $3 AND CASE WHEN strpos(v.version, ' ') > 0 THEN millrace.captured_since(c.oid) IS NOT NULL END
    OFFSET 0) w(is_applied_sql, crosses_until) ON true
ORDER BY t.place
