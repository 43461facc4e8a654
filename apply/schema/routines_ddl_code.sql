-- Finds out whether a superuser's statement would evaluate code that an ordinary role wrote.
--
-- ALTER TABLE validates the table's CHECKs and computes new values as whoever runs it, and PostgreSQL folds the
-- constants of index expressions and partition keys whenever it loads them. Such a statement therefore runs as
-- the table's owner, which changes nothing about its result: indexes, constraints and sequences belong to that
-- role anyway.
--
-- This goes by the statement's words, and errs on the safe side. It starts from the table and from the
-- functions, operators and types that the statement names, and follows the expressions in the catalog. It does
-- not look into the body of a superuser's function.
--
-- Rejected: trying the statement as the owner first, and as the superuser if that is refused. The code could
-- raise the refusal itself.

-- Whether a statement of this form evaluates any expression. `words` is its text in lower case.
CREATE OR REPLACE FUNCTION millrace.may_evaluate(words text, is_ordinary_table boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN words ~ '^create (\w+ )?table\M' THEN words ~ '\m(partition|exclude|like|always as ?\()'
        -- PostgreSQL itself builds an index as the table's owner.
        WHEN words ~ '^create (unique )?index\M' THEN NOT is_ordinary_table
        WHEN words ~ '^alter (table|domain)\M' THEN words ~ ';.|, ?(add|alter|validate|set)\M' OR words !~
            '^alter \w+ (if exists )?(only )?\S+ (owner to|set schema|rename|enable|disable|drop|replica identity'
            '|(no )?force|(alter (column )?\S+ )?(set default|drop))\M'
        WHEN words ~ '^do\M' THEN words ~ '\m(alter|create) (\w+ )?(table|domain|index)\M'
        -- An edit in the error queue may have put DML before the statement.
        ELSE words ~ '^(update|insert|delete|with)\M' END
$$;

-- The expressions that belong to a table or a type, and their owner.
CREATE OR REPLACE FUNCTION millrace.expressions_of(class regclass, object oid)
RETURNS TABLE (tree text, owner_ oid) LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT e.tree, c.relowner FROM pg_class c, LATERAL (
        SELECT conbin::text FROM pg_constraint WHERE conrelid = c.oid
        UNION ALL SELECT concat(indexprs, indpred) FROM pg_index WHERE indrelid = c.oid
        UNION ALL SELECT partexprs::text FROM pg_partitioned_table WHERE partrelid = c.oid
        UNION ALL SELECT adbin::text FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
                  WHERE adrelid = c.oid AND attgenerated <> ''
        UNION ALL SELECT concat(':funcid ', tgfoid, ' ', tgqual) FROM pg_trigger
                  WHERE tgrelid = c.oid AND tgenabled IN ('A', 'R')) e(tree)
    WHERE class = 'pg_class'::regclass AND c.oid = object
    UNION ALL
    SELECT e.tree, t.typowner FROM pg_type t, LATERAL (
        SELECT conbin::text FROM pg_constraint WHERE contypid = t.oid
        UNION ALL SELECT t.typdefaultbin::text
        UNION ALL SELECT ':funcid ' || castfunc FROM pg_cast WHERE t.oid IN (castsource, casttarget)
        UNION ALL SELECT ':funcid ' || rngsubdiff::oid FROM pg_range WHERE rngtypid = t.oid
        -- The types that it is made of, written as an expression refers to one.
        UNION ALL SELECT ':resulttype ' || part FROM (
            SELECT unnest(ARRAY[t.typbasetype, t.typelem])
            UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
            UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) p(part)) e(tree)
    WHERE class = 'pg_type'::regclass AND t.oid = object
$$;

-- The ordinary role that must run the statement in a superuser's place, or NULL if there is no need.
CREATE OR REPLACE FUNCTION millrace.ordinary_code_owner(statement text, subject regclass) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    -- Without comments, and with one word for each literal and quoted name.
    words       text := btrim(regexp_replace(lower(regexp_replace(
        regexp_replace(statement, '("[^"]*"|''[^'']*'')|--[^\n]*|/\*(?:[^*]|\*(?!/))*\*/', ' \1 ', 'g'),
        ' ?(?:"[^"]*"|''[^'']*'') ?', ' n ', 'g')), '\s+', ' ', 'g'), ' ;');
    table_owner constant oid := relowner FROM pg_class WHERE oid = subject AND millrace.is_ordinary(relowner);
    names       name[];
    calls       name[];
    tables      oid[] := '{}';
    parents     oid[] := '{}';
BEGIN
    -- The statements of a DO block are in its literal.
    IF words ~ '^do\M' THEN
        words := 'do ' || regexp_replace(lower(statement), '\s+', ' ', 'g');
    END IF;
    IF NOT millrace.may_evaluate(regexp_replace(words, ' ?\. ?', '.', 'g'), table_owner IS NOT NULL) THEN
        RETURN NULL;
    END IF;
    SELECT array_agg(name), array_agg(name) FILTER (WHERE m[3] IS NOT NULL) INTO names, calls
    FROM regexp_matches(statement, '(?:"((?:[^"]|"")+)"|([\w$]+))(\s*[(/-])?', 'g') m,
         LATERAL (SELECT coalesce(replace(m[1], '""', '"'), lower(m[2]))::name) n(name);
    IF words ~ '\m(type|validate|inherit|null|expression|primary|unique|exclude|index|references|default|generated'
               '|\w*serial\d?|(un)?logged|method|check|partition|update|insert|delete)\M' THEN
        tables := ARRAY(SELECT subject::oid);
    END IF;
    IF words ~ '\m(partition|inherit|like|references)\M' THEN
        tables := tables || ARRAY(SELECT oid FROM pg_class WHERE relname = ANY (names) AND relkind IN ('r', 'p'));
    END IF;
    -- A statement that adds or detaches a partition opens no other but the default one, unless it checks a foreign key
    -- from the partitioned table to itself.
    IF words !~ ';.|\m(references|like)\M' THEN
        parents := ARRAY(
            SELECT t FROM unnest(tables) t
            WHERE CASE WHEN words ~ '^create (\w+ )?table (if not exists )?\S+( ?\. ?\S+)? partition of\M' THEN true
                       WHEN words ~ '^alter table (if exists )?(only )?\S+( ?\. ?\S+)? (at|de)tach partition\M'
                           THEN t = subject END
              AND NOT EXISTS (SELECT FROM pg_constraint
                              WHERE conrelid = t AND pg_partition_root(confrelid) = pg_partition_root(t) OFFSET 0));
        tables := tables || ARRAY(SELECT partdefid FROM pg_partitioned_table
                                  WHERE partrelid = ANY (parents) AND partdefid <> 0);
    END IF;

    RETURN (
        WITH RECURSIVE family(relid) AS (
            SELECT unnest(tables)
            UNION SELECT inhrelid FROM family,
                       LATERAL (SELECT * FROM pg_inherits WHERE inhparent = relid AND relid <> ALL (parents) OFFSET 0) i
        ), reached(class, object, used_by) AS (
            SELECT 'pg_class'::regclass, relid, NULL::oid FROM family
            UNION SELECT 'pg_type', atttypid, NULL FROM family,
                       LATERAL (SELECT * FROM pg_attribute WHERE attrelid = relid OFFSET 0) a
                  WHERE attnum > 0 AND atttypid >= 16384 AND words ~ '\m(type|update|insert)\M'
            UNION SELECT 'pg_type', oid, NULL FROM (SELECT * FROM pg_type WHERE typname = ANY (names) OFFSET 0) t
                  WHERE oid >= 16384
                    AND (typrelid = 0 OR typrelid IS DISTINCT FROM subject AND typrelid NOT IN (TABLE family))
            UNION SELECT 'pg_proc', oid, NULL FROM (SELECT oid FROM pg_proc WHERE proname = ANY (calls) OFFSET 0) p
                  WHERE oid >= 16384
            UNION SELECT 'pg_proc', oprcode, NULL FROM pg_operator WHERE oid >= 16384 AND strpos(statement, oprname) > 0
            UNION
            SELECT CASE WHEN m[1] LIKE '%funcid' THEN 'pg_proc' ELSE 'pg_type' END::regclass, m[2]::oid, e.owner_
            FROM reached r, millrace.expressions_of(r.class, r.object) e,
                 regexp_matches(e.tree, ':(\w*funcid|resulttype|consttype) (\d+)', 'g') m
            WHERE m[1] LIKE '%funcid' OR m[2]::oid >= 16384)
        SELECT coalesce(table_owner, coder)
        FROM reached r, LATERAL (SELECT * FROM pg_proc WHERE r.class = 'pg_proc'::regclass AND oid = r.object OFFSET 0) p,
             LATERAL (SELECT CASE
                 WHEN millrace.is_ordinary(p.proowner) THEN
                     CASE WHEN millrace.is_ordinary(r.used_by) THEN r.used_by ELSE p.proowner END
                 -- An ordinary role's expression can also do harm with a built-in function, such as query_to_xml().
                 WHEN p.provolatile = 'i' THEN NULL
                 WHEN p.oid < 16384 AND (p.provolatile = 's' AND p.proname !~ '_to_xml'
                                         OR p.proname IN ('random', 'gen_random_uuid', 'clock_timestamp')) THEN NULL
                 WHEN millrace.is_ordinary(r.used_by) THEN r.used_by END) c(coder)
        WHERE coder IS NOT NULL
        ORDER BY r.used_by IS NULL
        LIMIT 1);
END $$;
