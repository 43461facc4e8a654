#include "admin/copy_schema/schema_update.h"

#include "admin/copy_schema/script_runner.h"
#include "common/buffer.h"
#include "common/pg/quote.h"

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

/* Unless a superuser does it, an object can only be given to a role that may create it. Returns the
 * statement with that right granted around it, or NULL if the difference is not such an owner. */
static const char *with_right_to_create(const SchemaDifference *difference, Arena *arena)
{
    if (!difference->expected || !entry_is(difference->expected, "owner"))
        return NULL;
    const CatalogEntry *root = entry_root(difference->expected);
    if (!root->new_name.schema || entry_is(root, "schema"))
        return NULL;
    const char *schema = quote_name(arena, root->new_name.schema);
    const char *owner = difference->expected->value;
    return arena_format(arena,
                        "GRANT CREATE ON SCHEMA %s TO %s; %s; REVOKE CREATE ON SCHEMA %s FROM %s",
                        schema, owner, difference->sql, schema, owner);
}

static bool try_group(ScriptRunner *runner, const SchemaDifference *difference, const char *group,
                      Arena *arena, bool *has_run, Error *err)
{
    if (!script_runner_try(runner, group, has_run, err))
        return false;
    if (*has_run || strcmp(err->sqlstate, "42501") != 0)
        return true;
    const char *retry = with_right_to_create(difference, arena);
    return !retry || script_runner_try(runner, retry, has_run, err);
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
        ok = try_group(&runner, first->difference, group, update->session->arena, &has_run, err);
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
