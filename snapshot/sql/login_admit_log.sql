-- Lets the restricted login read and purge the log of master $1, if it has one.
SELECT millrace.grant_to_login(ARRAY[log::oid], '{}', '{SELECT, DELETE}')
FROM millrace.snapshot_log WHERE master::oid = $1::oid
