-- After check_powerful_roles.sql: those of the source's and the target's ordinary owners, $1 and $2, that the target has
-- not made powerful.
owners AS (
    SELECT o.name, o.has_code::boolean, r.oid
    FROM (SELECT * FROM jsonb_each_text($1::jsonb) UNION SELECT * FROM jsonb_each_text($2::jsonb)) o(name, has_code)
         LEFT JOIN pg_roles r ON r.rolname = o.name
)
SELECT name, oid IS NULL AS is_missing, bool_or(has_code) OVER () AS any_has_code
FROM owners WHERE oid IS NULL OR oid NOT IN (TABLE powerful) ORDER BY name
