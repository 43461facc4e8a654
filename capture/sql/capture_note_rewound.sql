-- Marks capture $1 if the topic, which ends in epoch $2 at scn $3, is ahead of the source, whose WAL
-- has forked at $4. The mark lasts, because the source's own epoch and WAL will catch up.
UPDATE millrace.capture SET rewound = true
WHERE name = $1 AND (epoch <= $2 OR least(pg_current_wal_insert_lsn() - '0/0', $4::bigint, next_scn) < $3::bigint)
