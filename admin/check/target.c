/* Checks the target against what the rules will send it. */
#include "admin/check/checker.h"
#include "admin/sql.h"
#include "apply/bind/handler_check.h"
#include "common/pg/quote.h"
#include "common/pg/schema.h"
#include "common/text.h"

/* For check_target.sql. `in_key` marks the columns that should have an index, so that apply can
 * find a row: the key that LCRs carry, or else the primary key. */
static json_t *describe_table(const Destination *destination, const TableDef *source)
{
    LcrNames key = destination->key.count ? destination->key : destination->primary_key;
    json_t *columns = json_array();
    for (size_t i = 0; i < destination->columns.count; i++) {
        const char *name = destination->columns.names[i];
        json_array_append_new(columns,
                              json_pack("{ss ss? sb sb}", "name", name, "type",
                                        table_def_type_name(source, destination->origins[i]),
                                        "in_key", lcr_names_include(key, name), "in_primary_key",
                                        lcr_names_include(destination->primary_key, name)));
    }
    json_t *generated = json_array();
    for (size_t i = 0; i < source->generated.count; i++)
        if (!lcr_names_include(destination->columns, source->generated.names[i]))
            json_array_append_new(generated, json_string(source->generated.names[i]));
    return json_pack("{ss ss so so sb sb}", "schema", destination->name.schema, "name",
                     destination->name.table, "columns", columns, "generated", generated,
                     "lcrs_have_key", destination->key.count > 0, "primary_key_is_deferrable",
                     source->primary_key.is_deferrable);
}

static bool has_rows(AdminSession *session, const Destination *destination, const TableDef *table)
{
    Error ignored;
    const char *name =
        quote_table(session->arena, destination->name.schema, destination->name.table);
    const char *estimate = pg_query_text(&session->target, sql_check_rows_by_statistics,
                                         PG_ARGS(name), session->arena, &ignored);
    if (!estimate || *estimate)
        return text_same(estimate, "t") && text_same(destination->owned, "true");
    bool has;
    const char *sql = arena_format(session->arena, "SELECT true FROM %s%s WHERE %s LIMIT 1",
                                   table->partitioned ? "" : "ONLY ", name, destination->owned);
    return pg_query_bool(&session->target, sql, NULL, &has, &ignored) && has;
}

/* Failures are ignored, since a table that cannot be read has a finding of its own. */
static void check_empty(Checker *checker, const Destination *destination)
{
    AdminSession *session = checker->session;
    TableDef table;
    Error ignored;
    if (!table_def_by_name(&session->target, destination->name, session->arena, &table, &ignored) ||
        !table_def_exists(&table))
        return;
    /* The load is merged with the rows that an extension has put there. */
    if (table.is_configuration || !has_rows(session, destination, &table))
        return;
    checker_add(checker, CHECK_ERROR,
                arena_format(session->arena,
                             "table %s already has rows, and the initial load refuses that",
                             destination->label),
                arena_format(session->arena,
                             "If they can go: DELETE FROM %s WHERE %s; if they equal the "
                             "source's, set capture.copy to false.",
                             destination->label, destination->owned),
                NULL);
}

static bool is_first_start(AdminSession *session, bool *is_first, Error *err)
{
    bool has_run;
    Error ignored;
    if (!schema_has(&session->target, "apply_table", &has_run, err))
        return false;
    if (has_run)
        pg_query_bool(&session->target,
                      "SELECT true FROM millrace.apply_table WHERE apply = $1 LIMIT 1",
                      PG_ARGS(session->config->apply.name), &has_run, &ignored);
    *is_first = !has_run;
    return true;
}

static bool check_identity(Checker *checker, Error *err)
{
    static const char sql[] = "SELECT concat(pg_postmaster_start_time(), current_database())";
    AdminSession *session = checker->session;
    if (!session->source.conn)
        return true;
    const char *source = pg_query_text(&session->source, sql, NULL, session->arena, err);
    if (!source)
        return false;
    const char *target = pg_query_text(&session->target, sql, NULL, session->arena, err);
    if (!target)
        return false;
    if (text_same(source, target))
        checker_add(checker, CHECK_ERROR, "the target is the source itself",
                    "Correct \"target\" in the configuration.", NULL);
    bool is_foreign;
    Error ignored; /* A schema that cannot be read has a finding of its own. */
    if (admin_apply_is_foreign(session, &is_foreign, &ignored) && is_foreign)
        checker_add(
            checker, CHECK_ERROR,
            arena_format(session->arena, "apply \"%s\" follows another stream",
                         session->config->apply.name),
            "Set apply.name to a new name, or run millrace.reset_apply() on the target to start "
            "over.",
            NULL);
    return true;
}

