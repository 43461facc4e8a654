-- Table $1.$2, and how far apply $3 is with copying it.
SELECT c.oid, c.relkind,
       EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (tree.oids) AND tgenabled IN ('A', 'R'))
       OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('A', 'R')) AS fires,
       EXISTS (SELECT FROM pg_index WHERE indrelid = ANY (tree.oids) AND NOT indimmediate) AS has_deferrable,
       (SELECT state FROM millrace.apply_table
        WHERE apply = $3 AND schema_name = $1::text AND table_name = $2::text) AS copy_state
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN LATERAL (SELECT c.oid || CASE WHEN c.relkind = 'p'
                                         THEN ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)) END) tree(oids)
WHERE n.nspname = $1::text AND c.relname = $2::text
