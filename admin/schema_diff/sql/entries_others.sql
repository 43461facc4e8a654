-- The rarer kinds of object; see entries_scope.sql. Where there is no `create`, "millrace copy-schema" gets the
-- statement from pg_dump.
SELECT d.tableoid, d.oid, 0, dictowner, NULL::aclitem[], NULL::aclitem[], json_build_object(
    'kind', 'text search dictionary', 'label', d.oid::regdictionary, 'schema', nspname, 'name', dictname, 'value', value,
    'create', format('CREATE TEXT SEARCH DICTIONARY %s %s', d.oid::regdictionary, value))
FROM pg_ts_dict d JOIN user_schema n ON n.oid = dictnamespace JOIN pg_ts_template t ON t.oid = dicttemplate,
     format('(TEMPLATE = %s.%I%s)', tmplnamespace::regnamespace, tmplname, ', ' || dictinitoption) value
WHERE d.oid >= 16384 AND (d.tableoid, d.oid) NOT IN (SELECT classid, objid FROM dependent)

UNION ALL
SELECT c.tableoid, c.oid, 0, cfgowner, NULL, NULL, json_build_object(
    'kind', 'text search configuration', 'label', c.oid::regconfig, 'schema', nspname, 'name', cfgname, 'value', value,
    'create', format('CREATE TEXT SEARCH CONFIGURATION %s %s', c.oid::regconfig, value),
    'properties', ARRAY(
        SELECT json_build_object(
            'kind', 'mapping for ' || alias, 'value', dictionaries,
            'create', format('%s ADD MAPPING FOR %I WITH %s', head, alias, dictionaries),
            'drop', format('%s DROP MAPPING FOR %I', head, alias))
        FROM (SELECT maptokentype, string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno)
              FROM pg_ts_config_map WHERE mapcfg = c.oid GROUP BY 1) m(tokid, dictionaries)
        JOIN ts_token_type(cfgparser) USING (tokid), format('ALTER TEXT SEARCH CONFIGURATION %s', c.oid::regconfig) head
        ORDER BY alias))
FROM pg_ts_config c JOIN user_schema n ON n.oid = cfgnamespace JOIN pg_ts_parser p ON p.oid = cfgparser,
     format('(PARSER = %s.%I)', prsnamespace::regnamespace, prsname) value
WHERE c.oid >= 16384 AND (c.tableoid, c.oid) NOT IN (SELECT classid, objid FROM dependent)

-- The options of these can hold passwords, and name hosts that differ by site. They are neither read nor compared.
UNION ALL
SELECT tableoid, oid, 0, fdwowner, fdwacl, acldefault('F', fdwowner), json_build_object(
    'kind', 'foreign data wrapper', 'label', quote_ident(fdwname), 'ignores_owner', true, 'value', value,
    'create', CASE WHEN fdwoptions IS NULL THEN format('CREATE FOREIGN DATA WRAPPER %I %s', fdwname, value) END,
    'alter', CASE WHEN fdwoptions IS NULL THEN format('ALTER FOREIGN DATA WRAPPER %I %s', fdwname, value) END)
FROM pg_foreign_data_wrapper, concat_ws(' ', coalesce('HANDLER ' || nullif(fdwhandler, 0)::regproc, 'NO HANDLER'),
                                        coalesce('VALIDATOR ' || nullif(fdwvalidator, 0)::regproc, 'NO VALIDATOR')) value
WHERE (tableoid, oid) NOT IN (SELECT classid, objid FROM dependent)

UNION ALL
SELECT s.tableoid, s.oid, 0, srvowner, srvacl, acldefault('S', srvowner), json_build_object(
    'kind', 'server', 'label', quote_ident(srvname), 'grant_on', 'FOREIGN SERVER ' || quote_ident(srvname),
    'value', 'FOREIGN DATA WRAPPER ' || quote_ident(fdwname),
    'create', CASE WHEN srvoptions IS NULL THEN format('CREATE SERVER %I FOREIGN DATA WRAPPER %I', srvname, fdwname) END)
FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw
WHERE (s.tableoid, s.oid) NOT IN (SELECT classid, objid FROM dependent)

UNION ALL
SELECT 'pg_user_mapping'::regclass, umid, 0, NULL, NULL, NULL, json_build_object(
    'kind', 'user mapping', 'roles', ARRAY[umuser::bigint],
    'label', format('FOR %s SERVER %I', CASE umuser WHEN 0 THEN 'PUBLIC' ELSE umuser::regrole::text END, srvname))
FROM pg_user_mappings

UNION ALL
SELECT classid, oid, 0, owner, NULL, NULL, json_build_object(
    'kind', i.type, 'label', i.identity, 'schema', (SELECT nspname FROM pg_namespace WHERE oid = namespace))
FROM (SELECT tableoid, oid, opcowner, opcnamespace FROM pg_opclass
      UNION ALL SELECT tableoid, oid, opfowner, opfnamespace FROM pg_opfamily
      UNION ALL SELECT tableoid, oid, conowner, connamespace FROM pg_conversion
      UNION ALL SELECT tableoid, oid, NULL, prsnamespace FROM pg_ts_parser
      UNION ALL SELECT tableoid, oid, NULL, tmplnamespace FROM pg_ts_template
      UNION ALL SELECT tableoid, oid, NULL, NULL FROM pg_language
      UNION ALL SELECT tableoid, oid, NULL, NULL FROM pg_transform
      UNION ALL SELECT tableoid, oid, NULL, NULL FROM pg_am) o(classid, oid, owner, namespace),
     pg_identify_object(classid, oid, 0) i
WHERE oid >= 16384 AND (classid, oid) NOT IN (SELECT classid, objid FROM dependent)
