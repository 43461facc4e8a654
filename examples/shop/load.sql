-- For pgbench: places an order, and then pays for it or, one time in ten, cancels it.
\set customer random(1, 20000)
\set product random(1, 500)
\set quantity random(1, 5)
BEGIN;
UPDATE product SET stock = stock - :quantity WHERE id = :product;
INSERT INTO orders (customer_id, total)
SELECT :customer, price * :quantity FROM product WHERE id = :product RETURNING id AS order_id \gset
INSERT INTO order_line VALUES (:order_id, :product, :quantity);
COMMIT;
\if :order_id % 10 = 0
DELETE FROM orders WHERE id = :order_id;
\else
UPDATE orders SET paid = true WHERE id = :order_id;
\endif
