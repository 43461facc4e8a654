-- Finds the text of the statement that fired an event trigger. ddl_trigger_routines.sql has the
-- design. In all these functions, `context` is the error context below on_ddl(). It is empty for a
-- statement that the client sent directly.

-- A key for millrace.ddl_state that identifies the client's current query string, which may hold
-- several statements and transactions.
CREATE OR REPLACE FUNCTION millrace.query_string_key() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN concat_ws(' ', 'script', pg_backend_pid(), extract(epoch FROM statement_timestamp()));
END $$;

-- The ordinal of the running statement in the client's query string, or NULL if the count was lost.
-- The count is kept in a sequence's currval, which a rollback within the string does not undo. The low
-- 20 bits are the ordinal, and the rest identify the string by its start time. Call it with `ends` once
-- for each statement.
CREATE OR REPLACE FUNCTION millrace.count_statement(ends boolean) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lost      constant bigint := (1 << 20) - 1;
    string_id bigint := (extract(epoch FROM statement_timestamp()) * 1000000)::bigint % (1::bigint << 42);
    ordinal   bigint;
BEGIN
    BEGIN
        ordinal := currval('millrace.statement_count');
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        -- The session is new, or has run DISCARD SEQUENCES, possibly within this query string.
        SELECT last_value INTO ordinal FROM millrace.statement_count;
        -- Another session may have overwritten our count.
        IF ordinal >> 20 > string_id THEN
            ordinal := (SELECT (string_id << 20) + lost FROM millrace.ddl_state
                        WHERE name = millrace.query_string_key() LIMIT 1);
        END IF;
    END;
    ordinal := CASE WHEN ordinal >> 20 = string_id THEN least(ordinal - (string_id << 20) + 1, lost)
                    ELSE 1 END;
    IF ends THEN
        PERFORM setval('millrace.statement_count', (string_id << 20) + ordinal);
        INSERT INTO millrace.ddl_state (name) VALUES (millrace.query_string_key()) ON CONFLICT DO NOTHING;
    END IF;
    RETURN nullif(ordinal, lost);
END $$;

-- Saves the text and the ordinal of a statement that the client sent, for the rest of this event, and
-- returns that text. If it cannot be told, this saves the whole query string and returns NULL.
CREATE OR REPLACE FUNCTION millrace.save_client_statement(event text, tag text, is_own boolean,
                                                          in_extension boolean) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch     jsonb := millrace.last_batch();
    ordinal   bigint := 0;
    statement text;
BEGIN
    IF in_extension OR NOT millrace.is_counted(tag) AND tag <> 'SELECT INTO' THEN
        statement := '';  -- The query string lacks the first, and nothing depends on the others' text.
    ELSIF is_own OR tag = 'SELECT INTO' OR batch IS NULL AND NOT millrace.may_be_script(current_query()) THEN
        statement := current_query();
    ELSE
        ordinal := millrace.count_statement(event = 'ddl_command_end');
        statement := millrace.client_statement(event, tag, ordinal, batch);
    END IF;
    PERFORM set_config('millrace.statement', coalesce(statement, current_query()), true),
            set_config('millrace.ordinal', concat(ordinal), true);
    RETURN statement;
END $$;

