-- After check_powerful_roles.sql: whether a statement can come upon an ordinary role's function or domain CHECK. $1 to
-- $3 are what code_use.h calls evaluated, scanned and retypes. It follows all that reading a literal of a type, or
-- planning a function, an operator or a table, can involve.
named AS (
    SELECT to_regnamespace(quote_ident(part[1])) AS schema_, part[2]::name AS name
    FROM unnest($1::text[]) u, parse_ident(u) part
),
reached AS (
    WITH RECURSIVE scanned(oid) AS (
        SELECT to_regclass(name)::oid FROM unnest($2::text[]) name
        UNION
        SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = scanned.oid)) FROM scanned
    ), checked(oid) AS (
        SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint
        WHERE $3::boolean AND contype = 'f' AND (conrelid IN (TABLE scanned) OR confrelid IN (TABLE scanned))
    ), object(class_, oid) AS (
        SELECT 'pg_class'::regclass::oid, oid FROM (TABLE scanned UNION SELECT coalesce(relid, oid) FROM checked
                                                    LEFT JOIN pg_partition_tree(oid) ON true) tables
        UNION
        SELECT found.* FROM named, LATERAL (
            SELECT tableoid, oid FROM pg_class WHERE (relnamespace, relname) = (schema_, name)
            UNION ALL SELECT tableoid, oid FROM pg_type WHERE (typnamespace, typname) = (schema_, name)
            UNION ALL SELECT tableoid, oid FROM pg_proc WHERE (pronamespace, proname) = (schema_, name)
            UNION ALL SELECT tableoid, oid FROM pg_operator WHERE name IS NULL AND oprnamespace = schema_ OFFSET 0) found
        UNION
        SELECT next.* FROM object o, LATERAL (
            -- Between relations: an index's table, and a table's parents.
            SELECT refclassid, refobjid FROM pg_depend
            WHERE (classid, objid) = (o.class_, o.oid)
              AND (refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
                   OR classid = 'pg_class'::regclass AND refclassid = classid)
            UNION ALL
            SELECT * FROM (
                SELECT tableoid, oid FROM pg_constraint WHERE contypid = o.oid
                UNION ALL SELECT 'pg_class'::regclass::oid, typrelid FROM pg_type WHERE oid = o.oid AND typrelid <> 0
                UNION ALL SELECT 'pg_proc'::regclass::oid, castfunc FROM pg_cast WHERE o.oid IN (castsource, casttarget)
                OFFSET 0
            ) of_type WHERE o.class_ = 'pg_type'::regclass
            UNION ALL
            -- A body that is a string has no dependencies in the catalog, so this goes by the names in it.
            SELECT found.* FROM pg_proc body,
                LATERAL (SELECT lower(part[1])::name FROM regexp_matches(prosrc, '[\w$]+', 'g') part
                         UNION SELECT part[1]::name FROM regexp_matches(prosrc, '"([^"]+)"', 'g') part) word(name),
                LATERAL (SELECT tableoid, oid FROM pg_proc WHERE proname = name
                         UNION ALL SELECT tableoid, oid FROM pg_type WHERE typname = name OFFSET 0) found
            WHERE o.class_ = 'pg_proc'::regclass AND body.oid = o.oid AND body.oid >= 16384 AND found.oid >= 16384
            UNION ALL
            SELECT * FROM (
                SELECT 'pg_class'::regclass::oid, indexrelid FROM pg_index WHERE indrelid = o.oid
                UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = o.oid AND contype = 'c'
                UNION ALL SELECT tableoid, oid FROM pg_statistic_ext WHERE stxrelid = o.oid
                UNION ALL SELECT d.tableoid, d.oid FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
                          WHERE adrelid = o.oid AND attgenerated <> ''
                -- A new partition is checked against the default partition, and against the foreign keys.
                UNION ALL SELECT 'pg_class'::regclass::oid, unnest(partdefid || ARRAY(
                              SELECT confrelid FROM pg_constraint WHERE conrelid = o.oid AND contype = 'f'))
                          FROM pg_partitioned_table WHERE partrelid = o.oid
                OFFSET 0
            ) of_table WHERE o.class_ = 'pg_class'::regclass
            OFFSET 0) next
    )
    TABLE object
)
SELECT EXISTS (
    SELECT FROM reached r, LATERAL (
        SELECT proowner FROM pg_proc
        WHERE r.class_ = 'pg_proc'::regclass AND oid = r.oid AND prorettype <> 'trigger'::regtype
        UNION ALL
        SELECT typowner FROM pg_type t
        WHERE r.class_ = 'pg_type'::regclass AND oid = r.oid AND EXISTS (SELECT FROM pg_constraint WHERE contypid = t.oid)
        OFFSET 0) code(owner_)
    WHERE owner_ NOT IN (TABLE powerful)) AS reaches_code
