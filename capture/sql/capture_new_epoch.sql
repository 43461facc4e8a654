-- Registers capture $1 on its first start, and raises its epoch on every start.
INSERT INTO millrace.capture AS c (name, slot, stream, epoch, replica_identity)
VALUES ($1, $2, substr(md5(gen_random_uuid()::text), 1, 12), 1, $3)
ON CONFLICT (name) DO UPDATE SET epoch = c.epoch + 1, replica_identity = $3
RETURNING stream, epoch, EXISTS (SELECT FROM millrace.capture_reset WHERE name = $1) AS starts_over
