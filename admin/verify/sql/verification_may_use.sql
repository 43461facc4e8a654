-- Whether schema millrace has all the tables $1, and this role all the privileges $2 on them.
SELECT bool_and(coalesce(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, privilege), false))
       AND NOT pg_is_in_recovery()
FROM unnest($1::name[]) name CROSS JOIN unnest($2::text[]) privilege
LEFT JOIN pg_namespace n ON n.nspname = 'millrace'
LEFT JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, name)
