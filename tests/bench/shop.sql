-- A shop with foreign keys, secondary unique indexes, deletes and TOAST.
CREATE FUNCTION noise(seed int) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(md5(seed || '.' || g), '') FROM generate_series(1, 100) g
$$;
CREATE TABLE customer (id int PRIMARY KEY, email text NOT NULL UNIQUE, visits int NOT NULL, profile text);
CREATE TABLE product (id int PRIMARY KEY, sku text NOT NULL UNIQUE, price numeric(10, 2), stock int NOT NULL);
CREATE TABLE purchase (
    id bigint PRIMARY KEY, number text NOT NULL UNIQUE, customer_id int NOT NULL REFERENCES customer,
    status text NOT NULL, placed_at timestamptz, note text);
CREATE INDEX ON purchase (customer_id);
CREATE TABLE line (
    purchase_id bigint REFERENCES purchase ON DELETE CASCADE, position int, product_id int NOT NULL REFERENCES product,
    quantity int, PRIMARY KEY (purchase_id, position));
INSERT INTO customer SELECT g, g || '@example.com', 0, CASE WHEN g % 10 = 0 THEN noise(g) END FROM generate_series(1, 50000) g;
INSERT INTO product SELECT g, 'SKU-' || g, g % 500 + 0.99, 1000000 FROM generate_series(1, 5000) g;

-- Of ten transactions, five place a purchase, two ship one, one cancels one and two change a customer.
CREATE PROCEDURE trade(transactions int, INOUT changed bigint) LANGUAGE plpgsql AS $$
DECLARE
    buyer int;
BEGIN
    SET enable_seqscan = off;  -- Its plans are made while the tables are still empty.
    PERFORM setseed(0.5);
    FOR i IN 100..transactions + 99 LOOP
        buyer := 1 + floor(random() * 50000);
        IF i % 10 < 5 THEN
            INSERT INTO purchase VALUES (i, 'P-' || i, buyer, 'new', now(), CASE WHEN i % 50 = 0 THEN noise(i) END);
            INSERT INTO line SELECT i, g, 1 + (buyer + g * 977) % 5000, g FROM generate_series(1, 3) g;
            UPDATE product SET stock = stock - 1 WHERE id = ANY (ARRAY(SELECT product_id FROM line WHERE purchase_id = i));
            changed := changed + 7;
        ELSIF i % 10 < 7 THEN
            UPDATE purchase SET status = 'shipped' WHERE id = i - 85;
            changed := changed + FOUND::int;
        ELSIF i % 10 = 7 THEN
            DELETE FROM purchase WHERE id = i - 43;
            changed := changed + 4 * FOUND::int;
        ELSE
            UPDATE customer SET visits = visits + 1, email = CASE WHEN i % 100 = 8 THEN i || '@example.org' ELSE email END
            WHERE id = buyer;
            changed := changed + 1;
        END IF;
        COMMIT;
    END LOOP;
END $$;
