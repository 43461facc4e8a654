-- Records that apply $1's cutover has left the objects $2 with the digests $3.
INSERT INTO millrace.carried_object AS c SELECT $1, * FROM unnest($2::text[], $3::text[])
ON CONFLICT (apply, object) DO UPDATE SET digest = excluded.digest WHERE c.digest <> excluded.digest
