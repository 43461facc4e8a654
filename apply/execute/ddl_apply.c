#include "apply/execute/ddl_apply.h"

#include <string.h>

/* The state of one call of ddl_apply_run(). */
typedef struct {
    DdlApply *ddl_apply;
    Txn *txn;
    ApplyMode mode;
    Txn *segment;       /* Bound and not yet sent, or NULL. */
    bool reads_catalog; /* The connection has the role and search_path for catalog queries. */
} DdlRun;

static bool begin_catalog_reads(DdlRun *run, Error *err)
{
    Pipeline *pipeline = run->ddl_apply->pipeline;
    if (run->reads_catalog)
        return true;
    run->reads_catalog = true;
    if (!pipeline_begin_as_owner(pipeline, err))
        return false;
    if (!pipeline_send(pipeline, "SET LOCAL search_path = ''", NULL, err))
        return false;
    return pipeline_leave(pipeline, err);
}

static bool end_catalog_reads(DdlRun *run, Error *err)
{
    Pipeline *pipeline = run->ddl_apply->pipeline;
    if (!run->reads_catalog)
        return true;
    run->reads_catalog = false;
    if (!pipeline_send(pipeline, "SET LOCAL search_path TO DEFAULT", NULL, err))
        return false;
    return pipeline_end_as_owner(pipeline, err);
}

static Txn *open_segment(DdlRun *run)
{
    if (!run->segment) {
        run->segment = txn_new(&(TxnMemory){0});
        run->segment->head = run->txn->head;
    }
    return run->segment;
}

/* The segment's tables are checked now, before the next DDL changes them on purpose. */
static bool apply_segment(DdlRun *run, Txn *segment, Error *err)
{
    DdlApply *ddl = run->ddl_apply;
    const Task task = {.first = segment, .txn_count = 1, .rows = ROWS_ALL};
    if (!segment->changes)
        return true;
    if (segment->failure || !end_catalog_reads(run, err))
        return false;
    if (!task_rows_send(ddl->pipeline, ddl->plan, ddl->config->name, &task, run->mode, err))
        return false;
    if (!schema_check_send(ddl->schema_check, ddl->pipeline, segment, 1, err))
        return false;
    return pipeline_sync(ddl->pipeline, err);
}

static bool flush_segment(DdlRun *run, Error *err)
{
    Txn *segment = open_segment(run);
    bool ok = apply_segment(run, segment, err);
    if (segment->failure && !run->txn->failure) {
        *err = segment->failure->err;
        run->txn->failure = segment->failure;
        segment->failure = NULL;
    }
    txn_free(segment);
    run->segment = NULL;
    return ok;
}

static LcrRef encode_into(const Lcr *lcr, Arena *arena)
{
    Buffer scratch = {0};
    LcrRef ref = lcr_ref_copy(lcr_ref_encode(lcr, &scratch), arena);
    buffer_free(&scratch);
    return ref;
}

static bool bind_lcr(DdlRun *run, const BoundChange *change, Error *err)
{
    DdlApply *ddl = run->ddl_apply;
    Lcr lcr;
    bool completed = false;
    arena_reset(&ddl->scratch);
    if (!lcr_ref_decode(change->source, &ddl->scratch, &lcr, err))
        return false;
    if (lcr.op == LCR_DDL && !flush_segment(run, err))
        return false;
    if (!begin_catalog_reads(run, err) || !admission_claim(&ddl->admission, &lcr, err))
        return false;
    Txn *segment = open_segment(run);
    const BoundChange *before = segment->last_change;
    if (ddl->rules->path &&
        !change_builder_complete_key(ddl->builder, &lcr, &ddl->scratch, &completed, err))
        return false;
    if (!change_builder_add(ddl->builder, &lcr, (TemplateId){0}, true, segment, err))
        return false;
    if (segment->last_change != before)
        segment->last_change->source =
            completed ? encode_into(&lcr, &segment->encoded) : change->source;
    if (lcr.op != LCR_DDL)
        return true;
    change_builder_invalidate_tables(ddl->builder);
    admission_forget_tables(&ddl->admission);
    return flush_segment(run, err);
}

static bool apply_segments(DdlRun *run, Error *err)
{
    for (const BoundChange *change = run->txn->changes; change; change = change->next) {
        if (change->unbound) {
            if (!bind_lcr(run, change, err))
                return false;
            continue;
        }
        Txn *segment = open_segment(run);
        BoundChange *copy = arena_copy(&segment->arena, change, sizeof *change);
        copy->next = NULL;
        txn_add(segment, copy);
    }
    if (!flush_segment(run, err))
        return false;
    if (!end_catalog_reads(run, err))
        return false;
    return pipeline_sync(run->ddl_apply->pipeline, err);
}

bool ddl_apply_run(DdlApply *ddl, Txn *txn, ApplyMode mode, Error *err)
{
    if (!ddl->builder)
        ddl->builder = change_builder_new(ddl->pipeline->pg, ddl->config, ddl->rules);
    else if (!txn->continues && change_builder_is_oversized(ddl->builder))
        return FAIL(err, ERROR_STALE, "too many different statements are prepared");
    change_builder_invalidate_tables(ddl->builder);
    admission_forget_tables(&ddl->admission);
    DdlRun run = {.ddl_apply = ddl, .txn = txn, .mode = mode};
    bool ok = apply_segments(&run, err);
    txn_free(run.segment);
    change_builder_abandon_txn(ddl->builder);
    return ok;
}

void ddl_apply_free(DdlApply *ddl)
{
    change_builder_free(ddl->builder);
    admission_free(&ddl->admission);
    arena_free(&ddl->scratch);
}
