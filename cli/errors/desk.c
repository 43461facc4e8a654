#include "cli/errors/desk.h"

#include "apply/target/schema.h"
#include "cli/page.h"
#include "cli/render.h"
#include "common/log.h"
#include "common/pg/connect.h"
#include "common/pg/durable.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>

static bool parse_selection(Desk *desk, const DeskJob *job, IdSet *named, Error *err)
{
    const char *const *options = desk->invocation->options;
    Selection *selection = &desk->selection;
    *selection =
        (Selection){.apply = job->use == DESK_WRITES ? desk->config->apply.name : job->apply,
                    .state = job->state,
                    .sqlstate = options[DESK_SQLSTATE]};
    for (const char *const *operand = desk->invocation->operands; *operand; operand++) {
        int64_t id;
        if (!text_to_integer(*operand, 1, INT64_MAX, &id)) {
            error_set(err, ERROR_USAGE, "\"%s\" is not the id of an entry", *operand);
            return FAIL_HINT(err,
                             "\"millrace errors list\" shows the ids. For a table, use --table.");
        }
        id_set_add(named, id);
    }
    if (named->count && options[DESK_ALL])
        return FAIL(err, ERROR_USAGE, "give either ids or --all, not both");
    if (named->count)
        selection->ids = id_set_literal(named, 0, SIZE_MAX, &desk->arena);
    if (selection->sqlstate && strlen(selection->sqlstate) != 5 && strlen(selection->sqlstate) != 2)
        return FAIL(err, ERROR_USAGE,
                    "--sqlstate needs a code such as 23505, or a class such as 23");
    if (options[DESK_TABLE]) {
        TablePattern *table = ARENA_NEW(&desk->arena, TablePattern, 1);
        selection->table = table;
        return name_parse_pattern(options[DESK_TABLE], &desk->arena, table, err);
    }
    if (job->use == DESK_BROWSES || named->count || options[DESK_ALL] || selection->sqlstate)
        return true;
    error_set(err, ERROR_USAGE, "no entry was chosen");
    return FAIL_HINT(err,
                     "Give an ID from \"millrace errors list\", or --all, --table or --sqlstate.");
}

static bool connect_to_target(const Desk *desk, Pg *pg, Error *err)
{
    return pg->conn || pg_connect(pg,
                                  &(PgOptions){desk->config->target, "target", "millrace errors",
                                               .halt = desk->invocation->stop},
                                  err);
}

static bool check_named(Desk *desk, const IdSet *named, Error *err)
{
    PGresult *found = desk->exists ? entries_read(&desk->pg, desk->selection.ids, err) : NULL;
    bool ok = found || !desk->exists;
    for (int i = 0; ok && (size_t)i < named->count; i++) {
        const char *apply = desk->selection.apply;
        if (i >= PQntuples(found) || pg_integer(found, i, "id") != named->ids[i]) {
            error_set(err, ERROR_SETUP, "the error queue has no entry %" PRId64, named->ids[i]);
            ok = FAIL_HINT(err, "It may have been applied or deleted; \"millrace errors list\" "
                                "shows what is there.");
        } else if (apply && strcmp(pg_text(found, i, "apply"), apply) != 0) {
            error_set(err, ERROR_SETUP, "entry %" PRId64 " belongs to apply \"%s\", not \"%s\"",
                      named->ids[i], pg_text(found, i, "apply"), apply);
            ok = FAIL_HINT(
                err, "Use that apply's configuration file, since its rules and its user count.");
        }
    }
    PQclear(found);
    return ok;
}

static bool mention_other_applies(Desk *desk, Error *err)
{
    Selection anybodys = desk->selection;
    IdSet all = {0};
    anybodys.apply = NULL;
    anybodys.except_apply = desk->selection.apply;
    bool ok = entries_select(&desk->pg, &anybodys, &all, err);
    if (all.count)
        log_info("leaving out %zu of other applies; use their configuration files for those",
                 all.count);
    id_set_free(&all);
    return ok;
}

/* Before a command that writes has asked a running apply to release its lease. */
static bool check_version(Desk *desk, const DeskJob *job, Error *err)
{
    int version;
    return job->use == DESK_WRITES ? schema_require(&desk->pg, &APPLY_SCHEMA, err)
                                   : schema_version(&desk->pg, &APPLY_SCHEMA, &version, err);
}

