-- Lets the restricted login become role $1, and says how to lend that role the rights on schema $2 that it lacks.
SELECT CASE WHEN to_regrole($1) IS NOT NULL THEN millrace.join_role(to_regrole($1)) END,
       'GRANT ' || rights || ' TO ' || $1 AS to_grant, 'REVOKE ' || rights || ' FROM ' || $1 || ';' AS to_revoke
FROM (SELECT string_agg(needed, ', ') || ' ON SCHEMA ' || quote_ident($2) AS rights
      FROM pg_namespace, unnest('{USAGE, CREATE}'::text[]) needed
      WHERE nspname = $2 AND NOT has_schema_privilege(to_regrole($1), oid, needed)) lacked
