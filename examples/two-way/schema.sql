CREATE TABLE profile (id int PRIMARY KEY, score int NOT NULL, stamp text COLLATE "C" NOT NULL DEFAULT '');
INSERT INTO profile SELECT g, 0 FROM generate_series(1, 20) g;

-- The site's name breaks ties. Apply does not fire this trigger, so a stamp travels unchanged.
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.stamp := to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US ') || current_database();
    RETURN NEW;
END $$;
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON profile FOR EACH ROW EXECUTE FUNCTION stamp();
