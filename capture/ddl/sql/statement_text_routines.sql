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

-- Counts one statement of the client's query string and returns its ordinal, or NULL if the count
-- was lost. The count is kept in a sequence's currval, which a rollback within the string does not
-- undo. The low 20 bits are the ordinal, and the rest identify the string by its start time.
CREATE OR REPLACE FUNCTION millrace.count_statement() RETURNS bigint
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
    PERFORM setval('millrace.statement_count', (string_id << 20) + ordinal);
    RETURN nullif(ordinal, lost);
END $$;

-- Returns a text that contains the statement, and the statement's ordinal among that text's DDL
-- statements. `place` says what the text is: the 'client' query string, a 'statement' string that a
-- function executed, or the body of a SQL 'function'. The text is NULL if it cannot be trusted.
-- Call this exactly once per DDL statement, because it counts them.
CREATE OR REPLACE FUNCTION millrace.locate_statement(context text, OUT place text, OUT ordinal bigint,
                                                     OUT source_text text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql_function text[] := regexp_match(context, '^SQL function "([^\n]*)" statement (\d+)');
BEGIN
    place := CASE WHEN context = '' THEN 'client' WHEN sql_function IS NULL THEN 'statement'
                  ELSE 'function' END;
    source_text := CASE WHEN context = '' THEN current_query() END;
    ordinal := 1;
    IF sql_function IS NULL AND context <> '' THEN
        source_text := substring(left(context, current_setting('millrace.statement_end')::integer)
                                 FROM '^SQL statement "(.*)"$');
    END IF;
    IF sql_function IS NOT NULL THEN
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
    ELSIF strpos(rtrim(source_text, E'; \t\r\n'), ';') = 0 THEN
        -- A text without an inner semicolon is one statement.
        RETURN;
    ELSIF context <> '' THEN
        -- An error rolls back a function's whole string, so this count can be transactional.
        INSERT INTO millrace.ddl_state AS s (name, value)
        VALUES ('count ' || hashtextextended(context, 0), '1')
        ON CONFLICT (name, xid) DO UPDATE SET value = to_jsonb(s.value::bigint + 1)
        RETURNING value::bigint INTO ordinal;
    ELSE
        ordinal := millrace.count_statement();
    END IF;
END $$;

-- A text that contains the statement and possibly others. Unlike locate_statement(), it has no side effect.
CREATE OR REPLACE FUNCTION millrace.surrounding_text(context text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql_function text := substring(context FROM '^SQL function "([^\n]*)" statement \d+');
BEGIN
    IF sql_function IS NOT NULL THEN
        RETURN (SELECT coalesce(string_agg(prosrc, ';'), '') FROM pg_proc
                WHERE proname = sql_function::name);
    END IF;
    RETURN CASE WHEN context = '' THEN current_query()
                ELSE regexp_replace(context, '^SQL statement "', '') END;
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

-- Whether a text is too long to search for names. Each of its statements would search it again.
CREATE OR REPLACE FUNCTION millrace.is_long_script(sql_text text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN octet_length(sql_text) > 10000;
END $$;

-- The users' relations that the text may name. OFFSET 0 keeps it an index lookup for each name.
CREATE OR REPLACE FUNCTION millrace.relations_in(sql_text text) RETURNS SETOF pg_class
LANGUAGE plpgsql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY SELECT c.* FROM unnest(millrace.names_in(sql_text)) n,
        LATERAL (SELECT * FROM pg_class WHERE relname = n OFFSET 0) c
    WHERE c.oid >= 16384;
END $$;

-- The indexes that the text may name. With a Unicode escape in an identifier, that is every user
-- index.
CREATE OR REPLACE FUNCTION millrace.indexes_in(sql_text text) RETURNS SETOF oid
LANGUAGE plpgsql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF sql_text ~* '\mU&"' THEN
        RETURN QUERY SELECT indexrelid FROM pg_index WHERE indexrelid >= 16384;
    ELSE
        RETURN QUERY SELECT oid FROM pg_class
        WHERE relname = ANY ((SELECT millrace.names_in(sql_text))::name[]) AND relkind IN ('i', 'I');
    END IF;
END $$;

REVOKE ALL ON FUNCTION
    millrace.query_string_key,
    millrace.count_statement,
    millrace.locate_statement,
    millrace.surrounding_text,
    millrace.names_in,
    millrace.relations_in,
    millrace.indexes_in
FROM PUBLIC;
