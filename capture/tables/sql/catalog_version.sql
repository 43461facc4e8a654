-- A number that changes with anything that could give capture $1 a table to decide on or set up, or
-- a repair to make. A row that is written gets a new xmin, and to add those up costs a small part of
-- what reading millrace.candidate_table does. Temporary tables are left out, as they come and go.
WITH temporary AS MATERIALIZED (SELECT oid FROM pg_class WHERE relpersistence = 't')
SELECT hashtextextended(ROW(
    (SELECT sum(hashtext(xmin::text)) FROM pg_class WHERE relpersistence <> 't'),
    (SELECT sum(hashtext(xmin::text)) FROM pg_index WHERE indrelid NOT IN (TABLE temporary)),
    (SELECT sum(hashtext(xmin::text)) FROM pg_attrdef WHERE adrelid NOT IN (TABLE temporary)),
    (SELECT sum(hashtext(xmin::text)) FROM pg_inherits WHERE inhrelid NOT IN (TABLE temporary)),
    (SELECT sum(hashtext(xmin::text)) FROM pg_namespace),
    (SELECT sum(hashtext(xmin::text)) FROM pg_publication),
    (SELECT sum(hashtext(xmin::text)) FROM pg_publication_rel),
    (SELECT sum(hashtext(xmin::text)) FROM pg_event_trigger),
    (SELECT sum(hashtext(xmin::text)) FROM pg_extension),
    (SELECT sum(hashtext(xmin::text)) FROM pg_auth_members),
    (SELECT sum(hashtext(xmin::text)) FROM pg_depend
     WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'),
    -- That catalog is new in PostgreSQL 15.
    (SELECT sum(hashtext(xmin::text)) FROM pg_depend WHERE classid = to_regclass('pg_publication_namespace')),
    -- Column names count only where the rules may hide a column.
    (SELECT sum(hashtext(xmin::text) + CASE WHEN guarded AND rules <> 0 THEN (
                SELECT coalesce(sum(hashtext(a.xmin::text)), 0) FROM pg_attribute a
                WHERE attrelid = relid AND attnum > 0) ELSE 0 END)
     FROM millrace.capture_table),
    ARRAY(SELECT (name, rules, replica_identity, slot_ready, needs_new_slot) FROM millrace.capture
          ORDER BY name),
    (SELECT count(*) FROM millrace.pending_ddl
     WHERE capture = $1 AND (NOT in_stream OR scn < (
         SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots
         WHERE slot_name = (SELECT slot FROM millrace.capture WHERE name = $1)))),
    millrace.is_two_way())::text, 0) AS version
