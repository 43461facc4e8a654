-- Narrows down the tables that a DDL statement can reach, so that its cost does not depend on how many there are.
--
-- The search starts from every object that a word of the statement could name, and follows the catalog's
-- dependencies as PostgreSQL will. It may find too many tables, and never too few: where the text does not show what
-- will run, the answer is all of them.
--
-- Rejected: an event trigger on the target, which only a superuser could create. Also rejected: reading the
-- transaction's locks afterwards, since a script holds those of all its earlier statements too.

-- Every name that SQL text could contain, or NULL if it has a quoted name with escapes. The text is not tokenized, so
-- a quote in a comment or a literal hides nothing.
CREATE OR REPLACE FUNCTION millrace.possible_names(code text) RETURNS name[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    -- ASCII other than letters, digits, _ and $.
    words constant text := regexp_replace(code, '[\x01-\x23\x25-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]+', ' ', 'g');
BEGIN
    -- Beyond ASCII, PostgreSQL folds a name only in a single-byte encoding.
    RETURN CASE WHEN code !~* '""|u&"' THEN
        string_to_array(code, '"') || string_to_array(concat(lower(words COLLATE "C"), ' ', lower(words)), ' ') END;
END $$;

-- The tables that depend on the objects of a catalog, however indirectly, or are among them. A column counts as its
-- table.
CREATE OR REPLACE FUNCTION millrace.dependent_tables(catalog regclass, objects oid[]) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached(class, object) AS (
            SELECT catalog::oid, unnest(objects)
            UNION
            SELECT next.* FROM reached, LATERAL (
                SELECT classid, objid FROM pg_depend WHERE (refclassid, refobjid) = (class, object)
                UNION ALL
                -- An object goes together with its internal parts, as a view does with its rule.
                SELECT refclassid, refobjid FROM pg_depend
                WHERE (classid, objid) = (class, object) AND deptype IN ('i', 'e')
                OFFSET 0) next)
        SELECT object FROM reached
        WHERE class = 'pg_class'::regclass AND (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = object));
END $$;

-- The tables with their descendants, and the tables that store rows of any of them in a column.
CREATE OR REPLACE FUNCTION millrace.with_row_type_users(tables oid[]) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off AS $$
DECLARE
    family constant oid[] := ARRAY(SELECT DISTINCT unnest(millrace.with_descendants(t))::oid FROM unnest(tables) t);
    used   constant oid[] := ARRAY(
        SELECT t.oid FROM unnest(family) f,
            LATERAL (SELECT oid, typarray FROM pg_type WHERE oid = (SELECT reltype FROM pg_class WHERE oid = f) OFFSET 0) t
        WHERE (SELECT true FROM pg_depend
               WHERE refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, t.typarray) AND deptype = 'n' LIMIT 1));
BEGIN
    RETURN CASE WHEN used = '{}' THEN family
                ELSE ARRAY(SELECT unnest(family) UNION SELECT unnest(millrace.dependent_tables('pg_type', used))) END;
END $$;

-- Whether the text of a DDL LCR is one statement of its command, which runs no other DDL. An edit in the error queue
-- may have added statements. Capture's own event triggers change no table's name or columns.
CREATE OR REPLACE FUNCTION millrace.is_plain_ddl(lcr jsonb) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    code constant text := regexp_replace(lcr ->> 'sql', '^(\s|--[^\n\r]*[\n\r]|/\*([^*/]|\*+[^*/]|/[^*])*\*+/)+', '');
BEGIN
    RETURN starts_with(upper(regexp_replace(left(code, 100), '\s+', ' ', 'g') COLLATE "C"), lcr ->> 'command')
       AND code !~* ';.*\m(alter|drop|do|call|select)\M'
       AND NOT EXISTS (SELECT FROM pg_event_trigger
                       WHERE evtenabled IN ('A', 'R') AND NOT starts_with(evtname, '!millrace_'));
END $$;

-- The tables that an ALTER or a DROP could drop, rename or detach, or in which it could drop, rename or convert a
-- column. NULL if that could be any table.
CREATE OR REPLACE FUNCTION millrace.tables_at_risk(lcr jsonb, subject regclass) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    code     constant text := lcr ->> 'sql';
    kind     constant text := substring(lcr ->> 'command' FROM ' (.*)');
    cascades constant boolean := code ~* '\mdrop\M.*\mcascade\M';
    -- Renaming a table, moving it or detaching a partition changes no other table.
    recurses constant boolean := code ~* '\m(drop|type|expression)\M|\mrename\M(?!\s+to\s)';
    names    name[];
    schemas  oid[];
    named    oid[];
