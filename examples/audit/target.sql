CREATE TABLE history (scn bigint, seq bigint, at timestamptz, op text, old jsonb, new jsonb);

CREATE FUNCTION record_change(lcr jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO history VALUES ((lcr ->> 'scn')::bigint, (lcr ->> 'seq')::bigint, (lcr ->> 'time')::timestamptz,
                                lcr ->> 'op', lcr -> 'old', lcr -> 'new');
    PERFORM millrace.execute_lcr(lcr);  -- Without this, the target keeps only the history.
END $$;
