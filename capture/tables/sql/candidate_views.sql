-- Which tables a capture could replicate, and whether each is set up for that.

-- The publications whose column lists rule out REPLICA IDENTITY FULL for a table.
CREATE OR REPLACE VIEW millrace.column_list AS
SELECT c.oid AS relid, lists.pubname
FROM pg_class c CROSS JOIN LATERAL (
    \ir ../../../common/pg/sql/include/table_column_lists.sql
) lists;

-- The key of each table that has one.
CREATE OR REPLACE VIEW millrace.table_key AS
SELECT c.oid AS relid, k.attnums
FROM pg_class c CROSS JOIN LATERAL (
    \ir ../../../common/pg/sql/include/table_key.sql
) k;

-- Whether a table has a valid snapshot log with row values, of which the capture is a reader. The
-- tables that it reads exist only where snapshot logs are in use.
CREATE OR REPLACE FUNCTION millrace.is_logged(capture_name text, table_oid oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM millrace.snapshot_log l JOIN millrace.snapshot_reader r USING (master)
        WHERE master = table_oid AND r.id = 'capture:' || capture_name AND l.has_values
          AND millrace.log_is_sound(l));
END $$;

-- Whether a table has a virtual generated column. PostgreSQL refuses updates of such a table once
-- it is published under REPLICA IDENTITY FULL.
CREATE OR REPLACE FUNCTION millrace.has_virtual_column(table_oid oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT EXISTS (
        \ir ../../../common/pg/sql/include/table_virtual_columns.sql
    ) FROM (SELECT table_oid AS oid) c);
END $$;

-- Whether a schema holds only the work tables of Millrace or of pg_repack.
CREATE OR REPLACE FUNCTION millrace.is_private_schema(schema_oid oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_namespace
        WHERE oid = schema_oid
          AND (nspname = 'millrace'
               OR nspname = 'repack' AND EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_repack')));
END $$;

-- One row for each capture and each table that it could replicate.
--   stamp       A fingerprint of the rules and the catalog. When it differs from the stored
--               capture_table.stamp, capture evaluates the rules for the table again.
--   published   The table is in the publication, or has a valid snapshot log.
--   identified  Its replica identity gives the old values that the capture needs.
--   up_to_date  The stored decision is current, and the two above agree with it.
--
-- In millrace.capture_table, `outline` is the table's definition, `shape` a hash of the rules'
-- subset and transformation (NULL until capture has evaluated them), and `guarded` says that the
-- rules may hide a column.
--
-- Millrace's tables fill faster than their statistics, so OFFSET 0 keeps each join an index lookup.
CREATE OR REPLACE VIEW millrace.candidate_table AS
SELECT p.name AS capture, p.slot, p.method, c.oid AS relid, c.relreplident, t.state,
       CASE WHEN s.identified THEN p.replica_identity
            WHEN millrace.has_virtual_column(c.oid)
                 OR EXISTS (SELECT FROM millrace.column_list l WHERE l.relid = c.oid OFFSET 0)
                THEN 'keep'
            ELSE p.replica_identity
       END AS replica_identity,
       format('%I.%I', n.nspname, c.relname) AS label, s.stamp, s.published, s.identified,
       coalesce(t.stamp = s.stamp AND CASE t.state WHEN 'excluded' THEN NOT s.published
                                      ELSE s.published AND s.identified END, false) AS up_to_date
FROM millrace.capture p
CROSS JOIN pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN LATERAL (SELECT * FROM millrace.table_key WHERE relid = c.oid OFFSET 0) k ON true
LEFT JOIN LATERAL (SELECT * FROM millrace.capture_table
                   WHERE capture = p.name AND relid = c.oid OFFSET 0) t ON true
LEFT JOIN pg_publication u ON u.pubname = p.slot
LEFT JOIN LATERAL (SELECT oid, prpubid FROM pg_publication_rel WHERE prrelid = c.oid OFFSET 0) r
    ON r.prpubid = u.oid
CROSS JOIN LATERAL (SELECT
    concat_ws(' ', p.rules, n.nspname, c.relname, c.relnatts,
              CASE WHEN c.relispartition
                   THEN pg_identify_object(c.tableoid, pg_partition_root(c.oid), 0)::text END,
              CASE WHEN p.rules <> 0
                   THEN ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY 1) END,
              CASE WHEN p.rules <> 0 AND t.guarded
                   THEN md5(ARRAY(SELECT attname FROM pg_attribute
                                  WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)::text)
              END,
              -- Whether the rules still need FULL depends on the key.
              CASE WHEN p.rules <> 0 AND c.relreplident = 'f' THEN k.attnums END) AS stamp,
    CASE p.method WHEN 'wal' THEN r.oid IS NOT NULL
         ELSE millrace.is_logged(p.name, c.oid) END AS published,
    CASE WHEN p.method <> 'wal' THEN true
         WHEN c.relreplident <> 'f'
             THEN p.replica_identity <> 'full' AND k.relid IS NOT NULL AND t.needs_old IS NOT TRUE
             -- Two-way replication needs old values to detect conflicting updates, unless the table
             -- cannot have FULL.
             AND CASE WHEN p.replica_identity = 'auto' AND (SELECT millrace.is_two_way())
                      THEN millrace.has_virtual_column(c.oid)
                          OR EXISTS (SELECT FROM millrace.column_list l WHERE l.relid = c.oid OFFSET 0)
                      ELSE true END
         WHEN current_setting('server_version_num')::integer >= 180000
             AND EXISTS (SELECT FROM pg_attrdef WHERE adrelid = c.oid OFFSET 0)
         THEN NOT millrace.has_virtual_column(c.oid)
         ELSE true END AS identified) s
WHERE c.relkind = 'r' AND c.relpersistence = 'p' AND c.oid >= 16384 AND c.relname NOT LIKE 'mlog$\_%'
  AND n.nspname NOT IN ('millrace', 'information_schema')
  AND (n.nspname <> 'repack' OR NOT millrace.is_private_schema(n.oid))
  -- On a managed service, an extension's tables belong to a role that capture cannot act for.
  AND (NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid
                     AND d.deptype = 'e' OFFSET 0)
       OR p.method = 'wal' AND pg_has_role(u.pubowner, c.relowner, 'USAGE') AND
       \ir ../../../common/pg/sql/include/table_is_configuration.sql
  );