-- Finds the statement at the start of each event. It takes on_ddl()'s own error context, and
-- `outer_context`, which has the lines after a 'SQL statement'. It returns the `context` for all other
-- routines, in which a script is replaced by the one statement, and whether Millrace itself or an
-- extension's script runs that.
CREATE OR REPLACE FUNCTION millrace.find_statement(event text, tag text, own_context text, outer_context text,
                                                   OUT context text, OUT is_own boolean, OUT in_extension boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lead      constant text := 'SQL statement "';
    lines     bytea := convert_to(own_context, getdatabaseencoding());
    tail      bytea := convert_to('"' || outer_context, getdatabaseencoding());
    script    bytea;
    statement text;
BEGIN
    lines := coalesce(substr(lines, nullif(position('\x0a'::bytea IN lines), 0) + 1), '');
    IF substr(lines, length(lines) - length(tail) + 1) = tail THEN
        script := substr(lines, length(lead) + 1, length(lines) - length(lead) - length(tail));
    ELSE
        context := convert_from(lines, getdatabaseencoding());
    END IF;
    -- At a table rewrite, the role's own code may have run since note_caller(), so the saved caller
    -- cannot be trusted.
    is_own := event <> 'table_rewrite' AND millrace.is_own_ddl(coalesce(context, '"' || outer_context));
    in_extension := NOT is_own AND millrace.is_in_extension();
    IF context = '' THEN
        statement := millrace.save_client_statement(event, tag, is_own, in_extension);
    ELSIF context IS NULL THEN
        IF position(';'::bytea IN rtrim(script, '\x3b20090d0a')) = 0 OR is_own OR in_extension
           OR NOT millrace.is_counted(tag) THEN
            statement := convert_from(script, getdatabaseencoding());
        ELSE
            statement := millrace.nested_statement(event, script, 'place ' || hashtextextended(own_context, 0));
        END IF;
        context := lead || coalesce(statement, convert_from(script, getdatabaseencoding())) || '"' || outer_context;
    END IF;
    -- 0 says that the statement cannot be told.
    PERFORM set_config('millrace.statement_end', coalesce(length(lead || statement) + 1, 0)::text, true);
END $$;

-- A key for millrace.ddl_state that all events of one statement share. It differs from that of a
-- statement which this one runs, as from a function in a table rewrite. It differs from that of earlier
-- statements too, because a row that a transaction has updated n times takes n steps to find.
CREATE OR REPLACE FUNCTION millrace.statement_key(purpose text, context text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN concat_ws(' ', purpose, extract(epoch FROM statement_timestamp()),
                     CASE context WHEN '' THEN coalesce(current_setting('millrace.ordinal', true), '0')
                                  ELSE hashtextextended(context, 0)::text END);
END $$;

-- Returns a text that contains the statement, and the statement's ordinal in it. `place` says what the
-- text is: the 'statement' itself, or the body of a SQL 'function'. The text is NULL if it cannot be
-- trusted.
CREATE OR REPLACE FUNCTION millrace.locate_statement(context text, OUT place text, OUT ordinal bigint,
                                                     OUT source_text text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql_function text[] := regexp_match(context, '^SQL function "([^\n]*)" statement (\d+)');
BEGIN
    IF sql_function IS NULL THEN
        place := 'statement';
        ordinal := 1;
        source_text := CASE
            WHEN context <> '' THEN substring(left(context, current_setting('millrace.statement_end')::integer)
                                              FROM '^SQL statement "(.*)"$')
            WHEN current_setting('millrace.statement_end', true) <> '0' THEN millrace.surrounding_text(context)
            WHEN NOT millrace.may_be_script(current_query()) THEN current_query() END;
        RETURN;
    END IF;
    place := 'function';
    SELECT CASE count(DISTINCT prosrc) WHEN 1 THEN min(prosrc) END, sql_function[2]
    INTO source_text, ordinal
    FROM pg_proc WHERE proname = sql_function[1]::name
        AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql');
    -- Another function's name could imitate the context line.
    IF EXISTS (SELECT FROM pg_proc WHERE proname > (sql_function[1] || '" statement ')::name
                 AND proname < (sql_function[1] || '" statement!')::name) THEN
        source_text := NULL;
    END IF;
    -- Another session may have replaced the function since it was called. Only READ COMMITTED
    -- can see that.
    IF current_setting('transaction_isolation') = 'read committed' THEN
        source_text := CASE WHEN NOT EXISTS (
            SELECT FROM millrace.ddl_state
            WHERE name = 'function ' || sql_function[1] AND noted > statement_timestamp()
              AND xid <> pg_current_xact_id()) THEN source_text END;
    END IF;
END $$;

-- A text that contains the statement. It may have more, such as the rest of a SQL function's body.
CREATE OR REPLACE FUNCTION millrace.surrounding_text(context text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql_function text;
BEGIN
    IF context = '' THEN
        RETURN coalesce(current_setting('millrace.statement', true), current_query());
    END IF;
    sql_function := substring(context FROM '^SQL function "([^\n]*)" statement \d+');
    IF sql_function IS NOT NULL THEN
        RETURN (SELECT coalesce(string_agg(prosrc, ';'), '') FROM pg_proc
                WHERE proname = sql_function::name);
    END IF;
    RETURN regexp_replace(context, '^SQL statement "', '');
END $$;

-- Every identifier that the text may contain. It does not parse comments or strings, so it returns
-- some that are not identifiers.
CREATE OR REPLACE FUNCTION millrace.names_in(sql_text text) RETURNS name[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT lower(w[1] COLLATE "C")::name
        FROM regexp_matches(sql_text, '((?:[\w$]|[^\x01-\x7f])+)', 'g') w
        -- A lone double quote in a string or comment swaps inside and outside, so take the pieces
        -- on both sides.
        UNION
        SELECT replace(piece, E'\x01', '"')::name
        FROM string_to_table(replace(sql_text, '""', E'\x01'), '"') piece);
END $$;

-- Whether a text may have many statements, each of which would search all of it for names.
CREATE OR REPLACE FUNCTION millrace.is_long_script(sql_text text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN octet_length(sql_text) > 10000 AND millrace.may_be_script(sql_text);
END $$;

-- The schemas in which the names in a text may be: those that it names, and those on the search path.
-- Thousands of others may have objects of the same names. `names` is from names_in().
CREATE OR REPLACE FUNCTION millrace.schemas_in(sql_text text, names name[]) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- names_in() knows neither Unicode escapes, nor a name that begins with a quote, nor how a locale
    -- folds the case of a single-byte encoding.
    IF sql_text ~* '\mU&"|"""' OR getdatabaseencoding() <> 'UTF8' AND sql_text ~ '[^\x01-\x7f]' THEN
        RETURN ARRAY(SELECT oid FROM pg_namespace);
    END IF;
    RETURN ARRAY(SELECT DISTINCT s.oid FROM unnest(names || current_setting('millrace.caller_schemas')::name[]) n,
                     LATERAL (SELECT oid FROM pg_namespace WHERE nspname = n OFFSET 0) s);
END $$;

-- The users' relations that the text may name. OFFSET 0 keeps it an index lookup for each name.
CREATE OR REPLACE FUNCTION millrace.relations_in(sql_text text) RETURNS SETOF pg_class
LANGUAGE plpgsql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    names   name[] := millrace.names_in(sql_text);
    schemas oid[] := ARRAY(SELECT s FROM unnest(millrace.schemas_in(sql_text, names)) s
                           WHERE s <> 'pg_catalog'::regnamespace);
BEGIN
    -- A lookup for each pair would be quadratic in a statement that names many of both.
    IF cardinality(schemas) > 16 THEN
        RETURN QUERY SELECT c.* FROM unnest(names) n, LATERAL (SELECT * FROM pg_class WHERE relname = n OFFSET 0) c
        WHERE c.oid >= 16384 AND c.relnamespace = ANY (schemas);
    ELSE
        RETURN QUERY SELECT c.* FROM unnest(names) n, unnest(schemas) s,
            LATERAL (SELECT * FROM pg_class WHERE relname = n AND relnamespace = s OFFSET 0) c
        WHERE c.oid >= 16384;
    END IF;
END $$;

-- The indexes that the text may name. With a Unicode escape in an identifier, that is every user
-- index.
CREATE OR REPLACE FUNCTION millrace.indexes_in(sql_text text) RETURNS SETOF oid
LANGUAGE plpgsql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF sql_text ~* '\mU&"' THEN
        RETURN QUERY SELECT indexrelid FROM pg_index WHERE indexrelid >= 16384;
    ELSE
        RETURN QUERY SELECT oid FROM millrace.relations_in(sql_text) WHERE relkind IN ('i', 'I');
    END IF;
END $$;

-- The relation that a name means to the caller, or NULL. `parts` is from parse_ident().
CREATE OR REPLACE FUNCTION millrace.relation_named(parts text[]) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    path name[] := CASE parts[cardinality(parts) - 1]
        WHEN 'pg_temp' THEN ARRAY(SELECT nspname FROM pg_namespace WHERE oid = pg_my_temp_schema())
        ELSE coalesce(nullif(parts[cardinality(parts) - 1:cardinality(parts) - 1], '{}')::name[],
                      current_setting('millrace.caller_schemas')::name[]) END;
BEGIN
    RETURN (SELECT c.oid FROM unnest(path) WITH ORDINALITY p(name, number),
                LATERAL (SELECT oid FROM pg_class
                         WHERE relname = parts[cardinality(parts)]::name
                           AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = p.name) OFFSET 0) c
            ORDER BY p.number LIMIT 1);
END $$;

REVOKE ALL ON FUNCTION
    millrace.query_string_key,
    millrace.count_statement,
    millrace.save_client_statement,
    millrace.find_statement,
    millrace.statement_key,
    millrace.locate_statement,
    millrace.surrounding_text,
    millrace.names_in,
    millrace.is_long_script,
    millrace.schemas_in,
    millrace.relations_in,
    millrace.indexes_in,
    millrace.relation_named
FROM PUBLIC;
