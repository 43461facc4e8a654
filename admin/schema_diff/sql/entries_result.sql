-- The end of each query for catalog entries; see entries_scope.sql. It adds each object's owner and comment, and
-- how its privileges differ from `base_acl`, which is what a new object has.
)
SELECT classid::oid, objid, objsubid, entry, owner AS owner_oid, owner::regrole AS owner,
       (SELECT quote_literal(description) FROM pg_description d
        WHERE (d.classoid, d.objoid, d.objsubid) = (o.classid, o.objid, o.objsubid)) AS comment,
       CASE WHEN acl IS NOT NULL THEN (
           WITH listed AS (
               SELECT side, a.grantee, a.grantor, a.privilege_type, with_option
               FROM (VALUES ('held', acl), ('base', base_acl)) s(side, items),
                    aclexplode(CASE WHEN cardinality(items) > 0 THEN items END) a,
                    unnest(CASE WHEN a.is_grantable THEN '{f,t}' ELSE '{f}' END::boolean[]) with_option
               -- GRANT ALL includes MAINTAIN from 17 on.
               WHERE a.privilege_type <> 'MAINTAIN' OR (SELECT version FROM context) >= 170000
           ), differing AS (
               SELECT grantee, privilege_type, with_option, bool_or(side = 'held') AS is_held,
                      array_agg(CASE WHEN grantor = owner OR owner IS NULL THEN '' ELSE grantor::regrole::text END) AS grantors
               FROM listed GROUP BY 1, 2, 3 HAVING count(DISTINCT side) = 1
           )
           SELECT json_agg(json_build_object(
                      'grantee', CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                      'grantee_oid', grantee::bigint, 'privilege', privilege_type, 'with_option', with_option,
                      'is_held', is_held, 'grantors', grantors)
                  ORDER BY grantee::regrole::text, privilege_type, with_option)
           FROM differing WHERE NOT (is_held AND grantee IS NOT DISTINCT FROM owner)) END AS privileges
FROM object o
