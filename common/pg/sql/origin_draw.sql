-- Draws an id if the database has none of its own, or if $1. Without one of its own it is a copy, and
-- the ids that came along are the original's.
WITH here AS (
    SELECT 'millrace.identity'::regclass::oid AS home, oid AS database FROM pg_database WHERE datname = current_database()
), disowned AS (
    DELETE FROM millrace.identity_claim WHERE NOT EXISTS (SELECT FROM millrace.identity JOIN here USING (home, database))
)
INSERT INTO millrace.identity AS i (id, home, database)
SELECT substr(md5(gen_random_uuid()::text), 1, 10), home, database FROM here
ON CONFLICT (one) DO UPDATE SET id = excluded.id, home = excluded.home, database = excluded.database
WHERE $1 OR (i.home, i.database) IS DISTINCT FROM (excluded.home, excluded.database)
RETURNING id
