INSERT INTO millrace.capture_pattern
SELECT $1, number, schema_like, table_like, admits, needs_old
FROM unnest($2::text[], $3::text[], $4::boolean[], $5::boolean[]) WITH ORDINALITY p(schema_like, table_like, admits, needs_old, number)
