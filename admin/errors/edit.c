#include "admin/errors/edit.h"

#include "admin/errors/listing.h"
#include "admin/verify/verification_record.h"
#include "apply/bind/change_builder.h"

#include <assert.h>
#include <inttypes.h>

enum { MAX_LCRS_IN_DOCUMENT = 1000 };

static bool changes_content(const EditRequest *request)
{
    return request->sql || request->column_count;
}

static bool find_default_seq(ErrorsContext *context, int64_t *seq, Error *err)
{
    ErrorPage page;
    if (!errors_read_page(context, 0, 1, &context->arena, &page, err))
        return false;
    if (page.count && page.entries->failing_seq >= 0)
        *seq = page.entries->failing_seq;
    else if (page.count && page.entries->lcr_count == 1)
        *seq = 0;
    else
        return FAIL(err, ERROR_USAGE,
                    "no one LCR of entry %" PRId64 " has failed; choose one with --seq",
                    context->selected.ids[0]);
    return true;
}

static bool is_requested(const EditRequest *request, const ParkedLcrReader *reader)
{
    if (request->seq >= 0)
        return reader->lcr.header.seq == (uint64_t)request->seq;
    if (request->restore)
        return lcr_ref_is_set(reader->parked.original) || reader->parked.skipped;
    return true;
}

static ParkedLcrUpdate *new_amendment(const EditRequest *request, const ParkedLcrReader *reader,
                                      Arena *arena)
{
    const ParkedLcr *parked = &reader->parked;
    const char *before = arena_string(arena, lcr_ref_text(parked->lcr, arena));
    ParkedLcrUpdate *amendment = ARENA_NEW(arena, ParkedLcrUpdate, 1);
    *amendment = (ParkedLcrUpdate){
        .seq = reader->lcr.header.seq,
        .before = before,
        .after = before,
        .was_skipped = parked->skipped,
        .skipped = !request->restore && (parked->skipped || request->skip),
    };
    if (request->restore && lcr_ref_is_set(parked->original))
        amendment->after = arena_string(arena, lcr_ref_text(parked->original, arena));
    return amendment;
}

static bool collect_amendments(ParkedLcrReader *reader, const EditRequest *request, EditPlan *plan,
                               Arena *arena, Error *err)
{
    ParkedLcrUpdate **link = &plan->amendments;
    size_t count = 0;
    while (parked_lcr_reader_next(reader, err)) {
        if (reader->is_at_end)
            return true;
        if (!is_requested(request, reader))
            continue;
        if (++count > MAX_LCRS_IN_DOCUMENT && !request->restore) {
            error_set(err, ERROR_USAGE,
                      "entry %" PRId64 " has too many LCRs for an editor; the limit is %d",
                      plan->entry, MAX_LCRS_IN_DOCUMENT);
            return FAIL_HINT(err, "Choose one with --seq.");
        }
        *link = new_amendment(request, reader, arena);
        link = &(*link)->next;
    }
    return false;
}

static bool read_lcrs(ErrorsContext *context, const EditRequest *request, EditPlan *plan,
                      Error *err)
{
    ParkedLcrReader reader;
    const char *id = errors_context_ids(context, &context->selected);
    bool ok = parked_lcr_reader_open(&reader, context, id, err);
    if (ok)
        ok = collect_amendments(&reader, request, plan, &context->arena, err);
    parked_lcr_reader_close(&reader);
    if (!ok || plan->amendments || request->seq < 0)
        return ok;
    error_set(err, ERROR_USAGE, "entry %" PRId64 " has no LCR %" PRId64, plan->entry, request->seq);
    return FAIL_HINT(err, "\"millrace errors show %" PRId64 "\" numbers them, from 0.",
                     plan->entry);
}

static bool change_content(ErrorsContext *context, const EditRequest *request,
                           ParkedLcrUpdate *amendment, Error *err)
{
    Arena *arena = &context->arena;
    LcrRef before = lcr_ref_of_text(amendment->before, strlen(amendment->before));
    Lcr lcr;
    if (!lcr_ref_decode(before, arena, &lcr, err))
        return false;
    if (request->sql && lcr.op != LCR_DDL)
        return FAIL(err, ERROR_USAGE, "LCR %" PRIu64 " is a %s, which has no statement",
                    amendment->seq, lcr_name_of_op(&lcr));
    if (request->sql)
        return parked_edit_statement(amendment, request->sql, arena, err);
    if (!lcr_op_is_row(lcr.op))
        return FAIL(err, ERROR_USAGE, "LCR %" PRIu64 " is a %s, which has no columns",
                    amendment->seq, lcr_name_of_op(&lcr));

    ChangeBuilder *builder =
        change_builder_new(&context->pg, &context->config->apply, &context->rules);
    const TargetTable *table =
        change_builder_table(builder, (LcrTable){.schema = lcr.schema, .table = lcr.table}, err);
    bool ok = false;
    if (table)
        ok = parked_edit_columns(amendment, table, request->columns, request->column_count, arena,
                                 err);
    change_builder_free(builder);
    return ok;
}

bool errors_edit_plan(ErrorsContext *context, const EditRequest *request, EditPlan *plan,
                      Error *err)
{
    if (context->selected.count != 1)
        return FAIL(err, ERROR_USAGE, "edit takes one entry, and %zu were chosen",
                    context->selected.count);
    bool edits_one_lcr = request->skip || changes_content(request);
    if (request->restore && edits_one_lcr)
        return FAIL(err, ERROR_USAGE, "--restore goes with no other change");

    *plan = (EditPlan){.entry = context->selected.ids[0]};
    EditRequest resolved = *request;
    if (edits_one_lcr && request->seq < 0 && !find_default_seq(context, &resolved.seq, err))
        return false;
    if (!read_lcrs(context, &resolved, plan, err))
        return false;
    if (!plan->amendments)
        return true;
    plan->needs_document = !edits_one_lcr && !request->restore;
    if (changes_content(request))
        return change_content(context, request, plan->amendments, err);
    return true;
}

static bool store_amendments(void *argument, Pg *pg, Error *err)
{
    const EditPlan *plan = argument;
    return queue_store_update_lcrs(pg, plan->entry, plan->amendments, err);
}

bool errors_edit_execute(ErrorsContext *context, EditPlan *plan, int64_t *changed, Error *err)
{
    assert(context->access == ERRORS_ACCESS_MODIFY);
    *changed = 0;
    for (const ParkedLcrUpdate *amendment = plan->amendments; amendment;
         amendment = amendment->next)
        if (amendment->after != amendment->before || amendment->skipped != amendment->was_skipped)
            ++*changed;
    if (!*changed)
        return true;
    if (!verification_record_void(&context->pg, context->config->apply.name, err))
        return false;
    RetryRequest request = {.config = context->config,
                            .rules = &context->rules,
                            .modify_queue = store_amendments,
                            .context = plan,
                            .only_modifies = true};
    RetryResult unused;
    return retry_session_run(&request, context->cancel, &unused, err);
}
