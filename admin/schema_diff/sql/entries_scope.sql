-- The start of each query for catalog entries: which objects count. catalog.c puts one of the lists of objects
-- after it, and then entries_result.sql. entry.h describes an entry's fields.
--
-- $1 is the target database's name, and $2 the lower of the two servers' version numbers.
WITH context AS (
    SELECT quote_ident($1::text) AS database, $2::integer AS version
), user_schema AS (
    SELECT oid, nspname FROM pg_namespace
    WHERE nspname !~ '^pg_(toast|temp_)' AND nspname NOT IN ('millrace', 'information_schema')
), dependent AS (
    -- What comes and goes with another object: an extension's members, array types, a range's constructors.
    SELECT classid, objid, deptype FROM pg_depend WHERE objid >= 16384 AND objsubid = 0 AND deptype IN ('e', 'i')
), relation AS (
    SELECT c.tableoid AS classid, c.*, nspname, c.oid::regclass::text AS label,
           CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' WHEN 'f' THEN 'FOREIGN TABLE'
                        WHEN 'S' THEN 'SEQUENCE' WHEN 'c' THEN 'TYPE' ELSE 'TABLE' END AS keyword
    FROM pg_class c JOIN user_schema n ON n.oid = c.relnamespace
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S', 'c') AND relname NOT LIKE 'mlog$\_%'
      AND (c.tableoid, c.oid) NOT IN (SELECT classid, objid FROM dependent WHERE deptype = 'e')
      AND ('pg_type'::regclass::oid, c.reltype) NOT IN (SELECT classid, objid FROM dependent WHERE deptype = 'e')
), index_tuning AS NOT MATERIALIZED (
    -- A partition's index may get another name, as its parent's creates it.
    SELECT indexrelid, json_build_object('kind', kind, 'is_tuning', true, 'phase', 1, 'create', statement) AS entry
    FROM pg_index JOIN pg_class x ON x.oid = indexrelid AND NOT relispartition, LATERAL (
        SELECT 'replica identity', format('ALTER TABLE ONLY %s REPLICA IDENTITY USING INDEX %I', indrelid::regclass, relname)
        WHERE indisreplident
        UNION ALL
        SELECT 'CLUSTER mark', format('ALTER TABLE %s CLUSTER ON %I', indrelid::regclass, relname) WHERE indisclustered
        UNION ALL
        SELECT 'statistics target ' || attnum,
               format('ALTER INDEX %s ALTER %s SET STATISTICS %s', x.oid::regclass, attnum, attstattarget)
        FROM pg_attribute WHERE indexprs IS NOT NULL AND attrelid = x.oid AND attstattarget >= 0) t(kind, statement)
), object(classid, objid, objsubid, owner, acl, base_acl, entry) AS (
