#include "admin/copy_schema/dump_script.h"

#include <criterion/criterion.h>

static Arena arena;

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(dump_script, .fini = tear_down);

/* The statements that are run for a dump, each followed by a semicolon. */
static const char *statements(const char *dump)
{
    Catalog source = {.arena = &arena};
    entry_add(&source.top,
              &(CatalogEntry){.kind = "extension", .label = "\"uuid-ossp\"", .value = "'1.0'"},
              &arena);
    DumpScript script = dump_script_read(dump, &source, &arena);
    const char *text = "";
    for (size_t i = 0; i < script.count; i++)
        text = arena_format(&arena, "%s%s;", text, script.items[i].sql);
    return text;
}

Test(dump_script, an_extension_gets_the_sources_version)
{
    cr_expect_str_eq(
        statements("CREATE EXTENSION IF NOT EXISTS \"uuid-ossp\" WITH SCHEMA public;"),
        "CREATE EXTENSION IF NOT EXISTS \"uuid-ossp\" WITH SCHEMA public VERSION '1.0';");
}

Test(dump_script, nothing_fires_in_a_replica_session)
{
    cr_expect_str_eq(statements("ALTER TABLE public.enable ENABLE ALWAYS TRIGGER always;"
                                "ALTER TABLE public.t ENABLE REPLICA RULE r;"
                                "COMMENT ON TABLE public.t IS 'ENABLE ALWAYS';"),
                     "ALTER TABLE public.enable ENABLE TRIGGER always;"
                     "ALTER TABLE public.t DISABLE RULE r;"
                     "COMMENT ON TABLE public.t IS 'ENABLE ALWAYS';");
}

Test(dump_script, grants_to_millraces_roles_stay_behind)
{
    cr_expect_str_eq(statements("GRANT SELECT ON TABLE public.t TO millrace_capture;"
                                "GRANT SELECT ON TABLE public.millrace_notes TO app;"),
                     "GRANT SELECT ON TABLE public.millrace_notes TO app;");
}

Test(dump_script, only_a_table_that_would_lack_its_key_is_fatal)
{
    const char *key = "ALTER TABLE ONLY public.t ADD CONSTRAINT t_pkey PRIMARY KEY (id)";
    cr_expect_eq(dump_script_classify(key, "42P07", true), DUMP_FAILURE_FATAL);
    cr_expect_eq(dump_script_classify(key, "42P01", true), DUMP_FAILURE_SKIPPED);
    cr_expect_eq(dump_script_classify("CREATE VIEW v AS SELECT", "42P07", true),
                 DUMP_FAILURE_HARMLESS);
}

Test(dump_script, a_privileged_routines_grants_follow_its_creation)
{
    cr_expect_str_eq(
        statements(
            "CREATE FUNCTION s.f(a integer) RETURNS void LANGUAGE sql SECURITY DEFINER AS '';"
            "ALTER FUNCTION s.f(a integer) OWNER TO admin;"
            "CREATE FUNCTION s.f() RETURNS void LANGUAGE sql AS '';"
            "ALTER FUNCTION s.f() OWNER TO admin;"
            "CREATE PROCEDURE s.p() LANGUAGE plperlu AS '';"
            "ALTER PROCEDURE s.p() OWNER TO admin;"
            "CREATE TABLE s.t ();"
            "REVOKE ALL ON FUNCTION s.f() FROM PUBLIC;"
            "REVOKE ALL ON FUNCTION s.f(a integer) FROM PUBLIC;"
            "GRANT ALL ON FUNCTION s.f(a integer) TO app WITH GRANT OPTION;"
            "SET SESSION AUTHORIZATION app;"
            "GRANT ALL ON FUNCTION s.f(a integer) TO web;"
            "RESET SESSION AUTHORIZATION;"
            "REVOKE ALL ON PROCEDURE s.p() FROM PUBLIC;"),
        "CREATE FUNCTION s.f(a integer) RETURNS void LANGUAGE sql SECURITY DEFINER AS '';"
        "ALTER FUNCTION s.f(a integer) OWNER TO admin;"
        "REVOKE ALL ON FUNCTION s.f(a integer) FROM PUBLIC;"
        "GRANT ALL ON FUNCTION s.f(a integer) TO app WITH GRANT OPTION;"
        "CREATE FUNCTION s.f() RETURNS void LANGUAGE sql AS '';"
        "ALTER FUNCTION s.f() OWNER TO admin;"
        "CREATE PROCEDURE s.p() LANGUAGE plperlu AS '';"
        "ALTER PROCEDURE s.p() OWNER TO admin;"
        "REVOKE ALL ON PROCEDURE s.p() FROM PUBLIC;"
        "CREATE TABLE s.t ();"
        "REVOKE ALL ON FUNCTION s.f() FROM PUBLIC;"
        "SET SESSION AUTHORIZATION app;"
        "GRANT ALL ON FUNCTION s.f(a integer) TO web;"
        "RESET SESSION AUTHORIZATION;");
}

Test(dump_script, a_new_object_has_the_owner_that_follows_it)
{
    DumpScript script =
        dump_script_read("CREATE TABLE s.t (); ALTER TABLE s.t ALTER a SET DEFAULT ' OWNER TO x';"
                         "ALTER TABLE s.t OWNER TO \"App 1\";",
                         &(Catalog){.arena = &arena}, &arena);
    cr_expect_str_eq(script.items[0].new_owner, "App 1");
    cr_expect_null(script.items[1].new_owner);
    cr_expect_not(script.items[1].sets_owner);
}
