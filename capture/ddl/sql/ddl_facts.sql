-- What the event trigger finds out about a statement's object.

-- The relation that an object is or belongs to, if any.
CREATE OR REPLACE FUNCTION millrace.table_of(class oid, object oid) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE class
        WHEN 'pg_class'::regclass THEN coalesce(
            (SELECT indrelid FROM pg_index WHERE indexrelid = object),
            (SELECT refobjid FROM pg_sequence JOIN pg_depend ON (classid, objid, refclassid) = (class, seqrelid, class)
             WHERE seqrelid = object AND deptype IN ('a', 'i') LIMIT 1),
            (SELECT oid FROM pg_class WHERE oid = object AND relkind <> 'c'))
        WHEN 'pg_trigger'::regclass THEN (SELECT tgrelid FROM pg_trigger WHERE oid = object)
        WHEN 'pg_constraint'::regclass THEN (SELECT nullif(conrelid, 0) FROM pg_constraint WHERE oid = object)
        WHEN 'pg_policy'::regclass THEN (SELECT polrelid FROM pg_policy WHERE oid = object)
        WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class FROM pg_rewrite WHERE oid = object)
        WHEN 'pg_statistic_ext'::regclass THEN (SELECT stxrelid FROM pg_statistic_ext WHERE oid = object)
    END;
END $$;

-- The tables, and all that inherit from them.
CREATE OR REPLACE FUNCTION millrace.descendants(tables oid[]) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(WITH RECURSIVE down(relid) AS (
                     SELECT unnest(tables) UNION SELECT inhrelid FROM down JOIN pg_inherits ON inhparent = relid)
                 TABLE down);
END $$;

CREATE OR REPLACE FUNCTION millrace.table_facts(table_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object('schema', n.nspname, 'table', c.relname, 'outline', millrace.lineage(c.oid),
                                      'relid', CASE c.relkind WHEN 'r' THEN c.oid::bigint END)
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = table_oid);
END $$;

-- Whether this transaction wrote a row that it sees. age() cannot tell: freezing leaves xmin as it was,
-- so after 2^31 transactions an old row seems to be from the future.
CREATE OR REPLACE FUNCTION millrace.is_own_write(writer xid) RETURNS boolean
LANGUAGE plpgsql STABLE COST 1000 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own   bigint := pg_current_xact_id()::text;
    ahead bigint := (writer::text::bigint - own) & 4294967295;  -- A subtransaction's id is later.
BEGIN
    IF ahead = 0 OR ahead >= 2147483648 THEN
        RETURN ahead = 0;
    END IF;
    BEGIN
        RETURN pg_xact_status((own + ahead)::text::xid8) IS NOT DISTINCT FROM 'in progress';
    EXCEPTION WHEN invalid_parameter_value THEN
        RETURN false;
    END;
END $$;

-- The indexes that the text may name.
CREATE OR REPLACE FUNCTION millrace.indexes_in(text_ text) RETURNS SETOF oid
LANGUAGE plpgsql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF text_ ~* '\mU&"' THEN
        RETURN QUERY SELECT indexrelid FROM pg_index WHERE indexrelid >= 16384;
    ELSE
        RETURN QUERY SELECT oid FROM pg_class WHERE relname = ANY ((SELECT millrace.names_in(text_))::name[]) AND relkind IN ('i', 'I');
    END IF;
END $$;

-- Whether the caller may be pg_repack. That rebuilds a table's files, which is nothing to the target.
CREATE OR REPLACE FUNCTION millrace.may_repack() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_namespace WHERE nspname = 'repack' AND millrace.is_private_schema(oid)
                                              AND has_schema_privilege(millrace.caller(), oid, 'CREATE'));
END $$;

