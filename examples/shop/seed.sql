INSERT INTO customer (email, name)
SELECT format('customer%s@example.com', n), format('Customer %s', n) FROM generate_series(1, 20000) n;

INSERT INTO product (name, price, stock)
SELECT format('Product %s', n), 0.99 + n % 50, 1000000 FROM generate_series(1, 500) n;
