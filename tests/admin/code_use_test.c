#include "admin/copy_schema/code_use.h"

#include "common/memory.h"

#include <criterion/criterion.h>

static Arena arena;

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(code_use, .fini = tear_down);

static const char *listed(LcrNames names)
{
    const char *text = "";
    for (size_t i = 0; i < names.count; i++)
        text = arena_format(&arena, "%s%s;", text, names.names[i]);
    return text;
}

static const char *owned(const char *sql)
{
    return listed(code_use_read(sql, &arena).owned);
}

Test(code_use, planned_expressions_and_literals_of_a_users_type_can_run_code)
{
    static const char *const statements[] = {
        "CREATE TABLE s.t (a integer GENERATED ALWAYS AS (s.f(1)) STORED)",
        "CREATE TABLE s.t (a integer) PARTITION BY RANGE (((a + s.f(1))))",
        "CREATE TABLE s.t () INHERITS (s.p)",
        "CREATE VIEW s.v AS SELECT '{1}'::s.d[] AS a",
        "CREATE UNIQUE INDEX i ON s.t USING btree (a)",
        "CREATE AGGREGATE s.a(integer) (SFUNC = s.f, STYPE = s.d, INITCOND = '1')",
        "ALTER TABLE ONLY s.t ADD CONSTRAINT c PRIMARY KEY (a)",
        "ALTER DOMAIN s.d ADD CONSTRAINT c CHECK (s.f(1)) NOT VALID",
        "DROP TABLE s.partition",
        "LOCK TABLE s.t",
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        cr_expect_gt(code_use_read(statements[i], &arena).evaluated.count, 0, "%s", statements[i]);
}

Test(code_use, what_is_only_stored_runs_none)
{
    static const char *const statements[] = {
        "CREATE TABLE s.t (a s.d DEFAULT s.f('x'::text))",
        "CREATE VIEW s.v AS SELECT s.f(1) AS a",
        "CREATE FUNCTION s.f() RETURNS s.d LANGUAGE sql AS $$SELECT '{1}'::s.d[]$$",
        "ALTER TABLE s.t OWNER TO app",
        "ALTER TABLE s.t SET SCHEMA other",
        "ALTER TABLE ONLY s.t ALTER COLUMN a SET DEFAULT s.f()",
        "GRANT SELECT ON TABLE s.t TO app",
        "DROP FUNCTION s.f(integer)",
        "SET default_tablespace = ''",
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        cr_expect_eq(code_use_read(statements[i], &arena).evaluated.count, 0, "%s", statements[i]);
}

Test(code_use, it_lists_what_the_statement_must_own)
{
    cr_expect_str_eq(owned("ALTER TABLE ONLY s.p ATTACH PARTITION o.\"C\" DEFAULT"),
                     "\"s\".\"p\";\"o\".\"C\";");
    cr_expect_str_eq(owned("CREATE TABLE s.t () INHERITS (s.a, s.b)"), "\"s\".\"a\";\"s\".\"b\";");
    cr_expect_str_eq(owned("CREATE STATISTICS o.x ON a, (b + 1) FROM s.t"), "\"s\".\"t\";");
    cr_expect_str_eq(owned("CREATE TABLE s.t PARTITION OF s.p DEFAULT"), "\"s\".\"p\";");
    cr_expect_str_eq(owned("ALTER TABLE s.t INHERIT s.p"), "\"s\".\"t\";\"s\".\"p\";");
    cr_expect_str_eq(owned("DROP POLICY p ON s.t"), "\"s\".\"t\";");
    cr_expect_str_eq(owned("CREATE VIEW s.v AS SELECT a FROM s.t"), "");
}

Test(code_use, it_names_what_the_statement_refers_to)
{
    CodeUse key = code_use_read(
        "ALTER TABLE ONLY s.t ADD CONSTRAINT k FOREIGN KEY (a) REFERENCES o.p(id)", &arena);
    cr_expect_str_eq(key.referenced, "\"o\".\"p\"");
    cr_expect_not(key.recurses);
    CodeUse trigger =
        code_use_read("CREATE TRIGGER execute AFTER INSERT ON s.t EXECUTE FUNCTION o.f()", &arena);
    cr_expect_str_eq(trigger.function, "\"o\".\"f\"");
    cr_expect(trigger.recurses);
    cr_expect_str_eq(code_use_read("CREATE FOREIGN TABLE s.t () SERVER far", &arena).server, "far");
}

Test(code_use, a_policy_evaluates_only_its_literals_and_an_index_all_that_it_names)
{
    CodeUse policy = code_use_read("CREATE POLICY p ON s.t USING (s.f() = 'a'::s.e)", &arena);
    cr_expect_str_eq(listed(policy.evaluated), "\"s\".\"e\";");
    CodeUse index = code_use_read("CREATE INDEX i ON s.t ((s.f() OPERATOR(o.+) s.f()))", &arena);
    cr_expect_str_eq(listed(index.evaluated), "\"s\".\"t\";\"s\".\"f\";\"o\";");
}

Test(code_use, an_index_reaches_the_partitions_and_a_new_type_the_foreign_keys)
{
    cr_expect(code_use_read("CREATE INDEX i ON s.t USING btree (a)", &arena).recurses);
    cr_expect_not(code_use_read("CREATE INDEX i ON ONLY s.t USING btree (a)", &arena).recurses);
    cr_expect(code_use_read("ALTER TABLE s.t ALTER COLUMN a TYPE bigint", &arena).retypes);
    cr_expect_not(code_use_read("ALTER TABLE s.t ADD type bigint", &arena).retypes);
}

Test(code_use, a_column_named_owner_sets_no_owner)
{
    cr_expect(code_use_read("ALTER VIEW s.v OWNER TO postgres", &arena).sets_owner);
    cr_expect(code_use_read("ALTER FUNCTION s.f(s.d) OWNER TO postgres", &arena).sets_owner);
    cr_expect_not(code_use_read("ALTER TABLE s.t RENAME owner TO holder", &arena).sets_owner);
}
