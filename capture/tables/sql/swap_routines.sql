-- A table swap renames a new table to the name of a replicated one. The new table may have been
-- built under a name that the rules exclude, so the target may lack it. Its definition is therefore
-- put into the stream.

-- Writes the definitions of swapped-in tables as DDL events, directly after the rename. Capture
-- decides whether to use them.
CREATE OR REPLACE FUNCTION millrace.emit_create_statements(tables oid[], with_schema boolean)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step           record;
    facts_by_table jsonb := '{}';
BEGIN
    FOR step IN
        SELECT * FROM millrace.create_statements(millrace.descendants(tables), millrace.caller(), false)
        UNION ALL
        SELECT min(oid), -1, 'CREATE SCHEMA', 'CREATE SCHEMA IF NOT EXISTS ' || relnamespace::regnamespace
        FROM pg_class WHERE with_schema AND oid = ANY (millrace.descendants(tables)) GROUP BY relnamespace

        -- The target shows the old table's rows until the copy replaces them. They are inserted before
        -- the constraints, so that a constraint which they violate is postponed. If the old table has
        -- been dropped, capture/ddl/ddl_swap.c has had its rows saved in a temporary table.
        UNION ALL
        SELECT t.oid, 105 + cardinality(millrace.ancestors(t.oid)), 'ALTER TABLE',
               format('INSERT INTO %s TABLE %s', t.oid::regclass,
                      coalesce(replaced.oid::regclass::text, 'pg_temp.millrace_replaced_' || holder.relid))
        FROM pg_class t
        CROSS JOIN LATERAL (
            SELECT o.relid FROM millrace.name_history o
            WHERE o.name = (millrace.current_names('', t.oid)).name AND o.relid <> t.oid
            ORDER BY o.scn DESC LIMIT 1) holder
        LEFT JOIN pg_class replaced ON replaced.oid = holder.relid
        WHERE t.oid = ANY (millrace.descendants(tables)) AND t.relkind IN ('r', 'p')
        ORDER BY phase, relid, statement
    LOOP
        -- All the events of one table share these facts.
        IF NOT facts_by_table ? step.relid::text THEN
            facts_by_table := facts_by_table || jsonb_build_object(
                step.relid,
                millrace.table_facts(step.relid)
                || jsonb_build_object(
                    'op', 'ddl',
                    'user', current_setting('millrace.caller'),
                    'current_schema', 'public',
                    'settings', millrace.definition_settings(),
                    'former', ARRAY(
                        SELECT 'definition ' || t::regclass
                        FROM unnest(step.relid || millrace.ancestors(step.relid)) t
                        WHERE t = ANY (tables)
                           OR t = step.relid AND t <> ALL (millrace.descendants(tables))))
                || millrace.row_facts(step.relid, '{}') - '{partition, new}'::text[]);
        END IF;
        -- rules/sql/definition.c and apply's DDL routines recognize these statements by their form.
        PERFORM millrace.post(
            facts_by_table -> step.relid::text
            || jsonb_build_object('command', step.command, 'sql', step.statement)
            || CASE WHEN step.command = 'CREATE TABLE' THEN jsonb_build_object(
                        'new_types', millrace.all_types(step.relid), 'relatives', NULL)
                    WHEN step.command IN ('ALTER TABLE', 'CREATE INDEX') THEN '{}'
                    ELSE '{"relatives": null}' END,
            NULL);
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION
    millrace.emit_create_statements
FROM PUBLIC;
