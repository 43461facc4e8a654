-- Privileges that no GRANT or REVOKE names: default privileges, and those that DROP OWNED removes.
--
-- That statement and ALTER DEFAULT PRIVILEGES may reach into many schemas and tables, which the
-- rules treat differently, and PostgreSQL reports none of them to an event trigger. So the
-- privileges are saved when the statement starts, and each difference at its end becomes a
-- statement of its own.

CREATE OR REPLACE FUNCTION millrace.grantee_name(grantee oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END;
END $$;

-- An ACL as a JSON array, in which a role is an oid and so survives a rename.
CREATE OR REPLACE FUNCTION millrace.acl_items(acl aclitem[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_agg(a), '[]') FROM aclexplode(nullif(acl, '{}')) a);
END $$;

-- The ACL of an object or a column. NULL if it is the built-in one, or the object is of a kind that
-- is not replicated.
CREATE OR REPLACE FUNCTION millrace.acl_of(class oid, object oid, column_number integer)
RETURNS aclitem[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE class
        WHEN 'pg_class'::regclass THEN (
            SELECT CASE column_number WHEN 0 THEN relacl ELSE (
                       SELECT attacl FROM pg_attribute WHERE attrelid = object AND attnum = column_number) END
            FROM pg_class WHERE oid = object AND relkind <> 'f')
        WHEN 'pg_proc'::regclass THEN (SELECT proacl FROM pg_proc WHERE oid = object)
        WHEN 'pg_type'::regclass THEN (SELECT typacl FROM pg_type WHERE oid = object)
        WHEN 'pg_namespace'::regclass THEN (SELECT nspacl FROM pg_namespace WHERE oid = object)
        WHEN 'pg_database'::regclass
            THEN (SELECT datacl FROM pg_database WHERE oid = object AND datname = current_database())
        WHEN 'pg_language'::regclass THEN (SELECT lanacl FROM pg_language WHERE oid = object)
    END;
END $$;

-- An object as GRANT names it after ON.
CREATE OR REPLACE FUNCTION millrace.granted_object(class oid, object oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT CASE WHEN class = 'pg_proc'::regclass THEN 'ROUTINE'
                        WHEN type ~ 'table|view' THEN 'TABLE' ELSE upper(type) END || ' ' || identity
            FROM pg_identify_object(class, object, 0));
END $$;

-- The facts by which the rules decide a GRANT on an object. The target lacks a column's sequence if
-- a rule removes the column.
CREATE OR REPLACE FUNCTION millrace.granted_facts(class oid, object oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(millrace.relation_facts(class, object), (
        SELECT jsonb_build_object('schema', (parse_ident(
            CASE class WHEN 'pg_namespace'::regclass THEN identity ELSE schema END))[1])
        FROM pg_identify_object(class, object, 0))) || jsonb_build_object('requires', (
        SELECT jsonb_agg(jsonb_build_object('schema', n.nspname, 'table', c.relname))
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE (c.tableoid, c.oid) = (class, object) AND millrace.table_of(class, object) <> object));
END $$;

-- Those of the whole database, and those in `schemas`. NULL stands for all schemas.
CREATE OR REPLACE FUNCTION millrace.default_privileges(schemas oid[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_agg(jsonb_build_object(
                'creator', defaclrole, 'nsp', defaclnamespace, 'kind', defaclobjtype,
                'items', millrace.acl_items(defaclacl))), '[]')
            FROM pg_default_acl WHERE schemas IS NULL OR defaclnamespace = ANY (schemas || 0::oid));
END $$;

-- The actions that turn one list of acl_items() into another, in order.
CREATE OR REPLACE FUNCTION millrace.acl_changes(before jsonb, after jsonb, objects text)
RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH was AS (
        SELECT * FROM jsonb_to_recordset(before) a(grantee oid, privilege_type text, is_grantable boolean)
    ), now AS (
        SELECT * FROM jsonb_to_recordset(after) a(grantee oid, privilege_type text, is_grantable boolean)
    ), change AS (
        SELECT grantee, privilege_type,
               CASE WHEN now.is_grantable IS NULL THEN 'REVOKE %s ON %s FROM %s'
                    WHEN now.is_grantable THEN 'GRANT %s ON %s TO %s WITH GRANT OPTION'
                    WHEN was.is_grantable THEN 'REVOKE GRANT OPTION FOR %s ON %s FROM %s'
                    ELSE 'GRANT %s ON %s TO %s' END AS form
        FROM was FULL JOIN now USING (grantee, privilege_type)
        WHERE was.is_grantable IS DISTINCT FROM now.is_grantable
    )
    -- A newer target has more kinds of privilege, which ALL covers.
    SELECT format(form,
                  CASE WHEN grantee IN (SELECT grantee FROM now)
                       THEN string_agg(privilege_type, ', ' ORDER BY privilege_type) ELSE 'ALL' END,
                  objects, millrace.grantee_name(grantee))
    FROM change GROUP BY grantee, form ORDER BY grantee, form;
END $$;

-- Writes an event for each change since default_privileges() returned `before`.
CREATE OR REPLACE FUNCTION millrace.record_default_privileges(schemas oid[], before jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.emit_ddl_event('ALTER DEFAULT PRIVILEGES', jsonb_build_object(
        'schema', n.nspname,
        -- DROP OWNED takes a role out of anyone's default privileges.
        'user', pg_get_userbyid(CASE WHEN pg_has_role(millrace.caller(), creator, 'USAGE')
                                     THEN millrace.caller() ELSE creator END),
        'sql', concat('ALTER DEFAULT PRIVILEGES FOR ROLE ', creator::regrole,
                      ' IN SCHEMA ' || quote_ident(n.nspname), ' ', action)))
    FROM jsonb_to_recordset(before) was(creator oid, nsp oid, kind text, items jsonb)
    FULL JOIN jsonb_to_recordset(millrace.default_privileges(schemas))
        now(creator oid, nsp oid, kind text, items jsonb)
        USING (creator, nsp, kind)
    LEFT JOIN pg_namespace n ON n.oid = nsp
    -- Without a row, a schema adds nothing, and a database has PostgreSQL's own defaults.
    CROSS JOIN LATERAL millrace.acl_items(
        CASE nsp WHEN 0 THEN acldefault(replace(kind, 'S', 's')::"char", creator) END) built_in
    CROSS JOIN LATERAL millrace.acl_changes(
        coalesce(was.items, built_in), coalesce(now.items, built_in),
        CASE kind WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS'
                  WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS' ELSE 'LARGE OBJECTS' END) action
    WHERE nsp = 0 OR n.nspname <> 'millrace' AND n.nspname !~ '^pg_temp_';
END $$;

-- After a CREATE, writes the privileges that each new object has got from default privileges. Capture
-- sends them if the rules pass only part of the database, and so perhaps not those defaults.
CREATE OR REPLACE FUNCTION millrace.record_initial_privileges() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    created    record;
    statements jsonb;
BEGIN
    FOR created IN
        SELECT DISTINCT d.classid, d.objid, o.kind, o.owner, millrace.acl_of(d.classid, d.objid, 0) AS acl
        FROM pg_event_trigger_ddl_commands() d, LATERAL (
            SELECT CASE relkind WHEN 'S' THEN 's' ELSE 'r' END, relowner FROM pg_class
            WHERE (tableoid, oid) = (d.classid, d.objid) AND relpersistence <> 't'
            UNION ALL SELECT 'f', proowner FROM pg_proc WHERE (tableoid, oid) = (d.classid, d.objid)
            UNION ALL SELECT 'T', typowner FROM pg_type WHERE (tableoid, oid) = (d.classid, d.objid)
            UNION ALL SELECT 'n', nspowner FROM pg_namespace WHERE (tableoid, oid) = (d.classid, d.objid)
        ) o(kind, owner)
        WHERE d.command_tag ~ '^(CREATE|SELECT INTO)' AND EXISTS (SELECT FROM pg_default_acl)
        ORDER BY d.objid
    LOOP
        CONTINUE WHEN created.acl IS NULL;
        -- An object that was only replaced may have privileges from other grantors.
        SELECT jsonb_agg(jsonb_build_object('command', split_part(action, ' ', 1), 'sql', action))
        INTO statements
        FROM millrace.acl_changes(
            millrace.acl_items(acldefault(created.kind::"char", created.owner)),
            jsonb_path_query_array(millrace.acl_items(created.acl), '$[*] ? (@.grantor == $owner)',
                                   jsonb_build_object('owner', created.owner)),
            millrace.granted_object(created.classid, created.objid)) action;
        PERFORM millrace.emit_ddl_event(
            'GRANT', millrace.granted_facts(created.classid, created.objid)
                     || jsonb_build_object('definition', statements, 'if_partial', true))
        WHERE statements IS NOT NULL;
    END LOOP;
END $$;

-- What these roles hold in this database: a row for each privilege and grantor, and for each policy that names
-- them. It omits the kinds of object that are not replicated.
CREATE OR REPLACE FUNCTION millrace.holdings(roles oid[])
RETURNS TABLE (class oid, object oid, attnum integer, holder oid, privilege text, grantor oid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT d.classid, d.objid, d.objsubid, d.refobjid, coalesce(a.privilege_type, 'policy'), a.grantor
    FROM pg_shdepend d
    LEFT JOIN LATERAL aclexplode(nullif(millrace.acl_of(d.classid, d.objid, d.objsubid), '{}')) a
        ON a.grantee = d.refobjid
    WHERE d.dbid IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
      AND d.refclassid = 'pg_authid'::regclass AND d.refobjid = ANY (roles)
      AND (d.deptype = 'r' OR d.deptype = 'a' AND a.grantee IS NOT NULL);
END $$;

-- Saves what the statement may change. For DROP OWNED it takes every role that the text may name.
CREATE OR REPLACE FUNCTION millrace.save_privileges(tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql_text text := millrace.surrounding_text(context);
    roles    oid[];
    schemas  oid[];
BEGIN
    IF tag = 'DROP OWNED' THEN
        roles := ARRAY(SELECT oid FROM pg_roles
                       WHERE rolname = ANY ((SELECT millrace.names_in(sql_text))::name[])
                          OR oid = millrace.caller() OR rolname = SESSION_USER OR sql_text ~* '\mU&"');
    ELSE
        SELECT millrace.schemas_in(source_text, millrace.names_in(source_text)) INTO schemas
        FROM millrace.locate_statement(context) WHERE place = 'statement' AND source_text IS NOT NULL;
    END IF;
    PERFORM millrace.exchange_state(millrace.statement_key('privileges', context), jsonb_build_object(
        'schemas', schemas::text,
        'defaults', millrace.default_privileges(schemas),
        'roles', roles::text,
        'holdings', (SELECT coalesce(jsonb_agg(h), '[]') FROM millrace.holdings(roles) h)));
END $$;

-- Writes an event for each object that still exists, and on which a role has lost something.
CREATE OR REPLACE FUNCTION millrace.record_lost_holdings(roles oid[], before jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lost  record;
    facts jsonb;
BEGIN
    FOR lost IN
        WITH now AS (SELECT * FROM millrace.holdings(roles)),
        gone AS (
            SELECT * FROM jsonb_to_recordset(before)
                h(class oid, object oid, attnum integer, holder oid, privilege text, grantor oid)
            EXCEPT TABLE now)
        SELECT g.class, g.object, g.holder, o.identity,
               CASE WHEN g.attnum = 0 AND (g.class, g.object, g.holder)
                                          NOT IN (SELECT class, object, holder FROM now) THEN 'ALL'
                    ELSE string_agg(concat(g.privilege, ' (' || quote_ident(a.attname) || ')'), ', ')
               END AS privileges
        FROM gone g
        CROSS JOIN LATERAL pg_identify_object(g.class, g.object, 0) o
        LEFT JOIN pg_attribute a ON g.attnum <> 0 AND (a.attrelid, a.attnum) = (g.object, g.attnum)
        WHERE o.identity IS NOT NULL AND a.attisdropped IS NOT TRUE AND o.identity !~ '\."[mt]log\$_'
        GROUP BY g.class, g.object, g.attnum, g.holder, o.identity
        ORDER BY g.class, g.object, g.attnum
    LOOP
        facts := millrace.granted_facts(lost.class, lost.object);
        CONTINUE WHEN facts ->> 'schema' ~ '^(millrace$|pg_temp)';
        IF lost.class = 'pg_policy'::regclass THEN
            PERFORM millrace.emit_ddl_event('ALTER POLICY', facts || jsonb_build_object(
                'user', min(pg_get_userbyid(c.relowner)::text),  -- DROP OWNED needs no right on the table.
                'sql', format('ALTER POLICY %s TO %s', lost.identity,
                              string_agg(millrace.grantee_name(r), ', '))))
            FROM pg_policy p JOIN pg_class c ON c.oid = p.polrelid, unnest(polroles) r WHERE p.oid = lost.object;
        ELSIF lost.class = 'pg_database'::regclass THEN
            -- The target's database may have another name.
            PERFORM millrace.emit_ddl_event('REVOKE', jsonb_build_object(
                'settings', millrace.definition_settings(),
                'sql', 'DO ' || quote_literal(format(
                    'BEGIN EXECUTE format(''REVOKE %s ON DATABASE %%I FROM %%s CASCADE'', current_database(), %L); END',
                    lost.privileges, lost.holder::regrole))));
        ELSE
            PERFORM millrace.emit_ddl_event('REVOKE', facts || jsonb_build_object(
                'sql', format('REVOKE %s ON %s FROM %s CASCADE', lost.privileges,
                              millrace.granted_object(lost.class, lost.object), lost.holder::regrole)));
        END IF;
    END LOOP;
END $$;

-- Writes the events for what has changed since save_privileges().
CREATE OR REPLACE FUNCTION millrace.record_privileges(context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before jsonb := millrace.exchange_state(millrace.statement_key('privileges', context), NULL);
BEGIN
    IF before IS NULL THEN
        RAISE 'the privileges were not saved when the statement started';
    END IF;
    PERFORM millrace.record_default_privileges((before ->> 'schemas')::oid[], before -> 'defaults');
    PERFORM millrace.record_lost_holdings((before ->> 'roles')::oid[], before -> 'holdings');
END $$;

REVOKE ALL ON FUNCTION
    millrace.grantee_name,
    millrace.acl_items,
    millrace.acl_of,
    millrace.granted_object,
    millrace.granted_facts,
    millrace.default_privileges,
    millrace.acl_changes,
    millrace.record_default_privileges,
    millrace.record_initial_privileges,
    millrace.holdings,
    millrace.save_privileges,
    millrace.record_lost_holdings,
    millrace.record_privileges
FROM PUBLIC;
