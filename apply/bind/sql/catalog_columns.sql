-- The columns of table $1.$2 or of the composite type with relation $3, or one row for type $4, with domains resolved to
-- their base types. OFFSET 0 makes the planner use an index lookup for a join.
WITH RECURSIVE subject(oid) AS MATERIALIZED (
    SELECT coalesce((SELECT oid FROM pg_class WHERE relname = $2::text
                       AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1::text)), $3::oid)
), resolved AS (
    SELECT attnum, atttypid AS type, atttypmod AS typmod
    FROM pg_attribute WHERE attrelid = (TABLE subject) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT 0::int2, $4::oid, -1 WHERE $4::oid <> 0
    UNION ALL
    SELECT r.attnum, t.typbasetype, greatest(r.typmod, t.typtypmod)
    FROM resolved r JOIN LATERAL (SELECT * FROM pg_type WHERE oid = r.type OFFSET 0) t ON t.typtype = 'd'
)
SELECT a.attname, NOT a.attnotnull AS nullable, a.attgenerated <> '' AS generated,
       a.attidentity = 'a' AS identity_always,
       format_type(r.type, -1) AS type, format_type(r.type, r.typmod) AS stored_type,
       coalesce(l.collisdeterministic, true) AND
       (t.typtype = 'e'
        OR r.type = ANY ('{int2,int4,int8,oid,bool,text,varchar,name,bytea,uuid,date,time,timestamp,
                           timestamptz,inet,cidr,macaddr,money,numeric}'::regtype[])
        -- With a fixed length, each value has exactly one text form.
        OR (r.type = 'bpchar'::regtype AND r.typmod >= 0)) AS canonical,
       r.type = 'numeric'::regtype AS is_decimal, r.type = ANY ('{int2,int4,int8}'::regtype[]) AS is_integer,
       r.type AS type_oid,
       'money'::regtype IN (r.type, t.typelem) OR (r.type >= 16384 AND (t.typtype IN ('c', 'r', 'm') OR t.typelem <> 0)) AS may_hold_money,
       f.fit, f.fit_limit, t.typrelid AS fields_of,
       CASE WHEN t.typtype = 'c' THEN '()' WHEN t.typtype = 'r' THEN '[]' WHEN t.typtype = 'm' THEN '<>'
            WHEN r.type >= 16384 AND t.typinput = 'array_in'::regproc THEN '{}' END AS brackets,
       CASE WHEN t.typtype IN ('r', 'm') THEN (SELECT rngsubtype FROM pg_range WHERE r.type IN (rngtypid, rngmultitypid))
            ELSE t.typelem END AS part_type,
       (SELECT format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname)
        FROM pg_index i
        CROSS JOIN LATERAL unnest(i.indkey::int2[], i.indclass::oid[]) k(attnum, opclass)
        CROSS JOIN LATERAL (SELECT * FROM pg_opclass WHERE oid = k.opclass OFFSET 0) c
        JOIN pg_am m ON m.oid = c.opcmethod AND m.amname = 'btree'
        CROSS JOIN LATERAL (SELECT * FROM pg_amop
                            WHERE (amopfamily, amoplefttype, amoprighttype, amopstrategy)
                                = (c.opcfamily, c.opcintype, c.opcintype, 3) OFFSET 0) p
        CROSS JOIN LATERAL (SELECT * FROM pg_operator WHERE oid = p.amopopr OFFSET 0) o
        WHERE i.indrelid = (TABLE subject) AND k.attnum = a.attnum
        ORDER BY i.indisprimary DESC, i.indisunique DESC, c.opcdefault DESC
        LIMIT 1) AS equals,
       EXISTS (SELECT FROM pg_cast
               WHERE castsource = 'text'::regtype AND casttarget = r.type
                 AND (castfunc >= 16384 OR r.type = 'regclass'::regtype)) AS own_cast
FROM resolved r
JOIN LATERAL (SELECT * FROM pg_type WHERE oid = r.type OFFSET 0) t ON t.typtype <> 'd'
LEFT JOIN pg_attribute a ON a.attrelid = (TABLE subject) AND a.attnum = r.attnum
LEFT JOIN LATERAL (SELECT * FROM pg_collation WHERE oid = a.attcollation OFFSET 0) l ON true
LEFT JOIN LATERAL (VALUES
    -- A numeric's typmod has its scale as a signed 11-bit number. An interval's has its precision in the low 16
    -- bits, and above them a bit for each field: months 17, days 19, hours 26, minutes 27, seconds 28.
    ('{numeric,numeric[]}'::regtype[], r.typmod >= 0, 'places', (((r.typmod - 4) & 2047) # 1024) - 1024),
    ('{money,money[]}', true, 'places', 2),
    ('{timetz,timestamp,timestamptz,timetz[],timestamp[],timestamptz[],time[]}', r.typmod >= 0, 'places', r.typmod),
    ('{time}', true, 'time', CASE WHEN r.typmod >= 0 THEN r.typmod ELSE 6 END),
    ('{interval,interval[]}', r.typmod >= 0 AND (r.typmod >> 28) & 1 = 1, 'places', r.typmod & 65535),
    ('{interval,interval[]}', r.typmod >= 0 AND (r.typmod >> 28) & 1 = 0, 'fields',
     greatest((r.typmod >> 17) & 1, ((r.typmod >> 19) & 1) * 2, ((r.typmod >> 26) & 1) * 3, ((r.typmod >> 27) & 1) * 4)),
    ('{float4,float4[]}', true, 'real', 0),
    ('{float8,float8[]}', true, 'double', 0),
    ('{varchar}', r.typmod >= 0, 'characters', r.typmod - 4),
    ('{varchar[]}', r.typmod >= 0, 'elements', r.typmod - 4),
    ('{name}', true, 'bytes', 63),
    ('{"\"char\""}', true, 'bytes', 1),
    ('{date,date[]}', true, 'date', 0)
) f(types, limited, fit, fit_limit) ON r.type = ANY (f.types) AND f.limited
ORDER BY a.attnum
