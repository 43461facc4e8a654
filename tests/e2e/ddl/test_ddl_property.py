"""Random migrations among random writes and kills, and a migration tool of somebody else's."""

import os
import random
import sys

import psycopg2
import pytest

from servers import run

TYPES = ["int", "bigint", "text", "numeric(12, 2)"]
DEFAULTS = [
    "",
    "DEFAULT 7",
    "DEFAULT (random() * 99)::int",
    "DEFAULT extract(microseconds FROM now())::int",
]
TABLES = """SELECT c.relname,
                   ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
            FROM pg_class c WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace ORDER BY 1"""


def random_statement(dice, tables):
    """Many are wrong for the tables as they are, and the source refuses those."""
    fresh, extra = f"t{dice.randrange(6)}", f"c{dice.randrange(6)}"
    create = f"CREATE TABLE {fresh} (id int {dice.choice(['PRIMARY KEY', ''])}, c0 int)"
    if not tables:
        return create
    table, columns = dice.choice(tables)
    other, column, n = dice.choice(tables)[0], dice.choice(columns or ["id"]), dice.randrange(40)
    if dice.random() < 0.55:
        return dice.choice([
            f"INSERT INTO {table} (id) SELECT generate_series({n * 9}, {n * 9 + dice.randrange(9)})",
            f"UPDATE {table} SET {column} = {n} WHERE {dice.choice([f'{column} IS NULL', f'id % 3 = {n % 3}'])}",
            f"DELETE FROM {table} WHERE id % 7 = {n % 7}",
        ])  # fmt: skip
    kind = dice.choice(TYPES)
    return dice.choice([
        create, create,
        f"CREATE TABLE {fresh} AS SELECT *, (random() * 99)::int AS {extra} FROM {table}",
        f"DROP TABLE {table} CASCADE",
        f"TRUNCATE {table} CASCADE",
        f"ALTER TABLE {table} RENAME TO {fresh}",
        *[f"ALTER TABLE {table} ADD {extra} {kind} {dice.choice(DEFAULTS)}"] * 3,
        f"ALTER TABLE {table} DROP {extra}",
        f"ALTER TABLE {table} RENAME c{dice.randrange(6)} TO {extra}",
        f"ALTER TABLE {table} ALTER {extra} TYPE {kind} USING {extra}::numeric + {dice.choice(['1', '(random() * 9)::int'])}",
        f"ALTER TABLE {table} ALTER {column} {dice.choice(['SET', 'DROP'])} NOT NULL",
        f"ALTER TABLE {table} ADD CONSTRAINT key_{n} PRIMARY KEY (id)",
        f"ALTER TABLE {table} DROP CONSTRAINT {table}_pkey CASCADE",
        f"ALTER TABLE {table} ADD CONSTRAINT refers_{n} FOREIGN KEY (id) REFERENCES {other}",
        f"CREATE {dice.choice(['UNIQUE', ''])} INDEX index_{n % 6} ON {table} ({column})",
        f"DROP INDEX index_{n % 6}",
    ])  # fmt: skip


def random_statement_on_rights(dice, tables, roles):
    """Owners, grants, and the objects that depend on tables."""
    table, columns = dice.choice(tables)
    column, n = dice.choice(columns or ["id"]), dice.randrange(4)
    role, other = dice.choice(roles), dice.choice(roles)
    grantee = dice.choice([*roles, "PUBLIC"])
    right = dice.choice(["SELECT", "INSERT, UPDATE", "ALL", f"UPDATE ({column})"])
    relation = dice.choice([table, table, f"v{n}", f"m{n}"])
    extension = dice.choice(["citext", "hstore", "pg_trgm"])
    scope = dice.choice(["", "IN SCHEMA public", f"FOR ROLE {other}"])
    return dice.choice([
        *[f"GRANT {right} ON {relation} TO {grantee}"] * 2,
        f"GRANT {right} ON {relation} TO {role} WITH GRANT OPTION",
        f"REVOKE {right} ON {relation} FROM {grantee} CASCADE",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}",
        f"ALTER DEFAULT PRIVILEGES {scope} GRANT SELECT ON TABLES TO {grantee}",
        f"ALTER DEFAULT PRIVILEGES {scope} REVOKE ALL ON TABLES FROM {grantee}",
        *[f"ALTER TABLE {relation} OWNER TO {dice.choice([role, 'CURRENT_USER'])}"] * 2,
        dice.choice([f"ALTER SCHEMA space{n} OWNER TO {other}", f"DROP OWNED BY {role} CASCADE"]),
        f"CREATE OR REPLACE VIEW v{n} AS SELECT {column} FROM {relation}",
        f"CREATE MATERIALIZED VIEW m{n} AS SELECT {column} FROM {relation}",
        dice.choice([f"DROP VIEW v{n} CASCADE", f"DROP MATERIALIZED VIEW m{n} CASCADE"]),
        f"CREATE FUNCTION f{n}() RETURNS int LANGUAGE sql AS 'SELECT {n}'",
        f"REVOKE EXECUTE ON FUNCTION f{n} FROM PUBLIC",
        f"CREATE SEQUENCE s{n} OWNED BY {table}.{column}",
        f"CREATE SCHEMA space{n} AUTHORIZATION {role}",
        f"CREATE POLICY p{n} ON {table} TO {grantee} USING ({column} IS NULL)",
        f"CREATE EXTENSION {extension}",
        f"ALTER TABLE {table} ADD x{n} {dice.choice(['citext', 'hstore'])}",
        f"DROP EXTENSION {extension} CASCADE",
    ])  # fmt: skip


