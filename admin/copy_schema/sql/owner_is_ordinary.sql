-- After check_powerful_roles.sql: whether this is a superuser's session, and role $1 cannot become one.
owner AS (
    SELECT to_regrole($1) AS oid
)
SELECT current_setting('is_superuser')::boolean AND (oid NOT IN (TABLE powerful)) IS NOT FALSE FROM owner
