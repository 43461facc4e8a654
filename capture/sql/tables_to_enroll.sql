SELECT relid, label, identified
FROM millrace.wanted_table
WHERE capture = $1 AND NOT (enrolled AND identified)
ORDER BY relid
