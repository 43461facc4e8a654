-- On both databases. Nothing here may need the target's triggers, so it has none.
CREATE TABLE account (id int PRIMARY KEY, balance bigint NOT NULL);
CREATE TABLE token (id int PRIMARY KEY, code int UNIQUE);
CREATE TABLE parent (id int PRIMARY KEY, children int NOT NULL);
CREATE TABLE child (id bigserial PRIMARY KEY, parent int NOT NULL REFERENCES parent ON DELETE CASCADE);
CREATE INDEX ON child (parent);
-- Keyless. Each transaction adds its writer's next number, and the last that it saw of another's.
CREATE TABLE journal (writer int, n int, other int, other_n int);
CREATE INDEX ON journal (writer, n);
CREATE TABLE bulk (id int PRIMARY KEY, total int NOT NULL, filler text);
