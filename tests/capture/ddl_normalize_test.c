#include "capture/ddl/ddl_normalize.h"

#include "common/buffer.h"

#include <criterion/criterion.h>

static Arena arena;

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(ddl_normalize, .fini = tear_down);

static Lcr *ddl(const char *sql)
{
    Lcr lcr = {
        .op = LCR_DDL, .schema = "s", .table = "t", .as.ddl = {.sql = sql, .current_schema = "s"}};
    return arena_copy(&arena, &lcr, sizeof lcr);
}

/* Removed words may leave their spaces behind. */
static const char *words_of(const Lcr *lcr)
{
    char *text = arena_string(&arena, lcr->as.ddl.sql);
    char *end = text;
    for (const char *at = text; *at; at++)
        if (*at != ' ' || at[1] != ' ')
            *end++ = *at;
    *end = '\0';
    return text;
}

Test(ddl_normalize, concurrently_is_removed)
{
    Lcr *lcr = ddl("CREATE INDEX CONCURRENTLY i ON t (a)");
    ddl_prepare(lcr, false, &arena);
    cr_assert_str_eq(words_of(lcr), "CREATE INDEX i ON t (a)");
}

Test(ddl_normalize, a_rename_is_about_the_name_before_it)
{
    Lcr *lcr = ddl("ALTER TABLE draft RENAME TO t");
    ddl_prepare(lcr, true, &arena);
    cr_assert_str_eq(lcr->table, "draft");
}

Test(ddl_normalize, a_grant_is_split_by_table)
{
    DdlStatements parts = ddl_split_grant(ddl("GRANT SELECT (x, y) ON a,z.b, c TO r, s"), &arena);
    cr_assert_eq(parts.count, 3);
    cr_assert_str_eq(words_of(&parts.items[0]), "GRANT SELECT (x, y) ON a TO r, s");
    cr_assert_str_eq(words_of(&parts.items[1]), "GRANT SELECT (x, y) ON z.b TO r, s");
    cr_assert_str_eq(parts.items[1].schema, "z");
    cr_assert_str_eq(parts.items[2].schema, "s");
    cr_assert_eq(ddl_split_grant(&parts.items[2], &arena).count, 1);
}

Test(ddl_normalize, splitting_a_grant_takes_memory_in_proportion_to_its_tables)
{
    enum { TABLES = 2000 };
    Buffer sql = {0};
    buffer_add_string(&sql, "GRANT SELECT ON t");
    for (int i = 1; i < TABLES; i++)
        buffer_format(&sql, ", t%d", i);
    buffer_add_string(&sql, " TO r");
    cr_assert_eq(ddl_split_grant(ddl(buffer_string(&sql)), &arena).count, TABLES);
    cr_assert_lt(arena.size, TABLES * 4096);
    buffer_free(&sql);
}

Test(ddl_normalize, a_grant_loses_the_relations_that_are_not_replicated)
{
    SkippedRelation view = {.name = {.schema = "s", .table = "v"}, .is_visible = true};
    Lcr *lcr = ddl("GRANT SELECT ON v, t TO r");
    cr_assert(ddl_leave_out(lcr, &view, 1, &arena));
    cr_assert_str_eq(words_of(lcr), "GRANT SELECT ON t TO r");
    cr_assert(view.is_named);
    cr_assert_not(ddl_leave_out(ddl("GRANT SELECT ON v TO r"), &view, 1, &arena));
}

Test(ddl_normalize, bounds_that_read_the_clock_are_replaced_or_refused)
{
    const char *sql = "CREATE TABLE t PARTITION OF p FOR VALUES IN ('today')";
    Lcr *pinned = ddl(sql);
    ddl_pin_bounds(pinned, (Partition){.table = "t", .bounds = "FOR VALUES IN ('2020-01-02')"},
                   &arena);
    cr_assert_str_eq(words_of(pinned),
                     "CREATE TABLE t PARTITION OF p FOR VALUES IN ('2020-01-02')");
    Lcr *refused = ddl(sql);
    ddl_pin_bounds(refused, (Partition){0}, &arena);
    cr_assert_not_null(refused->as.ddl.problem);
}

Test(ddl_normalize, a_type_modifier_is_no_value)
{
    cr_assert_not(ddl_has_values(ddl("ALTER TABLE t ADD c numeric(10, 2)"), &arena));
    cr_assert(ddl_has_values(ddl("ALTER TABLE t ADD c numeric(10, 2) DEFAULT 1"), &arena));
}

Test(ddl_normalize, a_constraint_is_no_column)
{
    cr_assert_not(ddl_adds_column(ddl("ALTER TABLE t ADD PRIMARY KEY (a)"), &arena));
    cr_assert(ddl_adds_column(ddl("ALTER TABLE t ADD CHECK (a > 0), ADD b int"), &arena));
}
