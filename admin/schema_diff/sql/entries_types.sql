-- Types and collations; see entries_scope.sql. entries_columns.sql has the attributes of composite types.
SELECT t.tableoid, t.oid, 0, typowner, typacl, acldefault('T', typowner), json_build_object(
    'kind', CASE typtype WHEN 'd' THEN 'domain' ELSE 'type' END, 'label', label, 'schema', nspname, 'name', typname,
    'value', value,
    'create', CASE WHEN typtype = 'd' THEN format('CREATE DOMAIN %s AS %s', label, value)
                   WHEN typtype = 'r' THEN format('CREATE TYPE %s AS %s', label, value)
                   WHEN typtype = 'e' THEN format('CREATE TYPE %s AS ENUM (', label)
                   WHEN typtype = 'c' THEN format('CREATE TYPE %s AS (', label) END,
    'create_end', CASE WHEN typtype IN ('e', 'c') THEN ')' END,
    'properties', ARRAY[
        CASE WHEN typtype = 'd' AND typnotnull THEN json_build_object(
            'kind', 'NOT NULL', 'create', format('ALTER DOMAIN %s SET NOT NULL', label),
            'drop', format('ALTER DOMAIN %s DROP NOT NULL', label)) END,
        CASE WHEN typtype = 'd' AND typdefaultbin IS NOT NULL THEN json_build_object(
            'kind', 'default', 'value', pg_get_expr(typdefaultbin, 0), 'query', format('SELECT (%s)', pg_get_expr(typdefaultbin, 0)),
            'alter', format('ALTER DOMAIN %s SET DEFAULT %s', label, pg_get_expr(typdefaultbin, 0)),
            'drop', format('ALTER DOMAIN %s DROP DEFAULT', label)) END] || ARRAY(
        SELECT json_build_object(
            'kind', 'label', 'identity', quote_literal(enumlabel), 'only_if_expected', true, 'is_listed', true,
            'title', format('label %L of type %s', enumlabel, label), 'definition', quote_literal(enumlabel),
            'create', format('ALTER TYPE %s ADD VALUE %L%s', label, enumlabel, coalesce(
                ' AFTER ' || quote_literal(lag(enumlabel) OVER w), ' BEFORE ' || quote_literal(lead(enumlabel) OVER w))))
        FROM pg_enum WHERE enumtypid = t.oid WINDOW w AS (ORDER BY enumsortorder) ORDER BY enumsortorder))
FROM pg_type t JOIN user_schema n ON n.oid = typnamespace, format_type(t.oid, NULL) label,
     LATERAL (SELECT CASE typtype
         WHEN 'e' THEN 'ENUM' WHEN 'c' THEN 'composite' WHEN 'b' THEN 'base type' WHEN 'p' THEN 'shell type'
         WHEN 'd' THEN concat(format_type(typbasetype, typtypmod), ' COLLATE ' || nullif(
             t.typcollation, (SELECT typcollation FROM pg_type WHERE oid = t.typbasetype))::regcollation)
         ELSE (SELECT concat('RANGE (SUBTYPE = ', format_type(rngsubtype, NULL),
                             ', MULTIRANGE_TYPE_NAME = ', format_type(rngmultitypid, NULL),
                             ', COLLATION = ' || nullif(nullif(rngcollation, 0), 100)::regcollation,
                             (SELECT format(', SUBTYPE_OPCLASS = %s.%I', opcnamespace::regnamespace, opcname)
                              FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault),
                             ', SUBTYPE_DIFF = ' || nullif(rngsubdiff::oid, 0)::regproc, ')')
               FROM pg_range WHERE rngtypid = t.oid) END) v(value)
WHERE t.oid >= 16384 AND (t.tableoid, t.oid) NOT IN (SELECT classid, objid FROM dependent)

UNION ALL
SELECT k.tableoid, k.oid, 0, NULL, NULL, NULL, json_build_object(
    'kind', 'constraint', 'parent', ARRAY['pg_type'::regclass::oid, contypid, 0]::bigint[],
    'identity', quote_literal(conname), 'label', format('%I ON DOMAIN %s', conname, label),
    'value', regexp_replace(pg_get_constraintdef(k.oid), ' NOT VALID$', ''),
    'query', format('SELECT (%s) FROM (SELECT NULL::%s AS value) domain', pg_get_expr(conbin, 0), format_type(typbasetype, typtypmod)),
    'create', format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', label, conname, pg_get_constraintdef(k.oid)),
    'drop', format('ALTER DOMAIN %s DROP CONSTRAINT %I', label, conname),
    'properties', ARRAY[CASE WHEN convalidated THEN json_build_object(
        'kind', 'validation', 'only_if_expected', true, 'definition', '',
        'create', format('ALTER DOMAIN %s VALIDATE CONSTRAINT %I', label, conname)) END])
FROM pg_constraint k JOIN pg_type t ON t.oid = contypid, format_type(contypid, NULL) label
WHERE k.oid >= 16384 AND contype = 'c'

UNION ALL
SELECT c.tableoid, c.oid, 0, collowner, NULL, NULL, json_build_object(
    'kind', 'collation', 'label', c.oid::regcollation, 'schema', nspname, 'name', collname, 'value', value,
    'create', format('CREATE COLLATION %s %s', c.oid::regcollation, value))
FROM pg_collation c JOIN user_schema n ON n.oid = collnamespace, to_jsonb(c) j,
     concat('(PROVIDER = ', CASE collprovider
                WHEN 'c' THEN format('libc, LC_COLLATE = %L, LC_CTYPE = %L', collcollate, collctype)
                ELSE format('%s, LOCALE = %L', CASE collprovider WHEN 'i' THEN 'icu' ELSE 'builtin' END,
                            coalesce(j ->> 'colllocale', j ->> 'colliculocale', collcollate)) END,
            ', RULES = ' || quote_literal(j ->> 'collicurules'),
            CASE WHEN NOT collisdeterministic THEN ', DETERMINISTIC = false' END, ')') value
-- pg_import_system_collations() fills pg_catalog with what the operating system has.
WHERE c.oid >= 16384 AND nspname <> 'pg_catalog' AND (c.tableoid, c.oid) NOT IN (SELECT classid, objid FROM dependent)
