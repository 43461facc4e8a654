-- On the source: the first rows, and one transaction of each kind.
INSERT INTO account SELECT g, 100 FROM generate_series(1, 20000) g;
INSERT INTO token SELECT g, CASE WHEN g % 2 = 0 THEN g END FROM generate_series(1, 200) g;
INSERT INTO bulk VALUES (1, 1, '');

CREATE FUNCTION pick(n int) RETURNS int LANGUAGE sql AS 'SELECT 1 + floor(random() * n)::int';

CREATE FUNCTION transfer() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    hot    int := pick(50);
    cold   int := 50 + pick(19950);
    amount int := pick(199) - 100;
BEGIN
    UPDATE account SET balance = balance - amount WHERE id = hot;
    UPDATE account SET balance = balance + amount WHERE id = cold;
END $$;

CREATE FUNCTION pass_token() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    giver token;
    taker token;
BEGIN
    SELECT * INTO giver FROM token WHERE code IS NOT NULL ORDER BY random() LIMIT 1 FOR UPDATE SKIP LOCKED;
    SELECT * INTO taker FROM token WHERE code IS NULL ORDER BY random() LIMIT 1 FOR UPDATE SKIP LOCKED;
    UPDATE token SET code = NULL WHERE id = giver.id;
    UPDATE token SET code = giver.code WHERE id = taker.id;
END $$;

CREATE FUNCTION tend_family() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    family int := pick(300);
BEGIN
    IF pick(6) = 1 THEN
        DELETE FROM parent WHERE id = family;
    ELSE
        INSERT INTO parent VALUES (family, 2) ON CONFLICT (id) DO UPDATE SET children = parent.children + 2;
        INSERT INTO child (parent) VALUES (family), (family);
    END IF;
END $$;

CREATE FUNCTION append() RETURNS void LANGUAGE sql AS '';

-- Past apply's spill threshold, so that it goes in parts.
CREATE FUNCTION replace_bulk() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    size int := 11000 + pick(10000);
BEGIN
    LOCK bulk IN EXCLUSIVE MODE;
    DELETE FROM bulk;
    INSERT INTO bulk SELECT g, size, md5(g::text) FROM generate_series(1, size) g;
END $$;

CREATE FUNCTION note(me int, other int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO journal SELECT me, coalesce(max(n), 0) + 1, $2, (SELECT max(n) FROM journal WHERE writer = $2)
    FROM journal WHERE writer = me
$$;
