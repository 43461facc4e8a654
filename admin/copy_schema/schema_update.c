#include "admin/copy_schema/schema_update.h"

#include "admin/copy_schema/ddl_session.h"
#include "admin/copy_schema/owner_session.h"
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

/* Statements that must commit together. */
typedef struct {
    const FixStatement *first;
    const FixStatement *end; /* The statement after them. */
    Buffer script;
    bool is_due;      /* All of them are. */
    bool needs_owner; /* See owner_session.h. */
} FixGroup;

static bool take_group(const SchemaUpdate *update, OwnerSession *owners, FixGroup *group,
                       Error *err)
{
    const FixStatement *statement = group->first = group->end;
    group->is_due = true;
    group->needs_owner = false;
    buffer_clear(&group->script);
    do {
        const SchemaDifference *difference = statement->difference;
        const char *role = NULL;
        group->is_due &= schema_update_is_due(update, difference);
        if (group->is_due && !owner_session_role(owners, difference, &role, err))
            return false;
        if (role || group->needs_owner)
            buffer_format(&group->script, "SET LOCAL ROLE %s;\n", role ? role : "NONE");
        group->needs_owner |= role != NULL;
        /* The lock keeps the table empty, and the division refuses one that is not. */
        if (difference->table_at_risk)
            buffer_format(&group->script,
                          "LOCK TABLE %s; SELECT 1 / (NOT EXISTS (SELECT FROM %s))::integer;\n",
                          difference->table_at_risk, difference->table_at_risk);
        buffer_format(&group->script, "%s;\n", statement->sql);
        statement = statement->next;
    } while (statement && statement->continues);
    group->end = statement;
    return true;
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

static bool try_group(DdlSession *ddl, OwnerSession *owners, FixGroup *group, bool *has_run,
                      Error *err)
{
    ScriptRunner *runner = &ddl->runner;
    const char *script = buffer_string(&group->script);
    if (group->needs_owner) {
        Error refusal;
        if (!script_runner_commit(runner, err))
            return false;
        bool ok = owner_session_try(owners, group->first, group->end, script, has_run, &refusal);
        if (ok && !script_runner_begin(runner, runner->pg, err))
            return false;
        if (!ok || !*has_run)
            *err = refusal;
        return ok;
    }
    if (!ddl_session_try(ddl, script, NULL, has_run, err))
        return false;
    if (*has_run || strcmp(err->sqlstate, "42501") != 0)
        return true;
    const char *retry = with_right_to_create(group->first->difference, owners->session->arena);
    return !retry || ddl_session_try(ddl, retry, NULL, has_run, err);
}

static bool run_pass(SchemaUpdate *update, bool *has_changed, Error *err)
{
    DdlSession ddl;
    OwnerSession owners = {.session = update->session};
    FixGroup group = {.end = update->diff->findings.script};
    bool ok = ddl_session_open(&ddl, update->session, NULL, err);
    *has_changed = false;
    while (ok && group.end) {
        bool has_run = false;
        ok = take_group(update, &owners, &group, err);
        if (!ok || !group.is_due)
            continue;
        ok = try_group(&ddl, &owners, &group, &has_run, err);
        *has_changed |= has_run;
        if (!ok || has_run)
            continue;
        const SchemaDifference *difference = group.first->difference;
        bool has_rows = difference->table_at_risk && strcmp(err->sqlstate, "22012") == 0;
        note_refusal(
            update, difference,
            has_rows ? "Its table has rows, which that could change or lose."
                     : arena_format(update->session->arena, "The target said: %s.", err->message));
    }
    buffer_free(&group.script);
    pg_close(&owners.pg);
    ok = ok && ddl_session_commit(&ddl, err);
    ddl_session_close(&ddl);
    return ok;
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
    /* An earlier run may have lacked what the dump has created since. */
    map_free(&update->refusals);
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