BEGIN
    IF millrace.is_plain_ddl(lcr) IS NOT TRUE THEN
        RETURN NULL;
    ELSIF NOT (recurses OR code ~* '\m(rename|schema|detach|inherit)\M')
          OR kind NOT IN ('TABLE', 'INDEX', 'TYPE', 'SCHEMA', 'EXTENSION', 'OWNED') AND NOT cascades THEN
        RETURN '{}';
    END IF;
    names := millrace.possible_names(concat_ws(
        ' ', code, coalesce(nullif(lcr #>> '{settings,search_path}', '""'), 'public')));
    IF names IS NULL THEN
        RETURN NULL;
    ELSIF kind = 'SCHEMA' THEN
        RETURN CASE WHEN code !~* '\m(drop|rename)\M' THEN '{}' ELSE millrace.dependent_tables(
            'pg_namespace', ARRAY(SELECT oid FROM pg_namespace WHERE nspname = ANY (millrace.possible_names(code)))) END;
    END IF;
    -- In a search path, "$user" stands for the role that runs the statement.
    schemas := ARRAY(
        SELECT oid FROM pg_namespace
        WHERE nspname = ANY (names || ARRAY[lcr ->> 'user', lcr ->> 'schema', lcr ->> 'current_schema', current_user,
                                            current_setting('millrace.apply_user', true)]::name[]));
    IF kind IN ('TYPE', 'DOMAIN') THEN
        RETURN CASE WHEN code !~* '\mdrop\M|\mrename\M(?!\s+to\s)|\malter\M.*\malter\M' THEN '{}' ELSE millrace.dependent_tables(
            'pg_type', ARRAY(SELECT oid FROM pg_type WHERE typname = ANY (names) AND typnamespace = ANY (schemas))) END;
    ELSIF kind IN ('FUNCTION', 'PROCEDURE', 'ROUTINE', 'AGGREGATE') THEN
        RETURN millrace.dependent_tables(
            'pg_proc', ARRAY(SELECT oid FROM pg_proc WHERE proname = ANY (names) AND pronamespace = ANY (schemas)));
    ELSIF kind IN ('TRIGGER', 'POLICY', 'STATISTICS') THEN
        RETURN '{}';  -- Nothing can depend on these.
    ELSIF kind NOT IN ('TABLE', 'INDEX', 'VIEW', 'MATERIALIZED VIEW', 'SEQUENCE') THEN
        RETURN NULL;
    END IF;
    named := ARRAY(SELECT oid FROM pg_class WHERE relname = ANY (names) AND relnamespace = ANY (schemas)
                   UNION SELECT subject WHERE subject IS NOT NULL);
    IF cascades THEN
        RETURN millrace.dependent_tables('pg_class', named);
    ELSIF recurses THEN
        RETURN millrace.with_row_type_users(named);
    END IF;
    RETURN named;
END $$;

-- The tables that Millrace has records of, and `subject` with its descendants.
CREATE OR REPLACE FUNCTION millrace.recorded_tables(apply_name text, subject regclass) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = on AS $$
BEGIN
    RETURN ARRAY(SELECT relid::oid FROM millrace.table_writer
                 UNION SELECT relid::oid FROM millrace.awaited_copy WHERE apply = apply_name
                 UNION SELECT unnest(millrace.with_descendants(subject))::oid
                 UNION SELECT c.oid FROM millrace.apply_table t
                       JOIN pg_namespace n ON n.nspname = t.schema_name
                       JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.table_name
                       WHERE t.apply = apply_name);
END $$;

-- The tables whose row changes must stay in order with a DDL statement on table `table_`, or in schema `schema_`.
-- `code` is its text, or '' if it neither is an ALTER TABLE nor changes any names or the text of any values. The
-- statement's own transaction may have moved a type already, so types are found by their names alone.
CREATE OR REPLACE FUNCTION millrace.tables_in_order_with(schema_ text, table_ text, command text, code text)
RETURNS oid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    subject constant oid := millrace.table_oid(schema_, table_);
    names   constant name[] := millrace.possible_names(code);
    roots   oid[] := ARRAY[subject];
BEGIN
    IF command IN ('COMMENT', 'GRANT', 'REVOKE', 'SECURITY LABEL') THEN
        RETURN roots;
    ELSIF code ~* '^\s*alter\s+table\s+(if\s+exists\s+)?(only\s+)?("[^"]*"|[\w$.])+\s+(at|de)tach\s+partition\M[^;]*;?\s*$'
          AND names IS NOT NULL THEN
        -- Of the other partitions, only the default one gains or loses a range.
        roots := ARRAY(SELECT oid FROM pg_class WHERE relname = ANY (names) AND oid <> subject
                       UNION SELECT partdefid FROM pg_partitioned_table WHERE partrelid = subject);
    ELSIF command = 'ALTER TABLE' AND code ~* '\m(add|drop)\M' THEN
        RETURN subject || millrace.with_row_type_users(roots);
    ELSIF command ~ '^(ALTER|DROP) SCHEMA' AND code <> '' THEN
        roots := roots || ARRAY(
            SELECT objid FROM pg_depend
            WHERE refclassid = 'pg_namespace'::regclass
              AND refobjid = (SELECT oid FROM pg_namespace WHERE nspname = schema_)
              AND classid = 'pg_class'::regclass AND (SELECT relkind = 'r' FROM pg_class WHERE oid = objid));
    ELSIF command ~ '^(ALTER|DROP) (TYPE|DOMAIN)' AND code <> '' THEN
        roots := roots || millrace.dependent_tables('pg_type', CASE
            WHEN names IS NULL THEN ARRAY(SELECT oid FROM pg_type WHERE oid >= 16384)
            ELSE ARRAY(SELECT oid FROM (SELECT oid FROM pg_type WHERE typname = ANY (names) OFFSET 0) t
                       WHERE oid >= 16384) END);
    END IF;
    RETURN subject || ARRAY(SELECT unnest(millrace.with_descendants(t))::oid FROM unnest(roots) t);
END $$;

REVOKE ALL ON FUNCTION millrace.recorded_tables FROM PUBLIC;
