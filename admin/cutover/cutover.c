#include "admin/cutover/cutover.h"

#include "admin/cutover/carry.h"
#include "admin/cutover/sequences.h"
#include "admin/cutover/write_watch.h"
#include "admin/sql.h"
#include "admin/verify/verification_record.h"
#include "common/log.h"
#include "common/pg/durable.h"
#include "common/text.h"

typedef struct {
    const CutoverRequest *request;
    CutoverResult *result;
    AdminSession *session;
    WriteWatch watch;
    SourceSequence *sequences;
} Cutover;

/* Each step may set the verdict, which ends the round. */
typedef bool CutoverStep(Cutover *cutover, Error *err);

static bool start_watch(Cutover *cutover, Error *err)
{
    return write_watch_start(cutover->session, cutover->request->quiet_seconds, &cutover->watch,
                             err);
}

static bool check_writes(Cutover *cutover, Error *err)
{
    CutoverResult *result = cutover->result;
    if (!write_watch_check(&cutover->watch, err))
        return false;
    result->writers = cutover->watch.writers;
    result->parked = cutover->watch.parked;
    if (cutover->watch.verdict != WRITES_NONE)
        result->verdict = CUTOVER_SOURCE_WRITTEN;
    else if (result->parked)
        result->verdict = CUTOVER_TRANSACTIONS_PARKED;
    return true;
}

/* What is carried comes from the comparison, so that runs even if its differences do not count. */
static bool compare_schemas(Cutover *cutover, Error *err)
{
    CutoverResult *result = cutover->result;
    /* A table may have been created while the source was drained. */
    if (!admin_map_tables(cutover->session, err))
        return false;
    if (!schema_diff_run(cutover->session, &(SchemaDiffRequest){.sets_sequences = true},
                         &result->schema, err))
        return false;
    result->has_compared_schema = !cutover->request->skips_schema;
    if (result->has_compared_schema && result->schema.findings.differences.count)
        result->verdict = CUTOVER_SCHEMA_DIFFERS;
    return true;
}

static bool compare_rows(Cutover *cutover, Error *err)
{
    AdminSession *session = cutover->session;
    CutoverResult *result = cutover->result;
    if (cutover->request->skips_rows)
        return true;
    VerifiedTables tables =
        verified_tables_list(session->mappings, session->mapping_count, NULL, session->arena);
    size_t all = tables.count;
    if (!verification_record_stamp(session, tables, err))
        return false;
    if (!verification_record_rely(session, &tables, &result->relied_since, err))
        return false;
    result->relied_count = all - tables.count;
    if (tables.count)
        log_info("comparing the rows of %zu of %zu tables, for which no recent verify is on record",
                 tables.count, all);
    CatchUp catch_up;
    catch_up_init(&catch_up);
    bool ok = row_verifier_run(session, &catch_up, &cutover->request->rows, tables, err);
    catch_up_free(&catch_up);
    if (!ok)
        return false;
    result->compared = tables;
    if (verified_tables_count(tables, VERIFY_EQUAL) < tables.count)
        result->verdict = CUTOVER_ROWS_DIFFER;
    return true;
}

static bool note_carry_failure(CutoverResult *result, const Error *err)
{
    if (err->kind != ERROR_DATA)
        return false;
    result->verdict = CUTOVER_NOT_CARRIED;
    result->carry_failure = *err;
    return true;
}

/* The comparison ignores that setting, since it is how the source's writes are stopped. A role may
 * have it on both sides. */
static bool check_target_is_writable(Cutover *cutover, Error *err)
{
    PGresult *source = pg_query(&cutover->session->source, sql_cutover_read_only, NULL, err);
    PGresult *target =
        source ? pg_query(&cutover->session->target, sql_cutover_read_only, NULL, err) : NULL;
    bool ok = target != NULL;
    for (int i = 0; ok && i < PQntuples(target); i++) {
        const char *role = pg_text(target, i, "role");
        bool is_on_source = false;
        for (int j = 0; *role && j < PQntuples(source); j++)
            is_on_source |= text_same(role, pg_text(source, j, "role"));
        if (is_on_source)
            continue;
        error_set(err, ERROR_DATA, "the target is read-only by default%s%s",
                  *role ? " for role " : "", role);
        error_hint(err, "Run this on the target: %s;", pg_text(target, i, "reset"));
        note_carry_failure(cutover->result, err);
    }
    PQclear(source);
    PQclear(target);
    return ok;
}

static bool carry(Cutover *cutover, Error *err)
{
    CutoverResult *result = cutover->result;
    if (!carry_list_make(cutover->session, &result->schema, &result->carried, err))
        return false;
    return carry_contents(cutover->session, &result->schema, &result->carried,
                          &result->large_object_count, err) ||
           note_carry_failure(result, err);
}

static bool read_sequences(Cutover *cutover, Error *err)
{
    return sequences_read(cutover->session, &cutover->result->schema, &cutover->sequences, err);
}

/* Without event triggers, DDL leaves no trace in the stream. */
static bool check_schema_changes(Cutover *cutover, Error *err)
{
    bool has_changed;
    if (!schema_diff_source_has_changed(cutover->session, &cutover->result->schema, &has_changed,
                                        err))
        return false;
    if (has_changed)
        cutover->result->verdict = CUTOVER_SOURCE_WRITTEN;
    return true;
}

static bool confirm_sequences(Cutover *cutover, Error *err)
{
    return sequences_confirm(cutover->session, cutover->sequences, cutover->result, err);
}

static bool finish(Cutover *cutover, Error *err)
{
    if (!carry_trigger_states(cutover->session, &cutover->result->carried, err))
        return note_carry_failure(cutover->result, err);
    return durable_await(&cutover->session->target, err);
}

static bool run_round(Cutover *cutover, Error *err)
{
    static CutoverStep *const steps[] = {start_watch,
                                         check_writes,
                                         compare_schemas,
                                         check_target_is_writable,
                                         compare_rows,
                                         carry,
                                         read_sequences,
                                         check_writes,
                                         check_schema_changes,
                                         confirm_sequences,
                                         finish,
                                         NULL};
    cutover->result->verdict = CUTOVER_SAFE;
    for (size_t i = 0; steps[i] && cutover->result->verdict == CUTOVER_SAFE; i++)
        if (!steps[i](cutover, err))
            return false;
    return true;
}

bool cutover_assess(const CutoverRequest *request, CutoverResult *result, Error *err)
{
    *result = (CutoverResult){0};
    result->session = admin_session_new(request->config, request->cancel, &result->arena);
    Cutover cutover = {.request = request, .result = result, .session = &result->session};
    if (!admin_connect_source(cutover.session, err))
        return false;
    result->has_started = true;
    if (!admin_session_open(cutover.session, err))
        return false;
    do {
        if (!run_round(&cutover, err))
            return false;
    } while (cutover.watch.verdict == WRITES_UNKNOWN);
    return true;
}

void cutover_result_free(CutoverResult *result)
{
    schema_diff_free(&result->schema);
    admin_session_free(&result->session);
    arena_free(&result->arena);
}