static bool open_desk(Desk *desk, const DeskJob *job, IdSet *named, Error *err)
{
    return parse_selection(desk, job, named, err) &&
           (job->use == DESK_BROWSES ||
            rule_file_load_for(&desk->rules, desk->config, STAGE_APPLY, err)) &&
           connect_to_target(desk, &desk->pg, err) && check_version(desk, job, err) &&
           entries_exist(&desk->pg, &desk->exists, err) &&
           (!named->count || check_named(desk, named, err)) &&
           (!desk->exists || (entries_select(&desk->pg, &desk->selection, &desk->chosen, err) &&
                              (job->use != DESK_WRITES || mention_other_applies(desk, err))));
}

/* With ERROR_FOUND some entries remain, and others may have been applied. */
static bool run_durably(Desk *desk, const DeskJob *job, Error *err)
{
    Error failure;
    bool ok = job->run(desk, err);
    if (job->use != DESK_WRITES || !desk->chosen.count || (!ok && err->kind != ERROR_FOUND) ||
        durable_await(&desk->pg, &failure))
        return ok;
    *err = failure;
    return false;
}

Status desk_run(const Invocation *invocation, const DeskJob *job, Error *err)
{
    Desk desk = {invocation, invocation->config, invocation->options[DESK_JSON] != NULL};
    IdSet named = {0};
    bool ok = open_desk(&desk, job, &named, err) && run_durably(&desk, job, err);
    id_set_free(&named);
    id_set_free(&desk.chosen);
    pg_close(&desk.pg);
    pg_close(&desk.reading);
    rule_file_free(&desk.rules);
    arena_free(&desk.arena);
    return ok ? STATUS_OK : command_failed(err);
}

bool desk_scan(Desk *desk, const char *ids, DeskVisitor *each, void *context, Error *err)
{
    ParkedScan scan = {&desk->reading};
    ParkedLcr parked;
    Arena scratch = {0};
    bool ok = connect_to_target(desk, &desk->reading, err) && parked_open(&scan, NULL, ids, err);
    while (ok && (ok = parked_next(&scan, &parked, err)) && parked.entry) {
        Lcr lcr;
        arena_reset(&scratch);
        ok = lcr_decode(parked.json, parked.length, &scratch, &lcr, err) &&
             each(context, &parked, &lcr, err);
    }
    parked_close(&scan);
    arena_free(&scratch);
    if (!ok)
        pg_close(&desk->reading);
    return ok;
}

void desk_add_open_json(Buffer *out, const ParkedLcr *parked)
{
    render_json(out, parked->json, (size_t)(strrchr(parked->json, '}') - parked->json));
    buffer_format(out, ",\"error_id\":%" PRId64 "%s", parked->entry,
                  parked->skipped ? ",\"skipped\":true" : "");
    if (!parked->original)
        return;
    buffer_add_string(out, ",\"original\":");
    render_json(out, parked->original, parked->original_length);
}

void desk_print_notes(const Desk *desk, const Tally *tally)
{
    Buffer json = {0};
    for (const TallyNote *note = tally->notes; note < tally->notes + tally->note_count; note++) {
        buffer_format(
            &json, "%s{\"id\":%" PRId64 ",\"held_by\":%s,\"message\":", json.length ? "," : "",
            note->entry, note->blocker ? pg_number((uint64_t)note->blocker).text : "null");
        lcr_write_string(&json, note->message, strlen(note->message));
        buffer_add_char(&json, '}');
        if (!desk->json)
            page_paragraph(2, "%" PRId64 ": %s", note->entry, note->message);
    }
    if (desk->json) {
        fputs("\"notes\":[", stdout);
        page_json(buffer_string(&json));
        fputs("]", stdout);
    }
    buffer_free(&json);
}

void desk_print_none(const Desk *desk)
{
    const Selection *s = &desk->selection;
    if (s->table || s->sqlstate || s->state)
        puts("No entry of the error queue matches.");
    else if (s->apply)
        page_paragraph(0, "The error queue has nothing of apply \"%s\".", s->apply);
    else
        puts("The error queue is empty.");
}

const char *desk_cause(const PGresult *entries, int row, Arena *arena)
{
    const char *sqlstate = pg_text(entries, row, "sqlstate");
    const char *constraint = pg_text(entries, row, "constraint");
    if (!*sqlstate || *pg_text(entries, row, "conflict"))
        return pg_text(entries, row, "message");
    if (*constraint)
        return arena_format(arena, "%s violates %s", sqlstate, constraint);
    return arena_format(arena, "%s %s", sqlstate, pg_text(entries, row, "message"));
}
