-- Cuts the statement that fired an event trigger out of a script: a query string, or a string that a
-- function executes, with several statements. ddl_trigger_routines.sql has the design.
--
-- Invariants:
-- - A script is lexed once, however many statements and transactions it has. All other routines, and
--   the WAL, get only the one statement.
-- - No table holds a script's text, since every role can read our tables and the text may have a
--   password. What a setting holds of it is checked against a digest in millrace.ddl_state.
--
-- The case that forces the design is a migration of 50,000 statements in one string. Even calling
-- current_query() for each would copy hundreds of gigabytes. So the client's string is read a batch
-- of statements at a time, and the batch waits in a setting.
--
-- Rejected: sending the whole string for capture to split. The trigger needs the statement too, and
-- each of the string's transactions would write all of it to the WAL.

-- Whether the event triggers count a statement with this tag.
CREATE OR REPLACE FUNCTION millrace.is_counted(tag text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN split_part(tag, ' ', 1) IN ('CREATE', 'ALTER', 'DROP', 'COMMENT', 'GRANT', 'REVOKE');
END $$;

-- Classifies what precedes a semicolon, given without comments and with "_" for each string and
-- quoted name. It is 'unfinished' if the semicolon is inside the statement, and 'counted' if the event
-- triggers count it. They do not fire for what belongs to the whole server.
CREATE OR REPLACE FUNCTION millrace.statement_kind(bare_text text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    words text COLLATE "C" := lower(bare_text COLLATE "C");
    verb  text := substring(left(ltrim(words, E' \t\n\r\f\x0b('), 20) FROM '^[a-z]+');
    outside_parentheses text COLLATE "C";
BEGIN
    IF verb IN ('commit', 'end', 'rollback', 'abort') THEN
        RETURN 'ends transaction';
    ELSIF verb = 'discard' AND words ~ 'sequences' THEN
        RETURN 'loses count';
    ELSIF verb IS NULL OR NOT millrace.is_counted(upper(verb COLLATE "C")) THEN
        RETURN 'other';
    END IF;
    words := regexp_replace(words, '[^\x01-\x7f]|[$]', '_', 'g');
    IF verb IN ('grant', 'revoke') THEN
        RETURN CASE WHEN words !~ '\mon\M' THEN 'other'
                    WHEN words ~ '\mon\s+(?:database|tablespace|parameter)\M(?!\s*(?:[,.]|(?:to|from)\M))'
                        THEN 'other'
                    ELSE 'counted' END;
    ELSIF words ~ '^\s*(?:comment\s+on|[a-z]+)\s+(?:role|group|database|tablespace|system|event|user)\M'
          AND words !~ '^\s*[a-z]+\s+user\s+mapping\s+(?:for|if)\M' THEN
        RETURN 'other';
    ELSIF length(replace(words, ')', '')) > length(replace(words, '(', '')) THEN
        RETURN 'unfinished';  -- Among the actions of a rule.
    ELSIF strpos(words, 'atomic') > 0 AND words ~ '^\s*create\s+(?:or\s+replace\s+)?(?:function|procedure)\M' THEN
        LOOP
            outside_parentheses := regexp_replace(words, '\([^()]*\)', ' _ ', 'g');
            EXIT WHEN outside_parentheses = words;
            words := outside_parentheses;
        END LOOP;
        -- Each statement of the body has its own semicolon, so this END is not that of a CASE.
        IF words ~ '\mbegin\s+atomic\M' AND words !~ '(?:;|\mbegin\s+atomic)\s*end\s*$' THEN
            RETURN 'unfinished';
        END IF;
    END IF;
    RETURN 'counted';
END $$;

-- Whether a text has a semicolon before its end.
CREATE OR REPLACE FUNCTION millrace.may_be_script(sql_text text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN strpos(rtrim(sql_text, E'; \t\r\n'), ';') > 0;
END $$;

-- Some bytes of a text in the server's encoding. They are counted from 0, because finding a character
-- by its number would read all that precede it.
CREATE OR REPLACE FUNCTION millrace.text_between(bytes bytea, start integer, stop integer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN convert_from(substr(bytes, start + 1, stop - start), getdatabaseencoding());
END $$;

-- The text from byte `start` on, up to a semicolon that is a few hundred bytes further. At the script's
-- end it adds one, on a line of its own in case the last one is a comment.
CREATE OR REPLACE FUNCTION millrace.script_slice(script bytea, start integer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    size  integer := 256;
    found integer;
BEGIN
    WHILE start + size < length(script) LOOP
        found := position(';'::bytea IN substr(script, start + size + 1, size));
        IF found > 0 THEN
            RETURN millrace.text_between(script, start, start + size + found);
        END IF;
        size := size * 2;
    END LOOP;
    RETURN millrace.text_between(script, start, length(script)) || E'\n;';
END $$;

-- Reads up to `most` counted statements from byte `start` on, and returns them with the byte at which
-- to go on. Once it has one, it also stops where a transaction ends, and after a good deal of other
-- statements. With a NULL `most` it reads to the end. `statements` is NULL if the script cannot be
-- trusted. With `backslashes`, a backslash is an escape in plain strings too. If that is NULL, for not
-- known, a script with a backslash in a plain string cannot be trusted.
--
-- It follows PostgreSQL's lexer, as rules/sql/lexer.c does. A token is a `run` of ordinary characters
-- and the `mark` after it, which is a character that may begin or end a string, a comment or a statement.
CREATE OR REPLACE FUNCTION millrace.read_statements(script bytea, start integer, most integer,
                                                    backslashes boolean,
                                                    OUT statements text[], OUT stop integer)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    token      text;
    run        text COLLATE "C";
    mark       text COLLATE "C";
    held       text COLLATE "C" := '';  -- The last mark, if it may be the first of a pair.
    inside     text COLLATE "C" := '';  -- What has opened the present string, name or comment.
    dollar_tag text COLLATE "C";
    depth      integer;                 -- Of nested comments.
    escapes    boolean := false;        -- Whether the present or last string has them.
    string_end integer := 0;            -- Where that string ends in `bare`.
    bare       text[] := '{}';          -- The pieces of the text for statement_kind().
    began      integer := start;
    kind       text;
BEGIN
    statements := '{}';
    stop := start;
    WHILE stop <= length(script) LOOP
        FOREACH token IN ARRAY ARRAY(
            SELECT m[1] FROM regexp_matches(millrace.script_slice(script, stop), $$[^-'"$;\\/*\r\n]*.$$, 'g') m)
        LOOP
            stop := stop + octet_length(token);
            run := left(token, -1);
            mark := right(token, 1);
            IF inside = '' THEN
                IF held || token IN ('--', '/*') THEN
                    inside := held || token;
                    depth := 1;
                    mark := '';
                ELSIF held = '$' AND mark = '$' AND run ~ '^(?!\d)(?:\w|[^\x01-\x7f])*$' THEN
                    inside := '$';
                    dollar_tag := run;
                    mark := '';
                    bare := bare || ' _'::text;
                ELSIF mark = '''' THEN
                    -- A string goes on after a doubled quote or a line break, with the same escapes.
                    escapes := backslashes OR run ~ '(?<![\w$]|[^\x01-\x7f])[eE]$' AND (length(run) > 1 OR held !~ '\$')
                        OR escapes AND array_to_string(bare[string_end + 1:], '') || held || run ~ '^\s*$';
                    inside := mark;
                    bare := bare || (held || run || ' _ ');
                    string_end := cardinality(bare);
                    mark := '';
                ELSIF mark = '"' THEN
                    inside := mark;
                    bare := bare || (held || run || ' _ ');
                    mark := '';
                ELSE
                    bare := bare || (held || run);
                    IF mark = '$' AND held || run ~ '(?:\w|[^\x01-\x7f]|_\$)$' THEN
                        mark := '_$';  -- It is part of a name.
                    ELSIF mark = ';' THEN
                        kind := millrace.statement_kind(array_to_string(bare, ''));
                        IF kind = 'loses count' AND most IS NULL THEN
                            statements := NULL;
                            RETURN;
                        ELSIF kind = 'counted' THEN
                            statements := statements || btrim(
                                millrace.text_between(script, began, least(stop - 1, length(script))), E' \t\r\n');
                        END IF;
                        IF kind <> 'unfinished' THEN
                            IF most IS NOT NULL AND statements <> '{}'
                               AND (cardinality(statements) = most OR kind = 'ends transaction'
                                    OR stop - start > greatest(65536, length(script) / 64)) THEN
                                RETURN;
                            END IF;
                            began := stop;
                            bare := '{}';
                            escapes := false;
                            mark := '';
                        END IF;
                    END IF;
                END IF;
                held := mark;
            ELSIF inside IN ('''', '"') THEN
                IF escapes IS NULL AND inside = '''' AND mark = '\' THEN
                    statements := NULL;
                    RETURN;
                ELSIF held = '\' AND run = '' THEN
                    held := '';
                ELSIF mark = inside THEN
                    inside := '';
                    held := '';
                ELSE
                    held := CASE WHEN escapes AND inside = '''' THEN mark ELSE '' END;
                END IF;
            ELSE
                IF inside = '/*' AND held || token IN ('/*', '*/') THEN
                    depth := depth + CASE held WHEN '/' THEN 1 ELSE -1 END;
                    mark := '';
                END IF;
                held := CASE inside WHEN '/*' THEN CASE WHEN depth > 0 THEN mark END
                                    WHEN '--' THEN CASE WHEN mark NOT IN (E'\n', E'\r') THEN '' END
                                    ELSE CASE WHEN held <> '$' OR mark <> '$' OR run <> dollar_tag THEN mark END END;
                IF held IS NULL THEN
                    inside := '';
                    held := ' ';
                END IF;
            END IF;
        END LOOP;
    END LOOP;
    -- The last statement has not ended.
    IF began < stop THEN
        statements := NULL;
    END IF;
END $body$;

-- Whether a backslash is an escape in the caller's plain strings.
CREATE OR REPLACE FUNCTION millrace.has_backslashes() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN current_setting('millrace.caller_strings', true) IS NOT DISTINCT FROM 'off';
END $$;

-- Whether PostgreSQL may have read the script's backslashes otherwise than has_backslashes() says. It
-- lexes a whole script before it runs any of it, so a script that changes standard_conforming_strings
-- hides the value that counted.
CREATE OR REPLACE FUNCTION millrace.are_strings_in_doubt(script bytea) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF position('\x5c'::bytea IN script) = 0
       OR convert_from(script, getdatabaseencoding())
          !~* 'standard_conforming_strings|(^|[;/\n])\s*reset\s+all\M' THEN
        RETURN false;
    END IF;
    RETURN (millrace.read_statements(script, 0, NULL, NULL)).statements IS NULL;
END $$;

-- Describes the batch that was last read from the client's present query string, or returns NULL. A
-- setting points to its row, because an index scan would make SERIALIZABLE migrations fail each other.
-- The row's name shows whether it is about this string.
CREATE OR REPLACE FUNCTION millrace.last_batch() RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    prefix  text := millrace.query_string_key() || ' batch ';
    pointer text := current_setting('millrace.batch_row', true);
BEGIN
    IF starts_with(pointer, prefix) THEN
        RETURN (SELECT CASE WHEN starts_with(name, prefix) THEN value END FROM millrace.ddl_state
                WHERE ctid = substr(pointer, length(prefix) + 1)::tid);
    END IF;
    RETURN NULL;
END $$;

-- Reads the batch of the client's query string that has the counted statement with this ordinal. It
-- goes on from `last_batch` if it can. `statements` is NULL if the statement cannot be told. If none
-- of the string's can, `batch` says so, which saves reading the string again for each.
CREATE OR REPLACE FUNCTION millrace.read_batch(ordinal bigint, last_batch jsonb,
                                               OUT statements text[], OUT batch jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    script      bytea := convert_to(current_query(), getdatabaseencoding());
    backslashes boolean := coalesce((last_batch -> 'backslashes')::boolean, millrace.has_backslashes());
    first       bigint := 1;
    start       integer := 0;
    stop        integer;
BEGIN
    IF last_batch ? 'is_unreadable' THEN
        RETURN;
    ELSIF ordinal >= (last_batch -> 'next')::bigint THEN
        first := last_batch -> 'next';
        start := last_batch -> 'stop';
    ELSIF ordinal >= (last_batch -> 'first')::bigint THEN
        first := last_batch -> 'first';
        start := last_batch -> 'start';
    -- The count is a sequence's current value, which DISCARD SEQUENCES may already have reset.
    ELSIF strpos(lower(current_query() COLLATE "C"), 'discard') > 0
          AND (millrace.read_statements(script, 0, NULL, backslashes)).statements IS NULL
          OR millrace.are_strings_in_doubt(script) THEN
        batch := '{"is_unreadable": true}';
        RETURN;
    END IF;
    LOOP
        SELECT r.* INTO statements, stop FROM millrace.read_statements(script, start, 64, backslashes) r;
        IF coalesce(statements, '{}') = '{}' THEN
            statements := NULL;
            RETURN;
        END IF;
        EXIT WHEN ordinal < first + cardinality(statements);
        first := first + cardinality(statements);
        start := stop;
    END LOOP;
    batch := jsonb_build_object('first', first, 'next', first + cardinality(statements),
                                'start', start, 'stop', stop, 'backslashes', backslashes);
END $$;

-- Keeps a batch for later events. The statements last only for the transaction, since a pooler may
-- then hand the session on. A random value follows them, so that the digest gives nothing away.
CREATE OR REPLACE FUNCTION millrace.save_batch(statements text[], batch jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    saved    text := statements || gen_random_uuid()::text;
    prefix   text := millrace.query_string_key() || ' batch ';
    row_ctid tid;
BEGIN
    INSERT INTO millrace.ddl_state (name, value)
    VALUES (prefix || gen_random_uuid(),
            batch || jsonb_build_object('digest', sha256(convert_to(saved, getdatabaseencoding()))))
    RETURNING ctid INTO row_ctid;
    PERFORM set_config('millrace.batch', saved, true), set_config('millrace.batch_row', prefix || row_ctid, false);
END $$;

-- The counted statement with this ordinal in the client's query string, or NULL if it cannot be told.
-- `batch` is from last_batch().
CREATE OR REPLACE FUNCTION millrace.client_statement(event text, tag text, ordinal bigint, batch jsonb)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    saved      text := current_setting('millrace.batch', true);
    statements text[];
    statement  text;
BEGIN
    IF ordinal >= (batch -> 'first')::bigint AND ordinal < (batch -> 'next')::bigint
       AND sha256(convert_to(saved, getdatabaseencoding())) = (batch ->> 'digest')::bytea THEN
        statements := saved;
    ELSIF ordinal IS NOT NULL THEN
        SELECT r.* INTO statements, batch FROM millrace.read_batch(ordinal, batch) r;
        -- DROP INDEX CONCURRENTLY must be the first write of its transaction.
        PERFORM millrace.save_batch(statements, batch)
        WHERE batch IS NOT NULL AND (event, tag) <> ('ddl_command_start', 'DROP INDEX');
    END IF;
    IF event = 'ddl_command_end' AND ordinal + 1 = (batch -> 'next')::bigint THEN
        PERFORM set_config('millrace.batch', '', true);
    END IF;
    statement := statements[ordinal - (batch -> 'first')::bigint + 1];
    -- The target would read it under the setting that an earlier statement has changed.
    IF (batch -> 'backslashes')::boolean <> millrace.has_backslashes() AND strpos(statement, '\') > 0 THEN
        RETURN NULL;
    END IF;
    RETURN statement;
END $$;

-- The statement that `event` is about, in a script that a function executes, or NULL if it cannot be
-- told. `script_key` identifies the script and its callers. An error rolls the whole script back, so
-- the place in it can be transactional. No setting gets the text, which the function's caller could
-- read there.
CREATE OR REPLACE FUNCTION millrace.nested_statement(event text, script bytea, script_key text)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    place      jsonb;
    start      integer;
    stop       integer;
    statements text[];
    row_ctid   tid := nullif(current_setting('millrace.place_row', true), '');
BEGIN
    -- The index leads through all the row's former versions, so a setting points to the present one.
    SELECT value INTO place FROM (SELECT * FROM millrace.ddl_state WHERE ctid = row_ctid OFFSET 0) s
    WHERE name = script_key AND xid = pg_current_xact_id();
    IF NOT FOUND THEN
        INSERT INTO millrace.ddl_state AS s (name) VALUES (script_key)
        ON CONFLICT (name, xid) DO UPDATE SET value = s.value RETURNING value, ctid INTO place, row_ctid;
        PERFORM set_config('millrace.place_row', row_ctid::text, true);
    END IF;
    IF place ? 'is_unreadable' THEN
        RETURN NULL;
    ELSIF event <> 'ddl_command_start' THEN
        RETURN CASE WHEN place IS NOT NULL THEN (millrace.read_statements(
            script, (place -> 'start')::integer, 1, (place -> 'backslashes')::boolean)).statements[1] END;
    END IF;
    IF (place -> 'backslashes')::boolean IS DISTINCT FROM millrace.has_backslashes()
       AND millrace.are_strings_in_doubt(script) THEN
        place := '{"is_unreadable": true}';
    ELSE
        -- After its last statement, the script can only have been run again.
        FOREACH start IN ARRAY ARRAY[coalesce((place -> 'stop')::integer, 0), 0] LOOP
            SELECT r.* INTO statements, stop
            FROM millrace.read_statements(script, start, 1, millrace.has_backslashes()) r;
            EXIT WHEN statements IS DISTINCT FROM '{}';
        END LOOP;
        place := jsonb_build_object('start', start, 'stop', stop, 'backslashes', millrace.has_backslashes());
    END IF;
    UPDATE millrace.ddl_state SET value = place WHERE ctid = row_ctid RETURNING ctid INTO row_ctid;
    PERFORM set_config('millrace.place_row', row_ctid::text, true);
    RETURN statements[1];
END $$;

REVOKE ALL ON FUNCTION
    millrace.is_counted,
    millrace.statement_kind,
    millrace.may_be_script,
    millrace.text_between,
    millrace.script_slice,
    millrace.read_statements,
    millrace.has_backslashes,
    millrace.are_strings_in_doubt,
    millrace.last_batch,
    millrace.read_batch,
    millrace.save_batch,
    millrace.client_statement,
    millrace.nested_statement
FROM PUBLIC;
