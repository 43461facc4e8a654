#!/usr/bin/env bash
source "$(dirname "$0")/../common.sh"
export MASK_KEY=only-for-this-example

database eu_shop <<'END'
CREATE TABLE customer (id int PRIMARY KEY, country text, email text, phone text, card_number text);
INSERT INTO customer VALUES (1, 'DE', 'one@example.com', '555-0101', '4111111111111111'),
                            (2, 'US', 'two@example.com', '555-0102', '4222222222222'),
                            (3, 'FR', 'three@example.com', '555-0103', '4012888888881881');
END
database eu_replica -c "CREATE TABLE customer (id int PRIMARY KEY, country text, email text, phone text)"

millrace rules check
millrace rules explain customer
start millrace.yml
catch_up millrace.yml

echo "Customer 2 moves into the EU, and customer 3 out of it."
sql eu_shop -c "UPDATE customer SET country = CASE id WHEN 2 THEN 'NL' ELSE 'CA' END WHERE id > 1"
catch_up millrace.yml
millrace tail
sql eu_replica -c "SELECT id, country, left(email, 12) AS email, phone FROM customer ORDER BY id"
