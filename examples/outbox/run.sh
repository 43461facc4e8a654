#!/usr/bin/env bash
source "$(dirname "$0")/../common.sh"

table="CREATE TABLE orders (id int PRIMARY KEY)"
database store -c "$table"
database store_mail -c "$table" -f - <<'END'
CREATE TABLE mail (subject text);
CREATE FUNCTION queue_mail(lcr jsonb) RETURNS void LANGUAGE sql AS $$
    INSERT INTO mail VALUES ('Thank you for order ' || ((lcr ->> 'content')::jsonb ->> 'id'))
$$;
END
start millrace.yml
catch_up millrace.yml

echo "Order 1 commits, and order 2 is rolled back."
sql store -o /dev/null <<'END'
BEGIN;
INSERT INTO orders VALUES (1);
SELECT pg_logical_emit_message(true, 'order.placed', '{"id": 1}');
COMMIT;
BEGIN;
INSERT INTO orders VALUES (2);
SELECT pg_logical_emit_message(true, 'order.placed', '{"id": 2}');
ROLLBACK;
END
catch_up millrace.yml
millrace tail --topic order-events
sql store_mail -c "TABLE mail"
