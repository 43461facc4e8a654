-- Records for apply $1 each table, $2 on the source and $3 on the target, that has a stamp in $4, and forgets the others.
WITH given AS (
    SELECT * FROM unnest($2::text[], $3::text[], $4::text[]) t(source_table, target_table, stamp)
), forgotten AS (
    DELETE FROM millrace.verification v USING given g
    WHERE (v.apply, v.source_table, v.target_table) = ($1, g.source_table, g.target_table) AND g.stamp IS NULL
)
INSERT INTO millrace.verification SELECT $1, source_table, target_table, stamp, now() FROM given WHERE stamp IS NOT NULL
ON CONFLICT (apply, source_table, target_table) DO UPDATE SET stamp = excluded.stamp, verified_at = excluded.verified_at
