#include "admin/copy_schema/schema_update.h"

#include "admin/copy_schema/script_runner.h"
#include "common/buffer.h"

/* A fix can bring a new difference, as when default privileges apply to a table that it creates. */
enum { MAX_PASSES = 5 };

bool schema_update_compare(SchemaUpdate *update, Error *err)
{
    update->request.wants_interim_states = true;
    update->request.copied = &update->record.states;
    return schema_diff_run(update->session, &update->request, update->diff, err);
}

bool schema_update_is_due(const SchemaUpdate *update, const SchemaDifference *difference)
{
    bool is_claimed = copy_record_has_claimed(&update->record, difference);
    if (!difference->sql || difference->is_manual ||
        (is_claimed ? update->defers_missing : update->only_claimed))
        return false;
    return copy_record_allows(&update->record, difference, update->only_new);
}

static void note_refusal(SchemaUpdate *update, const SchemaDifference *difference, const char *why)
{
    /* The first is the cause of the others. */
    MapValue *refusal = map_put(&update->refusals, hash_string(difference->title, 0));
    if (!refusal->pointer)
        refusal->pointer = arena_string(update->session->arena, why);
}

/* Returns the statements that must commit together with `first`, as one script, or NULL if one of
 * them is not due. Sets `*next` to the statement after them. */
static const char *take_group(const SchemaUpdate *update, const FixStatement *first,
                              const FixStatement **next, Buffer *script)
{
    bool is_due = true;
    buffer_clear(script);
    *next = first;
    do {
        const SchemaDifference *difference = (*next)->difference;
        is_due &= schema_update_is_due(update, difference);
        /* The lock keeps the table empty, and the division refuses one that is not. */
        if (difference->table_at_risk)
            buffer_format(script,
                          "LOCK TABLE %s; SELECT 1 / (NOT EXISTS (SELECT FROM %s))::integer;\n",
                          difference->table_at_risk, difference->table_at_risk);
        buffer_format(script, "%s;\n", (*next)->sql);
        *next = (*next)->next;
    } while (*next && (*next)->continues);
    return is_due ? buffer_string(script) : NULL;
}

static bool run_pass(SchemaUpdate *update, bool *has_changed, Error *err)
{
    ScriptRunner runner;
    Buffer script = {0};
    bool ok = script_runner_begin(&runner, &update->session->target, err);
    *has_changed = false;
    for (const FixStatement *first = update->diff->findings.script, *next; ok && first;
         first = next) {
        const char *group = take_group(update, first, &next, &script);
        bool has_run = false;
        if (!group)
            continue;
        ok = script_runner_try(&runner, group, &has_run, err);
        *has_changed |= has_run;
        bool has_rows = first->difference->table_at_risk && strcmp(err->sqlstate, "22012") == 0;
        if (ok && !has_run)
            note_refusal(update, first->difference,
                         has_rows ? "Its table has rows, which that could change or lose."
                                  : arena_format(update->session->arena, "The target said: %s.",
                                                 err->message));
    }
    buffer_free(&script);
    return ok && script_runner_commit(&runner, err);
}

static size_t count_due(const SchemaUpdate *update)
{
    size_t count = 0;
    for (const SchemaDifference *item = update->diff->findings.differences.first; item;
         item = item->next)
        count += schema_update_is_due(update, item);
    return count;
}

static void explain_remaining(const SchemaUpdate *update)
{
    for (SchemaDifference *item = update->diff->findings.differences.first; item;
         item = item->next) {
        const char *refusal = map_get(&update->refusals, hash_string(item->title, 0)).pointer;
        if (refusal)
            item->hint = refusal;
        else if (!item->hint && !copy_record_allows(&update->record, item, update->only_new))
            item->hint = "It was created or changed on the target by other means, so it stays.";
        else if (!item->hint && update->only_claimed)
            item->hint = "The stream may yet bring that change. Start the pipeline.";
    }
}

bool schema_update_run(SchemaUpdate *update, Error *err)
{
    size_t due = count_due(update);
    for (int pass = 0; due && pass < MAX_PASSES; pass++) {
        bool has_changed;
        uint64_t before = update->diff->target.digest;
        if (!run_pass(update, &has_changed, err))
            return false;
        if (has_changed && !schema_update_compare(update, err))
            return false;
        /* A GRANT or a REVOKE without the right to make it only warns. */
        if (update->diff->target.digest == before)
            break;
        size_t left = count_due(update);
        update->fixed += left < due ? (int)(due - left) : 0;
        due = left;
    }
    explain_remaining(update);
    return true;
}

void schema_update_free(SchemaUpdate *update)
{
    copy_record_free(&update->record);
    map_free(&update->refusals);
}
