-- The effects of triggers, rules and cascades are in the stream already.
SET session_replication_role = replica;
-- A plan that was cached while a table was small must still do when it is large.
SET enable_seqscan = off;
SET max_parallel_workers_per_gather = 0;
-- Times come with their offset, and the target's CHECKs and triggers expect its own zone.
RESET TimeZone;
