#include "admin/copy_schema/copy_schema.h"

#include "admin/copy_schema/dump_restore.h"
#include "admin/copy_schema/schema_update.h"
#include "admin/verify/catch_up.h"
#include "common/log.h"
#include "common/text.h"

typedef struct {
    AdminSession *session;
    CatchUp catch_up;
} Pipeline;

static bool wait_for_pipeline(void *context, Error *err)
{
    Pipeline *pipeline = context;
    return catch_up_wait(&pipeline->catch_up, pipeline->session, err);
}

/* Once capture has started, a difference may be DDL that is on its way, and that would be parked if
 * the target had the change already. */
static bool allow_for_stream(SchemaUpdate *update, Pipeline *pipeline, Error *err)
{
    AdminSession *session = update->session;
    const char *stopped_stage;
    const char *stream = admin_source_stream(session, err);
    if (!stream || !*stream)
        return stream != NULL;
    if (!admin_find_stopped_stage(session, &stopped_stage, err))
        return false;
    if (stopped_stage)
        return admin_source_replicates_ddl(session, &update->only_claimed, err);
    update->request.catch_up = wait_for_pipeline;
    update->request.context = pipeline;
    return true;
}

static void list_statements(const SchemaUpdate *update, const RestorePlan *plan,
                            CopySchemaResult *result)
{
    size_t most = plan->dump.count + plan->mapping_ddl.count;
    const FixStatement *script = update->diff->findings.script;
    for (const FixStatement *statement = script; statement; statement = statement->next)
        most++;
    LcrNames *all = &result->statements;
    all->names = ARENA_NEW(&result->arena, const char *, most);
    for (size_t i = 0; i < plan->dump.count; i++)
        all->names[all->count++] = plan->dump.items[i].sql;
    for (size_t i = 0; i < plan->mapping_ddl.count; i++)
        all->names[all->count++] = plan->mapping_ddl.names[i];
    for (const FixStatement *statement = script; statement; statement = statement->next)
        if (schema_update_is_due(update, statement->difference) &&
            !statement->difference->table_at_risk)
            all->names[all->count++] = statement->sql;
}

/* What the target has of its own is verify's to judge. */
static bool is_shortfall(const SchemaUpdate *update, const SchemaDifference *difference)
{
    return difference->state != SCHEMA_EXTRA ||
           copy_record_allows(&update->record, difference, update->only_new);
}

static void list_remaining(const SchemaUpdate *update, CopySchemaResult *result)
{
    const SchemaFindings *findings = &update->diff->findings;
    for (const SchemaDifference *item = findings->differences.first; item; item = item->next)
        if (is_shortfall(update, item))
            differences_add(&result->remaining.differences, item, &result->arena)->next = NULL;
    for (const SchemaDifference *item = findings->tolerated.first; item; item = item->next)
        if (item->state == SCHEMA_LEFT_OUT)
            differences_add(&result->remaining.tolerated, item, &result->arena)->next = NULL;
    FixStatement **tail = &result->remaining.script;
    for (const FixStatement *statement = findings->script; statement; statement = statement->next) {
        if (!is_shortfall(update, statement->difference))
            continue;
        *tail = arena_copy(&result->arena, statement, sizeof *statement);
        tail = &(*tail)->next;
        *tail = NULL;
    }
}

/* After a failure, the administrator may create the tables by hand. Returns false. */
static bool end_claims(SchemaUpdate *update)
{
    Error ignored;
    if (pg_run(&update->session->target, "SET search_path = ''", NULL, &ignored) &&
        schema_update_compare(update, &ignored)) {
        copy_record_update(&update->record, update->diff);
        copy_record_store(update->session, &update->record, &ignored);
    }
    return false;
}

