#include "admin/copy_schema/dump_restore.h"

#include "admin/copy_schema/ddl_session.h"
#include "admin/copy_schema/mapping_ddl.h"
#include "admin/copy_schema/pg_dump.h"
#include "admin/schema_diff/renaming.h"
#include "common/log.h"
#include "common/pg/quote.h"
#include "common/text.h"

typedef struct {
    const SchemaDiff *diff;
    RestorePlan *plan;
    CopySchemaResult *result;
    Arena *arena;
    LcrTable *excluded; /* From the dump. */
    size_t excluded_count;
} Planner;

static bool target_has_table(const Planner *planner, LcrTable name)
{
    return catalog_find_name(&planner->diff->target, "table", name) != NULL;
}

static LcrNames hashed_text_columns(const CatalogEntry *table, Arena *arena)
{
    LcrNames names = {0};
    for (const CatalogEntry *child = table ? table->children : NULL; child; child = child->next)
        if (child->is_hashed && !child->is_retyped)
            names = lcr_names_with(names, child->name.table, arena);
    return names;
}

static bool plan_table(Planner *planner, const TableMapping *mapping, Error *err)
{
    const Destination *first = mapping->destinations;
    const CatalogEntry *entry =
        catalog_find_name(&planner->diff->source, "table", mapping->table.name);
    /* The entry of a table that is not replicated is selected if one of its partitions is. */
    bool is_needed = first || (entry && entry->is_selected);
    bool is_present =
        is_needed && target_has_table(planner, first ? first->name : mapping->table.name);
    if (!is_needed || is_present) {
        planner->excluded[planner->excluded_count++] = mapping->table.name;
        planner->result->present += is_present;
        return true;
    }
    if (target_has_table(planner, mapping->table.name)) {
        error_set(err, ERROR_DATA,
                  "table %s would be made as %s and renamed, but the target has one of that name",
                  first ? first->label : mapping->label, mapping->label);
        return FAIL_HINT(err, "Create it by hand; \"millrace verify --print-sql\" gives the SQL.");
    }
    mapping_ddl_for_table(mapping, hashed_text_columns(entry, planner->arena),
                          &planner->plan->mapping_ddl, planner->arena);
    planner->result->created++;
    return true;
}

/* Functions, types and the like are copied whatever the rules say. */
static bool target_lacks_something(const SchemaDiff *diff)
{
    for (const CatalogEntry *entry = diff->source.top.children; entry; entry = entry->next)
        if (!entry->match && !entry_is(entry, "role") &&
            (entry->is_expected || !(entry_is(entry, "table") || entry->owner_column)))
            return true;
    return false;
}

/* Lists the schemas that the target lacks, and that the rules move the dump's objects to. */
static LcrNames new_schemas(const SchemaDiff *diff, Arena *arena)
{
    LcrNames names = {0};
    for (const CatalogEntry *entry = diff->source.top.children; entry; entry = entry->next) {
        const char *schema = renaming_dumped_name(entry).schema;
        if (entry->name.table && !text_same(schema, entry->name.schema) &&
            !lcr_names_include(names, schema) &&
            !catalog_find_name(&diff->target, "schema", (LcrTable){.schema = schema}))
            names = lcr_names_with(names, schema, arena);
    }
    return names;
}

/* Views, types, functions and the like are created where the stream's DDL addresses them. Moving
 * them afterwards would not do: on a second run, a new table would get a second copy of its type.
 */
static DumpScript with_target_schemas(DumpScript dump, const SchemaDiff *diff, Arena *arena)
{
    LcrNames schemas = new_schemas(diff, arena);
    DumpScript result = {.items = ARENA_NEW(arena, DumpStatement, schemas.count + dump.count)};
    for (size_t i = 0; i < schemas.count; i++)
        result.items[result.count++].sql =
            arena_format(arena, "CREATE SCHEMA %s", quote_name(arena, schemas.names[i]));
    Renaming renaming = renaming_new(&diff->source);
    renaming.arena = arena; /* The plan outlives this comparison. */
    for (size_t i = 0; i < dump.count; i++) {
        dump.items[i].sql = renaming_apply_to_dump(&renaming, dump.items[i].sql);
        result.items[result.count++] = dump.items[i];
    }
    renaming_free(&renaming);
    return result;
}

