-- Gives a session the database's own search path, time zone and the like, but none of its limits.
RESET ALL;
SET client_encoding = 'UTF8';
SET statement_timeout = 0;
SET lock_timeout = 0;
SET default_transaction_read_only = off;
SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings WHERE name OPERATOR(pg_catalog.=) 'transaction_timeout';
-- A capture of this database must not replicate the change of owner, nor a user's event trigger log the refresh.
SET millrace.internal = on;
SELECT pg_catalog.set_config('session_replication_role', 'replica', false) WHERE pg_catalog.current_setting('is_superuser')::boolean;
