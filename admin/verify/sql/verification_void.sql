-- Changes a value that is part of the stamp of each of apply $1's tables. It is in the row without a table.
INSERT INTO millrace.verification VALUES ($1, '', '', pg_current_xact_id()::text, now())
ON CONFLICT (apply, source_table, target_table) DO UPDATE SET stamp = excluded.stamp, verified_at = excluded.verified_at
