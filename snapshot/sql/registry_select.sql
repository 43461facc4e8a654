-- Locks the snapshots that the array $1 names, and pipeline $2's that are in group $3, or all if $4.
-- $5 has the oid of each name's table.
SELECT s.relation::oid AS oid, c.oid IS NULL AS is_gone, s.id, s.pipeline, s.query,
       to_json(s.columns) AS columns,
       coalesce((pg_identify_object(c.tableoid, c.oid, 0)).identity, s.label) AS label,
       s.seen, s.epoch, s.signature, to_json(named.names) AS names, k.conname AS key_name,
       (SELECT json_agg(attname ORDER BY n)
        FROM unnest(k.conkey) WITH ORDINALITY u(attnum, n) JOIN pg_attribute USING (attnum)
        WHERE attrelid = c.oid AND NOT k.condeferrable) AS key
FROM millrace.snapshot s
LEFT JOIN pg_class c ON c.oid = s.relation
LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
CROSS JOIN LATERAL (SELECT array_agg(name) FROM unnest($1::text[], $5::oid[]) n(name, relid)
                    WHERE CASE WHEN c.oid IS NULL
                               THEN parse_ident(name) IN (parse_ident(s.label),
                                                          (parse_ident(s.label))[2:])
                                                              AND n.relid IS NULL
                               ELSE n.relid = c.oid END) named(names)
WHERE named.names IS NOT NULL
  OR (s.pipeline = $2 AND c.oid IS NOT NULL AND ($4 OR s.refresh_group = $3))
ORDER BY s.relation
FOR UPDATE OF s