bool dump_restore_plan(AdminSession *session, const SchemaDiff *diff, const char *pg_dump,
                       RestorePlan *plan, CopySchemaResult *result, Error *err)
{
    Planner planner = {.diff = diff,
                       .plan = plan,
                       .result = result,
                       .arena = session->arena,
                       .excluded = ARENA_NEW(session->arena, LcrTable, session->mapping_count)};
    *plan = (RestorePlan){0};
    mapping_ddl_for_hashed_columns(&diff->source, &diff->target, &plan->mapping_ddl,
                                   session->arena);
    for (size_t i = 0; i < session->mapping_count; i++)
        if (!session->mappings[i].table.is_extensions &&
            !plan_table(&planner, &session->mappings[i], err))
            return false;
    if (!result->created && !target_lacks_something(diff)) {
        *plan = (RestorePlan){0};
        return true;
    }
    Buffer dump = {0};
    bool ok = pg_dump_schema(&session->source, session->config->source, pg_dump, planner.excluded,
                             planner.excluded_count, &dump, err);
    if (ok)
        plan->dump = with_target_schemas(
            dump_script_read(buffer_string(&dump), &diff->source, session->arena), diff,
            session->arena);
    buffer_free(&dump);
    return ok;
}

static bool give_up(const ScriptRunner *runner, const char *statement, Arena *arena, Error *err)
{
    error_detail(err, "%s The statement was: %s",
                 runner->has_committed ? "Some of the objects were created."
                                       : "No table was created.",
                 dump_script_without_options(statement, arena));
    error_hint(err, "Fix that, or take the script from --print and edit it.");
    return FAIL_CONTEXT(err, "could not copy the schema");
}

static bool run_dumped(DdlSession *ddl, const DumpStatement *statement, CopySchemaResult *result,
                       bool *has_run, Error *err)
{
    if (!ddl_session_try(ddl, statement->sql, statement->new_owner, has_run, err))
        return false;
    if (!*has_run && statement->fallback &&
        !ddl_session_try(ddl, statement->fallback, NULL, has_run, err))
        return false;
    if (*has_run)
        return true;
    DumpFailure failure = dump_script_classify(statement->sql, err->sqlstate, result->created > 0);
    if (failure == DUMP_FAILURE_FATAL)
        return give_up(&ddl->runner, statement->sql, &result->arena, err);
    if (failure == DUMP_FAILURE_HARMLESS)
        return true;
    const char *sql = dump_script_without_options(statement->sql, &result->arena);
    SkippedStatement *skipped = ARENA_NEW(&result->arena, SkippedStatement, 1);
    *skipped =
        (SkippedStatement){.statement = sql, .reason = arena_string(&result->arena, err->message)};
    *(result->last_skipped ? &result->last_skipped->next : &result->skipped) = skipped;
    result->last_skipped = skipped;
    log_warning("left out, as %s: %.*s", err->message, (int)text_cut(sql, strlen(sql), 120), sql);
    return true;
}

static bool run_plan(DdlSession *ddl, const RestorePlan *plan, CopySchemaResult *result, Error *err)
{
    bool has_run;
    bool keeps_owner = false; /* As does an object that this copy did not create. */
    for (size_t i = 0; i < plan->dump.count; i++) {
        const DumpStatement *statement = &plan->dump.items[i];
        has_run = true;
        if (!statement->is_event_trigger && !(statement->sets_owner && keeps_owner) &&
            !run_dumped(ddl, statement, result, &has_run, err))
            return false;
        if (statement->new_owner || statement->sets_owner)
            keeps_owner = statement->new_owner && !has_run;
    }
    for (size_t i = 0; i < plan->mapping_ddl.count; i++) {
        if (!ddl_session_try(ddl, plan->mapping_ddl.names[i], NULL, &has_run, err))
            return false;
        if (!has_run)
            return give_up(&ddl->runner, plan->mapping_ddl.names[i], &result->arena, err);
    }
    return ddl_session_commit(ddl, err);
}

bool dump_restore_run(AdminSession *session, const RestorePlan *plan, CopySchemaResult *result,
                      Error *err)
{
    DdlSession ddl;
    bool ok =
        ddl_session_open(&ddl, session, &plan->dump, err) && run_plan(&ddl, plan, result, err);
    ddl_session_close(&ddl);
    if (!ok)
        return false;
    /* The dump has changed the session's settings. */
    pg_close(&session->target);
    return admin_connect_target(session, err);
}
