-- What removing capture $1 takes. A table that is published elsewhere may need its FULL.
SELECT what, statement FROM (
    -- Of the captures that share a table, the last to go puts its identity back.
    SELECT 0, '', format('UPDATE millrace.capture_table t SET original_identity = own.original_identity FROM millrace.capture_table own '
                         'WHERE own.capture = %L AND own.relid = t.relid AND t.original_identity IS NULL AND t.state <> ''excluded''', name)
    FROM millrace.capture WHERE name = $1
    UNION ALL
    SELECT 1, CASE method WHEN 'wal' THEN format('drop replication slot and publication %s', slot)
                          ELSE 'drop the snapshot logs that only capture reads' END,
           format('SELECT millrace.reset_capture(%L); DELETE FROM millrace.capture_reset WHERE name = %1$L', name)
    FROM millrace.capture WHERE name = $1
    UNION ALL
    SELECT 2, format('put back the replica identity of table %s', relid::regclass),
           format('ALTER TABLE ONLY %s REPLICA IDENTITY %s', relid::regclass, CASE original_identity WHEN 'd' THEN 'DEFAULT' ELSE 'NOTHING' END)
    FROM millrace.capture_table t JOIN millrace.capture p ON p.name = t.capture
    JOIN pg_class c ON c.oid = relid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE capture = $1 AND original_identity IN ('d', 'n') AND c.relreplident = 'f'
      AND (n.nspname, c.relname) NOT IN (SELECT schemaname, tablename FROM pg_publication_tables WHERE pubname <> p.slot)
) s(place, what, statement) ORDER BY place, what