static bool copy(SchemaUpdate *update, const CopySchemaRequest *request, CopySchemaResult *result,
                 Error *err)
{
    AdminSession *session = update->session;
    RestorePlan plan;
    if (!schema_update_compare(update, err))
        return false;
    if (!dump_restore_plan(session, update->diff, request->pg_dump, &plan, result, err))
        return false;
    copy_record_claim(&update->record, update->diff, false);
    update->defers_missing = plan.dump.count > 0;
    if (request->is_dry_run) {
        list_statements(update, &plan, result);
        return true;
    }
    if (plan.dump.count) {
        /* If this is interrupted, the next run must know the tables that it has left unfinished. */
        if (!copy_record_store(session, &update->record, err))
            return false;
        /* A new view may need a column that an old table has yet to get. */
        if (update->record.is_stored && !schema_update_run(update, err))
            return false;
        if (!dump_restore_run(session, &plan, result, err))
            return err->kind == ERROR_DATA && end_claims(update);
        if (!schema_update_compare(update, err))
            return false;
        update->defers_missing = false;
    }
    if (!schema_update_run(update, err))
        return false;
    result->updated = update->record.is_stored ? update->fixed : 0;
    list_remaining(update, result);
    copy_record_update(&update->record, update->diff);
    return copy_record_store(session, &update->record, err);
}

bool copy_schema_run(const CopySchemaRequest *request, CopySchemaResult *result, Error *err)
{
    *result = (CopySchemaResult){0};
    result->session = admin_session_new(request->config, request->cancel, &result->arena);
    SchemaUpdate update = {.session = &result->session, .diff = &result->diff};
    Pipeline pipeline = {.session = &result->session};
    catch_up_init(&pipeline.catch_up);
    bool ok = admin_session_open(update.session, err) &&
              copy_record_load(update.session, &update.record, err) &&
              allow_for_stream(&update, &pipeline, err) && copy(&update, request, result, err);
    catch_up_free(&pipeline.catch_up);
    schema_update_free(&update);
    return ok;
}

void copy_schema_result_free(CopySchemaResult *result)
{
    schema_diff_free(&result->diff);
    admin_session_free(&result->session);
    arena_free(&result->arena);
}

json_t *copy_schema_result_json(const CopySchemaResult *result)
{
    json_t *list = json_array();
    for (const SkippedStatement *skipped = result->skipped; skipped; skipped = skipped->next)
        json_array_append_new(
            list, json_pack("{ss ss}", "statement", skipped->statement, "reason", skipped->reason));
    return json_pack("{si si si so so so}", "created", result->created, "present", result->present,
                     "updated", result->updated, "skipped", list, "differences",
                     differences_json(&result->remaining.differences), "tolerated",
                     differences_json(&result->remaining.tolerated));
}

static bool catch_up(SchemaUpdate *update, Error *err)
{
    AdminSession *session = update->session;
    if (!admin_load_rules(session, err) || !admin_map_tables(session, err))
        return false;
    if (!schema_update_compare(update, err))
        return false;
    copy_record_claim(&update->record, update->diff, true);
    if (!schema_update_run(update, err))
        return false;
    if (update->fixed)
        log_info(
            "made %d change%s on the target that the source's schema has had since copy-schema",
            update->fixed, text_plural(update->fixed));
    for (const SchemaDifference *item = update->diff->findings.differences.first; item;
         item = item->next)
        if (copy_record_allows(&update->record, item, true))
            log_warning("%s; \"millrace verify --schema\" says how to fix that",
                        difference_message(item, session->arena));
    copy_record_update(&update->record, update->diff);
    return copy_record_store(session, &update->record, err);
}

bool copy_schema_catch_up(const Config *config, const Cancel *cancel, uint64_t *digest, Error *err)
{
    Arena arena = {0};
    AdminSession session = admin_session_new(config, cancel, &arena);
    SchemaDiff diff = {0};
    SchemaUpdate update = {.session = &session, .diff = &diff, .only_new = true};
    bool ok = admin_connect_source(&session, err) && admin_connect_target(&session, err) &&
              copy_record_load(&session, &update.record, err);
    if (ok && update.record.is_stored)
        ok = catch_up(&update, err);
    *digest = diff.source.digest;
    schema_update_free(&update);
    schema_diff_free(&diff);
    admin_session_free(&session);
    arena_free(&arena);
    return ok;
}

bool copy_schema_read_digest(const Config *config, const Cancel *cancel, uint64_t *digest,
                             Error *err)
{
    Arena arena = {0};
    AdminSession session = admin_session_new(config, cancel, &arena);
    bool ok = admin_connect_source(&session, err) && admin_connect_target(&session, err) &&
              schema_diff_source_digest(&session, digest, err);
    admin_session_free(&session);
    arena_free(&arena);
    return ok;
}
