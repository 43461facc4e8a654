-- After large_object_pieces.sql: a digest of each object's contents, and the statements that give it its owner,
-- privileges and comment. Both are NULL for an object that does not exist.
SELECT u.oid, size || ' ' || encode(sha256(coalesce(hashes, '')), 'hex') AS digest,
       'ALTER LARGE OBJECT ' || u.oid || ' OWNER TO ' || lomowner::regrole || ';' || concat(
           (SELECT string_agg(statement, '' ORDER BY statement COLLATE "C")
            FROM aclexplode(CASE WHEN cardinality(lomacl) > 0 THEN lomacl END),
                 format('GRANT %s ON LARGE OBJECT %s TO %s%s;', privilege_type, u.oid,
                        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) statement
            WHERE grantee <> lomowner AND grantee::regrole::text !~ '^"?millrace'),
           (SELECT format('COMMENT ON LARGE OBJECT %s IS %L;', u.oid, description) FROM pg_description
            WHERE (classoid, objoid) = ('pg_largeobject'::regclass, u.oid))) AS setup
FROM given CROSS JOIN unnest(oids) WITH ORDINALITY u(oid, n)
LEFT JOIN sized USING (oid)
LEFT JOIN (SELECT oid, string_agg(hash, '' ORDER BY start) AS hashes
           FROM (SELECT oid, start, sha256(data) AS hash FROM piece OFFSET 0) hashed GROUP BY oid) h USING (oid)
ORDER BY n
