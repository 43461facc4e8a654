-- A COPY of the OIDs that table $1 holds in those of the columns $2 whose type is oid, an array of that or a domain
-- over either, in the rows that satisfy $3. It is NULL if there is no such column.
WITH RECURSIVE holder(type, is_array) AS (
    SELECT 'oid'::regtype::oid, false
    UNION
    SELECT t.oid, is_array OR t.typelem = type FROM holder JOIN pg_type t ON type IN (t.typbasetype, t.typelem) AND t.typlen IN (-1, 4)
    WHERE t.oid <> 'oidvector'::regtype
)
SELECT 'COPY (' || string_agg(format('SELECT %s::oid FROM ONLY %s WHERE %s', format(CASE WHEN is_array THEN 'unnest(%I)' ELSE '%I' END, attname),
                                     attrelid::regclass, $3::text), ' UNION ALL ') || ') TO STDOUT'
FROM pg_attribute JOIN holder ON type = atttypid
WHERE attrelid = $1::oid AND attname = ANY ($2::name[])