/* Besides its servers, apply has one each for its lease, its catalog queries and its reports, and
 * without a broker one for capture to see its progress. One more is for a command. "errors retry"
 * works in place of apply, and needs six in all. */
static uint64_t connections_needed(const Config *config)
{
    int64_t count = config->apply.parallelism + (config->kafka.brokers ? 4 : 5);
    return count < 6 ? 6 : (uint64_t)count;
}

/* Appends to `tables` each target table that apply writes to itself, rather than by a handler. */
static void list_tables(Checker *checker, bool must_be_empty, json_t *tables)
{
    AdminSession *session = checker->session;
    for (size_t i = 0; i < session->mapping_count; i++) {
        const TableMapping *mapping = &session->mappings[i];
        if (!table_def_has_rows(&mapping->table))
            continue;
        for (const Destination *destination = mapping->destinations; destination;
             destination = destination->next) {
            if (destination->is_handled)
                continue;
            json_array_append_new(tables, describe_table(destination, &mapping->table));
            if (must_be_empty)
                check_empty(checker, destination);
        }
    }
}

static bool has_no_tables(const CheckFinding *first, size_t table_count)
{
    size_t missing = 0;
    for (const CheckFinding *finding = first; finding; finding = finding->next)
        missing += finding->is_missing_table;
    return missing && missing == table_count;
}

/* Replaces the findings from `*link` on that each name a missing table by one for them all. Its
 * script has their statements only if nothing else is wrong: an administrator who runs it for the
 * sake of copy-schema's rights must not create the tables first. */
static void merge_missing_tables(Checker *checker, CheckFinding **link, size_t count)
{
    Arena *arena = checker->session->arena;
    Buffer script = {0};
    bool has_other_errors = false;
    while (*link) {
        if ((*link)->is_missing_table) {
            buffer_format(&script, "%s%s", script.length ? "\n" : "", (*link)->sql);
            *link = (*link)->next;
            checker->result->error_count--;
        } else {
            has_other_errors |= (*link)->level == CHECK_ERROR;
            link = &(*link)->next;
        }
    }
    checker->tail = link;
    CheckFinding *finding = checker_add(
        checker, CHECK_ERROR,
        arena_format(arena, "it has none of the %zu table%s yet; run \"millrace copy-schema\"",
                     count, text_plural((int64_t)count)),
        NULL, has_other_errors ? NULL : buffer_string(&script));
    finding->is_script = true;
    buffer_free(&script);
}

bool check_target(Checker *checker, Error *err)
{
    AdminSession *session = checker->session;
    const Config *config = session->config;
    const char *user = config->apply.user;
    bool is_first;
    if (!admin_connect_target(session, err))
        return false;
    if (!check_identity(checker, err))
        return false;
    if (!is_first_start(session, &is_first, err))
        return false;
    json_t *list = json_array();
    list_tables(checker, is_first && config->capture.copy, list);
    size_t table_count = json_array_size(list);
    const char *tables = checker_parameter(checker, list);
    CheckFinding **first = checker->tail;

    Error finding;
    bool may_be_replica = pg_run(
        &session->target, "SET session_replication_role = replica; RESET session_replication_role",
        NULL, &finding);
    bool replicates_ddl = config->capture.ddl && !config_uses_logs(config);
    if (!checker_add_rows(checker, &session->target, sql_check_target,
                          PG_ARGS(tables, user ? user : "", may_be_replica ? "t" : "f",
                                  pg_number(connections_needed(config)).text,
                                  replicates_ddl ? "t" : "f"),
                          err))
        return false;
    if (!handler_check_all(&session->target, &session->rules[STAGE_APPLY], user, &finding))
        checker_add(checker, CHECK_ERROR, finding.message, finding.hint, NULL);
    bool is_empty = has_no_tables(*first, table_count);
    if (session->source.conn && session->mappings && !check_schemas(checker, is_empty, err))
        return false;
    if (is_empty)
        merge_missing_tables(checker, first, table_count);
    return true;
}
