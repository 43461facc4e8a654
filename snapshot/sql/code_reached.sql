-- Whether reading or writing relation $1 may run code of an ordinary role. It follows what the relation depends
-- on, what is part of it, and the foreign keys that refer to it. A function's body has no dependencies, so
-- `has_function` says that the answer may be incomplete.
WITH RECURSIVE reached(class, object) AS (
    SELECT 'pg_class'::regclass::oid, $1::regclass::oid
    UNION
    SELECT next.* FROM reached r, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend WHERE (classid, objid) = (r.class, r.object) AND deptype <> 'e'
        UNION ALL
        SELECT classid, objid FROM pg_depend
        WHERE (refclassid, refobjid) = (r.class, r.object)
          AND (deptype IN ('a', 'i') OR classid IN ('pg_constraint'::regclass, 'pg_cast'::regclass))
        UNION ALL
        SELECT 'pg_class'::regclass, inhrelid FROM pg_inherits
        WHERE r.class = 'pg_class'::regclass AND inhparent = r.object) next(class, object)
    WHERE next.object >= 16384 AND next.class <> 'pg_namespace'::regclass
), owned(owner_, is_function) AS (
    SELECT relowner, false FROM reached JOIN pg_class c ON (c.tableoid, c.oid) = (class, object)
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
    UNION
    SELECT typowner, false FROM reached JOIN pg_type t ON (t.tableoid, t.oid) = (class, object) WHERE typtype = 'd'
    UNION
    SELECT proowner, true FROM reached JOIN pg_proc p ON (p.tableoid, p.oid) = (class, object)
    JOIN pg_language l ON l.oid = prolang WHERE lanname NOT IN ('c', 'internal') AND proname !~ '^tlog\$_'
)
SELECT bool_or(pg_get_userbyid(owner_) <> session_user
               AND NOT EXISTS (SELECT FROM pg_roles WHERE rolsuper AND pg_has_role(owner_, oid, 'MEMBER'))) AS is_ordinary,
       bool_or(is_function) AS has_function
FROM owned
