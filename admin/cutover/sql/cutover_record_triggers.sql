-- Records for apply $1 the triggers that this transaction has made fire in a replica session.
INSERT INTO millrace.carried_object
SELECT $1, 'trigger ' || oid, '' FROM pg_trigger WHERE xmin = pg_current_xact_id()::xid AND tgenabled IN ('A', 'R')
ON CONFLICT DO NOTHING