def random_transaction(dice, connection, roles):
    cursor = connection.cursor()
    for _ in range(dice.randrange(1, 7)):
        cursor.execute(TABLES)
        tables = cursor.fetchall()
        if tables and dice.random() < 0.3:
            sql = random_statement_on_rights(dice, tables, roles)
        else:
            sql = random_statement(dice, tables)
        cursor.execute(
            f"SET LOCAL ROLE {dice.choice(['NONE', 'NONE', 'NONE', *roles])}; SAVEPOINT s"
        )
        try:
            cursor.execute(
                dice.choice([sql, sql, f"SELECT 1; {sql}", f"DO $$ BEGIN {sql}; END $$"])
            )
        except psycopg2.Error:
            cursor.execute("ROLLBACK TO s")
    (connection.rollback if dice.random() < 0.1 else connection.commit)()


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(0, marks=pytest.mark.threaded),
        1,
        *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 30)),
    ],
)
@pytest.mark.quick(seed=0)
def test_random_ddl_writes_and_kills_end_the_same_on_both_sides(pipe, seed):
    dice = random.Random(seed)
    pipe.config["apply"]["txn_lcr_spill_threshold"] = dice.choice([5, 10000])
    roles = pipe.roles("one", "two")
    pipe.schema("GRANT CREATE ON SCHEMA public TO PUBLIC")
    running = dict(zip(("capture", "apply"), pipe.start_both(), strict=True))
    with pipe.source.connect(autocommit=False) as connection:
        for round_ in range(150):
            random_transaction(dice, connection, roles)
            if dice.random() < 0.08:
                victim = dice.choice(sorted(running))
                running[victim].kill()
                running[victim] = pipe.start(victim)
            if round_ % 50 == 49:
                connection.cursor().execute("CREATE TABLE IF NOT EXISTS t0 (id int)")
                connection.commit()
                pipe.assert_same()
    assert len(pipe.topic.records("ddl")) > 30


DJANGO = """
SECRET_KEY = "test"
SITE_ID = 1
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
INSTALLED_APPS = ["django.contrib." + app for app in "admin auth contenttypes sessions sites flatpages redirects".split()]
DATABASES = {{"default": {{"ENGINE": "django.db.backends.postgresql", "HOST": "127.0.0.1",
                         "PORT": {}, "USER": "postgres", "NAME": "{}"}}}}
"""


def test_the_target_follows_djangos_migrations_and_can_take_over(pipe):
    def manage(database, *words):
        (pipe.folder / "site_settings.py").write_text(
            DJANGO.format(database.server.port, database.name)
        )
        environment = {
            **os.environ,
            "PYTHONPATH": pipe.folder,
            "DJANGO_SETTINGS_MODULE": "site_settings",
        }
        return run([sys.executable, "-B", "-m", "django", *words, "--skip-checks"], env=environment)

    pipe.start_both()
    add_user = ["createsuperuser", "--noinput", "--email=a@example.com", "--username"]
    manage(pipe.source, "migrate")
    manage(pipe.source, *add_user, "first")
    pipe.assert_same()
    manage(pipe.source, "migrate", "auth", "0003")
    manage(pipe.source, "migrate", "sites", "zero")
    manage(pipe.source, "migrate")
    pipe.assert_same()
    assert "No migrations to apply" in manage(pipe.target, "migrate")
    manage(pipe.target, *add_user, "second")
    assert pipe.target.rows("SELECT id FROM auth_user ORDER BY id") == [(1,), (2,)]
