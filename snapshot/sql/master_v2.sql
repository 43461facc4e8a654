-- Version 2: a log's rights follow its master's. Logs have many owners and are in use, so this step
-- leaves them alone: log_update_all() brings each in line, in short transactions of its own.

DROP FUNCTION IF EXISTS millrace.log_oversize_sql(millrace.snapshot_log);
