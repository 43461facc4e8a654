-- After check_powerful_roles.sql: those of the source's ordinary owners, $1, that the target has not made powerful.
owners AS (
    SELECT o.name, o.has_code::boolean, r.oid
    FROM jsonb_each_text($1::jsonb) o(name, has_code) LEFT JOIN pg_roles r ON r.rolname = o.name
)
SELECT name, oid IS NULL AS is_missing, bool_or(has_code) OVER () AS any_has_code
FROM owners WHERE oid IS NULL OR oid NOT IN (TABLE powerful) ORDER BY name
