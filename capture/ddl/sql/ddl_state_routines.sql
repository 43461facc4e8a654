-- Table millrace.ddl_state, which passes state from one event of a statement to the next where a
-- setting could not be trusted. ddl_trigger_routines.sql has the design.

-- Stores a value for the rest of the transaction, and returns the one that it replaces. ON CONFLICT
-- reads without predicate locks, so this cannot make a SERIALIZABLE migration fail.
CREATE OR REPLACE FUNCTION millrace.exchange_state(state_name text, new_value jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    replaced jsonb;
BEGIN
    INSERT INTO millrace.ddl_state AS s (name, value) VALUES (state_name, new_value)
    ON CONFLICT (name, xid) DO UPDATE SET value = excluded.value, previous = s.value RETURNING previous
    INTO replaced;
    RETURN replaced;
END $$;

-- Deletes state that no running statement can still need, and the millrace.type_use rows of dropped
-- types and sequences. Of the dropped tables that used one, it keeps the newest 100.
CREATE OR REPLACE FUNCTION millrace.purge_ddl_state() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM millrace.ddl_state WHERE noted < now() - interval '10 minutes'
                                     AND NOT starts_with(name, 'valid indexes ');
    DELETE FROM millrace.type_use
    WHERE NOT EXISTS (SELECT FROM pg_type WHERE oid = typid)
          AND NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = typid) OR (typid, relid) IN (
        SELECT typid, relid
        FROM (SELECT typid, relid, dense_rank() OVER (PARTITION BY typid ORDER BY relid DESC) AS recency
                                  FROM millrace.type_use
                                  WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid)) gone
        WHERE recency > 100);
$$;

REVOKE ALL ON FUNCTION
    millrace.exchange_state,
    millrace.purge_ddl_state
FROM PUBLIC;
