#include "cli/errors/desk.h"
#include "cli/listing.h"
#include "cli/page.h"
#include "cli/render.h"
#include "common/memory.h"
#include "common/pg/quote.h"

#include <stdio.h>

enum { LIMIT = DESK_OWN };
enum { USUAL_LIMIT = 10 };

static void print_counts(const Desk *desk, const PGresult *counts, ArrayText *tables)
{
    const int widths[] = {-listing_width(counts, "resolved", "RESOLVED", 20),
                          listing_width(counts, "table", "TABLE", 28), 11, 0};
    for (int i = 0; i < PQntuples(counts); i++) {
        LcrTable name = {pg_text(counts, i, "schema_name"), pg_text(counts, i, "table_name")};
        if (desk->selection.table && !name_matches(*desk->selection.table, name))
            continue;
        if (desk->json) {
            fputs(tables->count ? ",\n" : "", stdout);
            page_json(pg_text(counts, i, "json"));
        } else {
            if (!tables->count)
                page_row(widths, PG_ARGS("RESOLVED", "TABLE", "CONFLICT", "METHOD"),
                         COUNT_OF(widths));
            page_row(widths,
                     PG_ARGS(pg_text(counts, i, "resolved"), pg_text(counts, i, "table"),
                             pg_text(counts, i, "conflict"), pg_text(counts, i, "method")),
                     COUNT_OF(widths));
        }
        array_text_add(tables, pg_text(counts, i, "table"));
    }
}

static void print_one(const PGresult *latest, int row, Arena *arena)
{
    static const int widths[] = {-10, 0};
    const char *json = pg_text(latest, row, "lcr");
    const char *target = pg_text(latest, row, "target_row");
    Buffer change = {0};
    Lcr lcr;
    Error ignored;
    if (lcr_decode(json, strlen(json), arena, &lcr, &ignored))
        render_change(&change, &lcr, arena);
    putchar('\n');
    page_paragraph(0, "%.19sZ %s, %s: %s", pg_text(latest, row, "resolved_at"),
                   pg_text(latest, row, "conflict"), pg_text(latest, row, "method"),
                   pg_bool(latest, row, "applied") ? "written" : "nothing written");
    page_row(widths, PG_ARGS("incoming", buffer_string(&change)), COUNT_OF(widths));
    page_row(widths, PG_ARGS("target had", *target ? target : "no such row"), COUNT_OF(widths));
    buffer_free(&change);
}

static bool print_conflicts(Desk *desk, Error *err)
{
    int64_t limit = USUAL_LIMIT;
    PGresult *counts = NULL;
    PGresult *latest = NULL;
    ArrayText tables = {0};
    if (!command_number(&COMMAND_ERRORS_CONFLICTS, desk->invocation, LIMIT, INT32_MAX, &limit,
                        err) ||
        (desk->exists && !(counts = entries_count_conflicts(&desk->pg, err))))
        return false;
    fputs(desk->json ? "{\"counts\":[" : "", stdout);
    print_counts(desk, counts, &tables);
    bool ok = !tables.count ||
              (latest = entries_read_conflicts(&desk->pg, array_text(&tables), limit, err));
    if (ok && desk->json) {
        fputs("],\n\"latest\":[", stdout);
        listing_print_json_rows(latest, "");
        puts("]}");
    } else if (ok && !tables.count) {
        puts("No conflict has been resolved.");
    }
    for (int i = 0; !desk->json && i < PQntuples(latest); i++)
        print_one(latest, i, &desk->arena);
    PQclear(counts);
    PQclear(latest);
    array_text_free(&tables);
    return ok;
}

static Status run(const Invocation *invocation, Error *err)
{
    return desk_run(invocation, &(DeskJob){DESK_BROWSES, print_conflicts}, err);
}

const Command COMMAND_ERRORS_CONFLICTS = {
    .name = "errors conflicts",
    .summary = "count and show the conflicts that were resolved",
    .description =
        "Counts the conflicts that the rule file resolved, and shows the latest with the\n"
        "row that the target had. The others are in the error queue.",
    .example = "millrace errors conflicts --table orders --limit 50",
    .needs = NEEDS_TARGET,
    .options = {[DESK_JSON] = {"json", 0, NULL, "print JSON"},
                [DESK_TABLE] = {"table", 0, "TABLE", "only in this table; * is a wildcard"},
                [LIMIT] = {"limit", 'n', "N", "show the latest N (default: 10)"}},
    .run = run,
};
