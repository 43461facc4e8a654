-- Whether this database is in a two-way pair or a ring: some apply here has learnt that this database's own
-- changes reach its source. Apply's routines_two_way.sql has the design.
CREATE OR REPLACE FUNCTION millrace.is_two_way()
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM millrace.origin o, millrace.identity_claim i
                   WHERE o.server = -1 AND i.id = ANY (string_to_array(o.origin, ' ')));
END $$;
