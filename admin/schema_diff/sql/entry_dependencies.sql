-- What each user object depends on. With `is_part` it comes and goes with the other, and so stands for it.
SELECT classid, objid, objsubid, refclassid, refobjid, refobjsubid, deptype IN ('i', 'e') AS is_part
FROM pg_depend d
WHERE objid >= 16384 AND refobjid >= 16384 AND deptype IN ('n', 'a', 'i', 'e')
  -- An entry needs the schema that the rules give it, and a sequence does not need the column that owns it.
  AND refclassid <> 'pg_namespace'::regclass
  AND NOT (classid = refclassid AND deptype = 'a' AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = objid))
