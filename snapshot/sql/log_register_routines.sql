-- Who may change the register of snapshot logs.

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
