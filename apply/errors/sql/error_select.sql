SELECT id, schema_name, table_name
FROM millrace.error
WHERE ($1::bigint[] IS NULL OR id = ANY ($1))
  AND ($2::text IS NULL OR apply = $2)
  AND ($3::text IS NULL OR state = $3)
  AND ($4::text IS NULL OR starts_with(sqlstate, upper($4)))
  AND ($5::text IS NULL OR apply <> $5)
ORDER BY id
