-- A small shop. Both databases get these tables; only the source gets rows.
CREATE TABLE customer (
    id    integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    email text NOT NULL UNIQUE,
    name  text NOT NULL
);
CREATE TABLE product (
    id    integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name  text NOT NULL,
    price numeric(8, 2) NOT NULL,
    stock integer NOT NULL
);
CREATE TABLE orders (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customer,
    total       numeric(10, 2) NOT NULL,
    paid        boolean NOT NULL DEFAULT false
);
CREATE TABLE order_line (
    order_id   bigint REFERENCES orders ON DELETE CASCADE,
    product_id integer REFERENCES product,
    quantity   integer NOT NULL CHECK (quantity > 0),
    PRIMARY KEY (order_id, product_id)
);
