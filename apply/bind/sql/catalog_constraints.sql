-- The constraints that order changes to table $1.$2, with one row for each of their columns. `plain` means that
-- values can be compared by their text, provided that the column's type allows it. OFFSET 0 makes the planner use an
-- index lookup for a join, whatever it believes of the catalog's size.
WITH RECURSIVE subject(oid) AS MATERIALIZED (
    SELECT oid FROM pg_class
    WHERE relname = $2::text AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1::text)
), down(oid) AS (
    TABLE subject
    UNION ALL
    SELECT inhrelid FROM down,
        LATERAL (SELECT oid FROM pg_class WHERE oid = down.oid AND relkind = 'p' OFFSET 0) parent,
        LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = parent.oid OFFSET 0) i
), tree(oids) AS MATERIALIZED (
    SELECT ARRAY(TABLE down)
), foreign_key AS (
    -- Each partition has its own copy of a constraint, so the parent is identified by its partition root and
    -- its columns.
    SELECT f.oid, f.conparentid, f.conrelid, f.confrelid, c.attname AS child_column, p.attname AS parent_column,
           format('%s %s', coalesce(pg_partition_root(f.confrelid)::oid, f.confrelid),
                  ARRAY(SELECT attname FROM pg_attribute
                        WHERE attrelid = f.confrelid AND attnum = ANY (f.confkey) ORDER BY 1)) AS name,
           (types[1], c.atttypmod, c.attcollation) = (types[2], p.atttypmod, p.attcollation)
           OR types <@ '{int2,int4,int8,numeric}'::regtype[]::oid[]
           OR (types <@ '{text,varchar}'::regtype[]::oid[] AND c.attcollation = p.attcollation) AS same_text
    FROM pg_constraint f
    CROSS JOIN LATERAL unnest(f.conkey, f.confkey) k(child, parent)
    CROSS JOIN LATERAL (SELECT * FROM pg_attribute WHERE attrelid = f.conrelid AND attnum = k.child OFFSET 0) c
    CROSS JOIN LATERAL (SELECT * FROM pg_attribute WHERE attrelid = f.confrelid AND attnum = k.parent OFFSET 0) p
    CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE oid = c.atttypid OFFSET 0) ct
    CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE oid = p.atttypid OFFSET 0) pt
    CROSS JOIN LATERAL (SELECT ARRAY[coalesce(nullif(ct.typbasetype, 0), ct.oid),
                                     coalesce(nullif(pt.typbasetype, 0), pt.oid)]) base(types)
    -- pg_constraint has no index on confrelid, so the constraints on a parent are found through pg_depend.
    WHERE f.contype = 'f' AND f.oid = ANY (ARRAY(
        SELECT objid FROM (SELECT * FROM pg_depend
                           WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY ((TABLE tree)::oid[]) OFFSET 0) d
        WHERE classid = 'pg_constraint'::regclass))
)
SELECT 'unique' AS kind, i.indexrelid::text AS name, i.indexrelid AS member, a.attname, a.attname AS sort,
       simple AND coalesce(l.collisdeterministic, true) AND c.opcnamespace = 'pg_catalog'::regnamespace AS plain,
       -- pg_index has this column from PostgreSQL 15 on.
       to_jsonb(i) ->> 'indnullsnotdistinct' = 'true' AS nulls_meet,
       simple AND i.indpred IS NULL AND i.indimmediate AND i.indisvalid AS finds_rows,
       i.indpred IS NOT NULL AS partial, NOT i.indimmediate AS deferred,
       x.relname::text AS index_name, simple AND i.indisprimary AS is_primary
FROM pg_index i
JOIN LATERAL (SELECT * FROM pg_class WHERE oid = i.indexrelid OFFSET 0) x
  ON i.indrelid = (TABLE subject) OR NOT x.relispartition
CROSS JOIN LATERAL (SELECT i.indrelid = (TABLE subject) AND NOT i.indisexclusion AND i.indexprs IS NULL) w(simple)
CROSS JOIN LATERAL unnest(i.indkey::int2[], i.indclass::oid[], i.indcollation::oid[]) k(attnum, opclass, coll)
CROSS JOIN LATERAL (SELECT * FROM pg_opclass WHERE oid = k.opclass OFFSET 0) c
LEFT JOIN LATERAL (SELECT * FROM pg_collation WHERE oid = k.coll OFFSET 0) l ON true
LEFT JOIN LATERAL (SELECT * FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = k.attnum OFFSET 0) a ON true
WHERE i.indrelid = ANY ((TABLE tree)::oid[]) AND (i.indisunique OR i.indisexclusion)
UNION ALL
SELECT DISTINCT 'parent', name, 0::oid, parent_column, parent_column, true, false, false, false, false, '', false
FROM foreign_key WHERE confrelid = ANY ((TABLE tree)::oid[])
UNION ALL
SELECT 'child', name, oid, child_column, parent_column, same_text, false, false, false, false, '', false
FROM foreign_key k WHERE conrelid = ANY ((TABLE tree)::oid[])
  -- The copies for the partitions of either table would all give the same key.
  AND (SELECT conrelid = ANY ((TABLE tree)::oid[]) FROM pg_constraint WHERE oid = k.conparentid) IS NOT TRUE
ORDER BY kind, name, member, sort
