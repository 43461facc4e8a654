-- Gives the session the settings $1 of a statement, as run_in_settings() does, and role $2. The server ends the
-- build if this process is gone.
SELECT pg_catalog.set_config(name, value, false) FROM (
    SELECT key, value FROM pg_catalog.jsonb_each_text($1)
    WHERE key IN ('TimeZone', 'DateStyle', 'IntervalStyle', 'extra_float_digits', 'bytea_output', 'array_nulls',
                  'standard_conforming_strings', 'xmloption', 'transform_null_equals', 'default_tablespace')
    UNION ALL SELECT 'client_connection_check_interval', '1s' WHERE pg_catalog.version() !~ 'Visual C|mingw'
    UNION ALL SELECT 'role', $2
    UNION ALL SELECT 'search_path', coalesce($1::jsonb ->> 'search_path', 'public')) s(name, value)