-- Whether a statement creates or enables the trigger of pg_repack, or builds a second copy of an index.
CREATE OR REPLACE FUNCTION millrace.is_repack_work(tag text, class oid, object oid, context text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tag NOT IN ('CREATE TRIGGER', 'ALTER TABLE', 'CREATE INDEX') OR NOT millrace.may_repack() THEN
        RETURN false;
    END IF;
    RETURN CASE tag
        WHEN 'ALTER TABLE' THEN context = '' AND current_query() ~ '^ALTER TABLE ("[^"]*"|[^\s";])+ ENABLE ALWAYS TRIGGER \w*repack_trigger$'
        WHEN 'CREATE TRIGGER' THEN EXISTS (SELECT FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
                                           WHERE (t.tableoid, t.oid) = (class, object) AND p.pronamespace = to_regnamespace('repack'))
        ELSE EXISTS (SELECT FROM pg_class x JOIN pg_index i ON i.indrelid = millrace.table_of(class, object)
                     WHERE x.oid = object AND x.relname = 'index_' || i.indexrelid) END;
END $$;

-- The statement, if the context says that a routine of the snapshot logs runs it. Those run as a master's
-- owner, and any role can imitate a context, so the callers also look at what the statement touches.
CREATE OR REPLACE FUNCTION millrace.log_statement(context text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN substring(context FROM '^SQL statement "(.*?)"\nPL/pgSQL function millrace\.log_[a-z_]+\(');
END $$;

-- Whether a statement looks after a snapshot log's function, triggers or grants. The target has none of them.
CREATE OR REPLACE FUNCTION millrace.is_log_work(tag text, class oid, object oid, context text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text := millrace.log_statement(context);
    name_ constant text := '(?:"(?:[^"]|"")+"|\w+)';
    plain constant text := $r$(?:"[^"]*"|'[^'\\]*'|[\w .,:()<>])+$r$;  -- Neither a comment nor another statement.
BEGIN
    RETURN statement IS NOT NULL AND CASE
        WHEN tag IN ('GRANT', 'REVOKE') THEN statement ~ format(
            '^(ALTER TABLE %2$s; )?(GRANT|REVOKE) \w+ ON (FUNCTION )?%1$s\."[mt]log\$_([^"]|"")*"(\(\))? (TO|FROM) %2$s$', name_, plain)
        WHEN tag = 'ALTER TABLE' THEN statement ~ format(
            '^(CREATE OR REPLACE TRIGGER %2$s; )?ALTER TABLE ONLY %1$s\.%1$s ENABLE ALWAYS TRIGGER "TLOG\$\w+"$', name_, plain)
        ELSE EXISTS (SELECT FROM pg_proc WHERE proname LIKE 'tlog$\_%' AND prorettype = 'trigger'::regtype AND oid = CASE class
                     WHEN 'pg_proc'::regclass THEN object
                     WHEN 'pg_trigger'::regclass THEN (SELECT tgfoid FROM pg_trigger WHERE oid = object) END) END;
END $$;

-- What a statement does to a table's rows without sending them. `rewritten` has the reasons by oid.
CREATE OR REPLACE FUNCTION millrace.row_facts(table_oid oid, rewritten jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, MDY' SET IntervalStyle = postgres
SET TimeZone = 'UTC' SET extra_float_digits = 3 SET bytea_output = hex SET lc_monetary = 'C' AS $$
DECLARE
    family oid[] := millrace.descendants(ARRAY[table_oid]);
BEGIN
    RETURN jsonb_build_object(
        'relatives', ARRAY(
            SELECT jsonb_build_object('relid', c.oid::bigint, 'schema', n.nspname, 'table', c.relname, 'rewritten',
                       CASE WHEN rewritten ? c.oid::text AND c.oid = ANY (family) THEN
                           CASE WHEN pg_relation_size(c.oid) > 0 THEN rewritten -> c.oid::text END END,
                       -- A foreign key may refer to a table whose rows are not in the stream yet.
                       'published_by', CASE WHEN c.oid <> ALL (family) THEN
                           CASE WHEN NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e')) THEN
                               ARRAY(SELECT pubname FROM pg_publication_rel r JOIN pg_publication u ON u.oid = r.prpubid WHERE r.prrelid = c.oid)
                           END END)
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relkind = 'r' AND c.relpersistence = 'p' AND c.oid = ANY (family || millrace.descendants(
                ARRAY(SELECT confrelid FROM pg_constraint WHERE conrelid = table_oid AND contype = 'f')))),
        'bounded', ARRAY(
            SELECT attname FROM pg_partitioned_table p JOIN pg_attribute ON attrelid = p.partrelid AND attnum > 0
            WHERE p.partrelid = ANY (table_oid || millrace.ancestors(table_oid))
              AND (attnum = ANY (p.partattrs::int2[]) OR p.partexprs IS NOT NULL)),
        -- The partition that the statement has made or attached, if it is such a one.
        'partition', (SELECT jsonb_build_object('table', c.relname, 'bounds', pg_get_expr(c.relpartbound, c.oid)) FROM pg_class c
                      WHERE c.oid = (SELECT inhrelid FROM pg_inherits WHERE inhrelid = ANY (family) AND table_oid IN (inhrelid, inhparent)
                                     AND millrace.is_own_write(xmin) ORDER BY cmin::text::bigint DESC LIMIT 1)),
        -- A default such as now() is evaluated once, and kept for the rows that lack the column.
        'new', (SELECT jsonb_object_agg(attname, array_to_string(attmissingval, '')) FROM pg_attribute
                WHERE attrelid = ANY (family) AND atthasmissing AND NOT attisdropped AND millrace.is_own_write(xmin)));
END $$;

-- In place of CREATE TABLE AS, whose query would give other rows on the target, or none.
CREATE OR REPLACE FUNCTION millrace.empty_table_sql(table_oid oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT concat(
        'CREATE ', CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, 'TABLE ', c.oid::regclass, ' (',
        (SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                                  ' COLLATE ' || nullif(attcollation, t.typcollation)::regcollation), ', ' ORDER BY attnum)
         FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid AND attnum > 0), ')',
        (SELECT ' USING ' || quote_ident(amname) FROM pg_am WHERE oid = c.relam AND amname <> 'heap'),
        (SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(c.reloptions)),
        (SELECT ' TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = c.reltablespace))
    FROM pg_class c WHERE c.oid = table_oid);
END $$;

-- DETACH PARTITION CONCURRENTLY leaves a constraint behind, and the plain form that the target runs does not.
CREATE OR REPLACE FUNCTION millrace.detached_check(statement text, user_path text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    typed text := substring(statement FROM '(?i)\mdetach\s+partition\s+((?:"[^"]*"|[^\s"])+)\s*(?:concurrently|finalize)\M');
    table_oid oid;
BEGIN
    PERFORM set_config('search_path', user_path, true);
    table_oid := pg_catalog.to_regclass(typed);
    SET LOCAL search_path = pg_catalog, pg_temp;
    RETURN (SELECT millrace.table_facts(table_oid) || jsonb_build_object('sql', format(
                'ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I, ADD CONSTRAINT %2$I %s', table_oid::regclass, conname, pg_get_constraintdef(oid)))
            FROM pg_constraint WHERE conrelid = table_oid AND contype = 'c' AND conislocal
            ORDER BY age(xmin)::bigint & 4294967295, oid DESC LIMIT 1);
END $$;

-- The relations that a GRANT may name and the target does not get. `path` has the schemas that its session searches.
CREATE OR REPLACE FUNCTION millrace.strangers(path name[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_object(
                'schema', n.nspname, 'table', c.relname, 'is_temporary', c.relpersistence = 't',
                'is_visible', n.nspname = (SELECT m.nspname FROM pg_class o JOIN pg_namespace m ON m.oid = o.relnamespace
                                           WHERE o.relname = c.relname AND m.nspname = ANY (path)
                                           ORDER BY array_position(path, m.nspname) LIMIT 1)))
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relkind IN ('m', 'f') OR c.relnamespace = pg_my_temp_schema() OR c.relname LIKE 'mlog$\_%');
END $$;

-- The schema of each relation that a GRANT may name without one, unless that is the session's current schema.
CREATE OR REPLACE FUNCTION millrace.schemas_of_names(context text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    path name[] := ARRAY(SELECT n FROM unnest(current_setting('millrace.caller_schemas')::name[]) n WHERE n !~ '^pg_');
BEGIN
    IF cardinality(path) < 2 THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT jsonb_object_agg(relname, nspname) FILTER (WHERE nspname <> path[1])
            FROM (SELECT DISTINCT ON (relname) relname, nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                  WHERE relname = ANY ((SELECT millrace.names_in(millrace.surrounding_text(context)))::name[]) AND nspname = ANY (path)
                  ORDER BY relname, array_position(path, nspname)) visible);
END $$;

-- Whether objects of that kind, or commands with that tag, are left to the target's owner.
CREATE OR REPLACE FUNCTION millrace.is_skipped(kind text) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT kind ~* 'materialized view|foreign|server|user mapping|publication|subscription|security label|large object|access method'
$$;

REVOKE ALL ON FUNCTION millrace.table_of, millrace.descendants, millrace.table_facts, millrace.row_facts,
                       millrace.empty_table_sql, millrace.detached_check, millrace.strangers, millrace.is_skipped,
                       millrace.is_own_write, millrace.indexes_in, millrace.may_repack, millrace.is_repack_work,
                       millrace.log_statement, millrace.is_log_work FROM PUBLIC;
