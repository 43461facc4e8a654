-- After ddl_privileged_schemas.sql. Returns two JSON objects: for each ordinary role that owns
-- something here, whether it owns code that DDL can run; and for each schema, whether the login may be lent its use.
owners AS (
    SELECT DISTINCT refobjid AS oid FROM pg_shdepend
    WHERE deptype = 'o' AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND refobjid NOT IN (TABLE powerful)
      AND (pg_identify_object(classid, objid, 0)).schema IS DISTINCT FROM 'millrace'
),
authors AS (
    SELECT owner_ FROM (
        SELECT tableoid, oid, pronamespace, proowner FROM pg_proc
        WHERE prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
        UNION ALL
        SELECT tableoid, oid, typnamespace, typowner FROM pg_type
        WHERE oid IN (SELECT contypid FROM pg_constraint)
    ) code(class_, oid, schema_, owner_)
    WHERE oid >= 16384 AND schema_ IS DISTINCT FROM to_regnamespace('millrace')
      AND NOT EXISTS (SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (class_, code.oid, 'e'))
)
SELECT (SELECT coalesce(jsonb_object_agg(pg_get_userbyid(oid), oid IN (TABLE authors)), '{}') FROM owners) AS owners,
       (SELECT jsonb_object_agg(nspname, n.oid NOT IN (TABLE privileged_schemas)
                                         OR EXISTS (SELECT FROM owners o WHERE has_schema_privilege(o.oid, n.oid, 'USAGE')))
        FROM pg_namespace n) AS schemas
