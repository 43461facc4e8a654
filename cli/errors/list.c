#include "cli/errors/desk.h"
#include "cli/listing.h"
#include "cli/page.h"
#include "common/memory.h"

#include <stdio.h>

enum { APPLY = DESK_OWN, STATE, LIMIT };
enum { USUAL_LIMIT = 100, PAGE_ROWS = 2000 };

static void print_lines(const Desk *desk, const PGresult *entries, int *table_width, Arena *arena)
{
    bool is_first = !*table_width;
    if (is_first)
        *table_width = listing_width(entries, "table", "TABLE", 22);
    int id_width = (int)strlen(pg_number((uint64_t)desk->chosen.ids[desk->chosen.count - 1]).text);
    const int widths[] = {id_width < 2 ? -2 : -id_width, 6, 11, *table_width, 0};
    if (is_first)
        page_row(widths, PG_ARGS("ID", "STATE", "SINCE (UTC)", "TABLE", "CAUSE"), COUNT_OF(widths));
    for (int i = 0; i < PQntuples(entries); i++) {
        const char *apply = pg_text(entries, i, "apply");
        const char *time = pg_text(entries, i, "failed_at");
        const char *cause = desk_cause(entries, i, arena);
        if (strcmp(apply, desk->config->apply.name) != 0)
            cause = arena_format(arena, "[%s] %s", apply, cause);
        page_row(widths,
                 PG_ARGS(pg_text(entries, i, "id"), pg_text(entries, i, "state"),
                         arena_format(arena, "%.5s %.5s", time + strlen("2026-"),
                                      time + strlen("2026-12-25T")),
                         pg_text(entries, i, "table"), cause),
                 COUNT_OF(widths));
    }
}

static bool list(Desk *desk, Error *err)
{
    int64_t limit = desk->json || desk->invocation->options[DESK_ALL] ? INT64_MAX : USUAL_LIMIT;
    if (!command_number(&COMMAND_ERRORS_LIST, desk->invocation, LIMIT, INT64_MAX, &limit, err))
        return false;
    size_t count = desk->chosen.count < (size_t)limit ? desk->chosen.count : (size_t)limit;
    size_t printed = 0;
    int table_width = 0;
    Arena arena = {0};
    bool ok = true;
    for (size_t start = 0; ok && start < count; start += PAGE_ROWS) {
        arena_reset(&arena);
        PGresult *entries = entries_read(
            &desk->pg,
            id_set_literal(&desk->chosen, start,
                           count - start < PAGE_ROWS ? count - start : PAGE_ROWS, &arena),
            err);
        ok = entries != NULL;
        if (ok && desk->json)
            listing_print_json_rows(entries, printed ? ",\n" : "[");
        else if (ok)
            print_lines(desk, entries, &table_width, &arena);
        printed += (size_t)PQntuples(entries);
        PQclear(entries);
    }
    arena_free(&arena);
    if (ok && desk->json)
        puts(printed ? "]" : "[]");
    else if (ok && !desk->chosen.count)
        desk_print_none(desk);
    else if (ok && count < desk->chosen.count)
        printf("... and %zu more; see --all, or \"millrace errors summary\".\n",
               desk->chosen.count - count);
    return ok;
}

static Status run(const Invocation *invocation, Error *err)
{
    const char *state = invocation->options[STATE];
    if (state && strcmp(state, "failed") != 0 && strcmp(state, "held") != 0) {
        error_set(err, ERROR_USAGE, "--state needs failed or held, not \"%s\"", state);
        return STATUS_USAGE;
    }
    return desk_run(invocation, &(DeskJob){DESK_BROWSES, list, invocation->options[APPLY], state},
                    err);
}

const Command COMMAND_ERRORS_LIST = {
    .name = "errors list",
    .operands = "[ID...]",
    .summary = "list the parked transactions",
    .description =
        "Lists the error queue, oldest first. An entry has failed, or is held because it\n"
        "depends on one that has. Without --json or --all, it stops after 100.",
    .example = "millrace errors list --table orders --json | jq '.[].message'",
    .needs = NEEDS_TARGET,
    .options = {DESK_OPTIONS, [APPLY] = {"apply", 0, "NAME", "only those of this apply"},
                [STATE] = {"state", 0, "STATE", "only the failed, or the held"},
                [LIMIT] = {"limit", 'n', "N", "at most N"}},
    .run = run,
};
