-- Switches to apply user $1 unless it is 'none', and sets synchronous_commit to $2. Apply uses "off": progress
-- commits with the data, so a crash loses both, and the topic still has the transactions. A retry from the
-- error queue reports success to the user, so its commit must be durable. $3 says whether the process has an
-- index builder.
SELECT pg_catalog.set_config('millrace.apply_user', $1, false),
       CASE WHEN $1 <> 'none' THEN pg_catalog.set_config('role', $1, false) END,
       pg_catalog.set_config('synchronous_commit', $2, false),
       pg_catalog.set_config('millrace.builds_indexes', $3, false)
