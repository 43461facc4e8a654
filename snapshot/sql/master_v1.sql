-- The register of snapshot logs, version 1. It must also run over a schema-only dump of itself,
-- which has every object and no version row.

CREATE TABLE IF NOT EXISTS millrace.snapshot_log (
    master regclass PRIMARY KEY,
    log regclass NOT NULL,
    label text NOT NULL,          -- The master's name, for when it is gone.
    routine name NOT NULL UNIQUE CHECK (routine LIKE 'tlog$\_%'),
    is_wanted boolean NOT NULL,   -- A person has asked for it, and not only a capture.
    has_values boolean NOT NULL,
    epoch uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(), -- Within one, no change is missing.
    is_renewed boolean NOT NULL DEFAULT false,
    -- As millrace.log_facts() found them when the epoch began.
    definition text,
    files text,
    attributes text
);

-- Who uses each log. A row of the log stays until it is visible in every reader's `seen`.
CREATE TABLE IF NOT EXISTS millrace.snapshot_reader (
    master regclass REFERENCES millrace.snapshot_log ON DELETE CASCADE,
    id text,
    kind text NOT NULL CHECK (kind IN ('snapshot', 'capture')),
    name text NOT NULL,
    site text NOT NULL,
    seen pg_snapshot NOT NULL DEFAULT pg_catalog.pg_current_snapshot(),
    pending pg_snapshot, -- Of a refresh that its site may have committed.
    refreshed_at timestamptz NOT NULL DEFAULT pg_catalog.now(),
    PRIMARY KEY (master, id)
);

-- Trigger functions that could not reach their log, which is thus outdated. It has no key, as that
-- would make writers wait for each other.
CREATE TABLE IF NOT EXISTS millrace.snapshot_gap (routine name NOT NULL);

-- Orders the rows of all the logs that carry values.
CREATE SEQUENCE IF NOT EXISTS millrace.snapshot_sequence;

CREATE OR REPLACE FUNCTION millrace.is_mine(relation regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND NOT pg_has_role(relowner, 'USAGE'))
$$;

-- Masters have many owners, so all may write here, each about what is theirs. Row security would
-- break pg_dump for ordinary roles.
CREATE OR REPLACE FUNCTION millrace.guard_register() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    allowed boolean;
BEGIN
    IF TG_TABLE_NAME = 'snapshot_gap' THEN
        IF EXISTS (SELECT FROM pg_proc WHERE proname IN (OLD.routine, NEW.routine) HAVING NOT bool_or(pg_has_role(proowner, 'USAGE'))) THEN
            RAISE insufficient_privilege USING MESSAGE = format('must be owner of function %I', coalesce(OLD.routine, NEW.routine));
        END IF;
    ELSIF TG_TABLE_NAME = 'snapshot_log' THEN
        allowed := bool_and(millrace.is_mine(r)) FROM unnest(ARRAY[OLD.master, OLD.log, NEW.master, NEW.log]) r;
    ELSE
        allowed := bool_and(millrace.is_mine(log) OR has_table_privilege(log, 'DELETE'))
                   FROM millrace.snapshot_log WHERE master IN (OLD.master, NEW.master);
    END IF;
    IF NOT allowed THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', coalesce(OLD.master, NEW.master));
    END IF;
    RETURN CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
END $$;

CREATE OR REPLACE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON millrace.snapshot_log
    FOR EACH ROW EXECUTE FUNCTION millrace.guard_register();
CREATE OR REPLACE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON millrace.snapshot_reader
    FOR EACH ROW EXECUTE FUNCTION millrace.guard_register();
CREATE OR REPLACE TRIGGER guard BEFORE INSERT OR DELETE ON millrace.snapshot_gap
    FOR EACH ROW EXECUTE FUNCTION millrace.guard_register();

GRANT USAGE ON SCHEMA millrace TO PUBLIC;
GRANT SELECT ON millrace.schema_version TO PUBLIC;
GRANT SELECT, INSERT, UPDATE, DELETE ON millrace.snapshot_log, millrace.snapshot_reader TO PUBLIC;
GRANT SELECT, INSERT, DELETE ON millrace.snapshot_gap TO PUBLIC;
GRANT SELECT, USAGE ON millrace.snapshot_sequence TO PUBLIC;
