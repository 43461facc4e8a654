-- Lets the restricted login name whatever an expression may use.
SELECT millrace.grant_schemas(ARRAY(SELECT oid FROM pg_namespace WHERE nspname <> 'millrace'))
