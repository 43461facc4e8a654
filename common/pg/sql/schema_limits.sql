-- The application's DDL reads these tables through the event triggers. It must neither queue behind
-- an upgrade that waits, nor wait for one whose client has frozen.
SET LOCAL lock_timeout = '100ms';
SET LOCAL idle_in_transaction_session_timeout = '5s';
