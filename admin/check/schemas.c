/* Checks the target's schema against the source's: what no statement could fix once the rows are
 * there, what would fire twice, and what copy-schema will need. */
#include "admin/check/checker.h"
#include "admin/schema_diff/schema_diff.h"
#include "admin/sql.h"
#include "common/text.h"

bool checker_may_create_event_triggers(Pg *pg)
{
    /* A managed service gives that right without rolsuper. It is checked before the function. */
    Error err;
    return pg_run(pg, "CREATE EVENT TRIGGER probe ON sql_drop EXECUTE FUNCTION pg_catalog.\"?\"()",
                  NULL, &err) ||
           !text_same(err.sqlstate, "42501");
}

static json_t *describe_missing(const SchemaDifference *difference)
{
    const CatalogEntry *entry = difference->expected;
    const CatalogEntry *owner = entry_child(entry, "owner");
    return json_pack("{ss ss ss ss? ss? ss? ss?}", "title", difference->title, "kind", entry->kind,
                     "label", entry->label, "schema", entry->new_name.schema, "owner",
                     owner && owner->is_expected ? owner->value : NULL, "version",
                     entry_is(entry, "extension") ? entry->value : NULL, "create", entry->create);
}

static bool is_missing_object(const SchemaDifference *difference)
{
    return difference->state == SCHEMA_MISSING &&
           difference->expected == entry_root(difference->expected);
}

/* Only their owner can change the database and schema public, which exist already. */
static bool check_built_in(Checker *checker, const SchemaDiff *diff, const char *kind,
                           const char *may_alter_sql, Error *err)
{
    Arena *arena = checker->session->arena;
    bool may_alter;
    if (!pg_query_bool(&checker->session->target, may_alter_sql, NULL, &may_alter, err))
        return false;
    for (const SchemaDifference *item = diff->findings.differences.first; item && !may_alter;
         item = item->next) {
        const CatalogEntry *root = item->expected ? entry_root(item->expected) : NULL;
        if (root && root->match && entry_is(root, kind) && item->sql && !item->is_manual &&
            (!root->name.schema || text_same(root->name.schema, "public")) &&
            !item->expected->is_default_privilege)
            checker_add(checker, CHECK_ERROR,
                        arena_format(arena, "copy-schema may not set the %s", item->title), NULL,
                        item->sql);
    }
    return true;
}

static bool check_copy_rights(Checker *checker, const SchemaDiff *diff, Error *err)
{
    Pg *target = &checker->session->target;
    json_t *missing = json_array();
    for (const SchemaDifference *item = diff->findings.differences.first; item; item = item->next) {
        if (is_missing_object(item) && entry_is(item->expected, "role"))
            checker_add(checker, CHECK_ERROR, difference_message(item, checker->session->arena),
                        item->hint, item->sql);
    }
    /* In the script's order, since one extension may need another. */
    Map listed = {0};
    for (const FixStatement *statement = diff->findings.script; statement;
         statement = statement->next) {
        const SchemaDifference *item = statement->difference;
        if (is_missing_object(item) && !map_put(&listed, (uintptr_t)item)->number++)
            json_array_append_new(missing, describe_missing(item));
    }
    map_free(&listed);
    const char *objects = checker_parameter(checker, missing);
    bool is_administrator = checker_may_create_event_triggers(target);
    return checker_add_rows(checker, target, sql_check_copy_rights,
                            PG_ARGS(objects, is_administrator ? "t" : "f"), err) &&
           check_built_in(checker, diff, "database",
                          "SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = "
                          "current_database()",
                          err) &&
           check_built_in(checker, diff, "schema",
                          "SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = "
                          "'public'",
                          err);
}

static void check_differences(Checker *checker, const SchemaDiff *diff, bool is_empty)
{
    Arena *arena = checker->session->arena;
    const SchemaDifference *first = NULL;
    size_t count = 0;
    for (const SchemaDifference *item = diff->findings.differences.first; item; item = item->next) {
        const CatalogEntry *expected = item->expected;
        if (expected && entry_is(expected->parent, "database") && !item->sql) {
            checker_add(checker, CHECK_ADVICE,
                        arena_format(arena,
                                     "the %s is %s here, and %s on the source, so cutover "
                                     "will refuse it",
                                     expected->kind, item->actual->value, expected->value),
                        item->hint, NULL);
        } else if (expected && expected->interim_value && item->actual &&
                   text_same(expected->value, item->actual->value)) {
            /* Apply does not fire a plain event trigger. Millrace's other DDL does. */
            checker_add(checker, text_same(expected->value, "ENABLE") ? CHECK_ADVICE : CHECK_ERROR,
                        arena_format(arena, "the %s is %s on both sides, so it would fire twice",
                                     item->title, expected->value),
                        "cutover gives it that state again.", item->sql);
        } else {
            first = first ? first : item;
            count++;
        }
    }
    if (count && !is_empty)
        checker_add(checker, CHECK_ADVICE,
                    arena_format(arena, "the schemas have %zu difference%s, such as: %s", count,
                                 text_plural((int64_t)count), difference_message(first, arena)),
                    "\"millrace verify --schema\" lists them. cutover will refuse them.", NULL);
}

bool check_schemas(Checker *checker, bool is_empty, Error *err)
{
    SchemaDiff diff = {0};
    /* A probe may need the restricted login, and check creates nothing. */
    bool ok = schema_diff_run(
        checker->session, &(SchemaDiffRequest){.wants_interim_states = true, .skips_probes = true},
        &diff, err);
    if (ok)
        check_differences(checker, &diff, is_empty);
    if (ok && is_empty)
        ok = check_copy_rights(checker, &diff, err);
    schema_diff_free(&diff);
    if (ok || err->kind != ERROR_DATA)
        return ok;
    checker_add(checker, CHECK_ADVICE, err->message, NULL, NULL);
    return true;
}
