-- Whether apply $1 has a record that holds for each table, $2 on the source and $3 on the target, whose stamp is now $4.
SELECT v.apply IS NOT NULL AS holds, to_char(min(verified_at) OVER (), 'YYYY-MM-DD"T"HH24:MI:SS"Z"') AS oldest
FROM unnest($2::text[], $3::text[], $4::text[]) WITH ORDINALITY t(source_table, target_table, stamp, n)
LEFT JOIN millrace.verification v ON (v.apply, v.source_table, v.target_table, v.stamp) = ($1, t.source_table, t.target_table, t.stamp)
    AND verified_at BETWEEN now() - interval '24 hours' AND now()
ORDER BY n
