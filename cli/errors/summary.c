#include "cli/errors/desk.h"
#include "cli/listing.h"
#include "cli/page.h"
#include "common/memory.h"

#include <stdio.h>

enum { APPLY = DESK_OWN };

static bool has_other_applies(const Desk *desk, const PGresult *causes)
{
    for (int i = 0; i < PQntuples(causes); i++)
        if (strcmp(pg_text(causes, i, "apply"), desk->config->apply.name) != 0)
            return true;
    return false;
}

static void print_causes(Desk *desk, const PGresult *causes)
{
    const int widths[] = {listing_width(causes, "apply", "APPLY", 12),
                          -listing_width(causes, "failed", "FAILED", 20),
                          -listing_width(causes, "held", "HELD", 20),
                          -listing_width(causes, "first_id", "FIRST", 20),
                          listing_width(causes, "table", "TABLE", 24),
                          0};
    size_t skip = !has_other_applies(desk, causes);
    page_row(widths + skip, PG_ARGS("APPLY", "FAILED", "HELD", "FIRST", "TABLE", "CAUSE") + skip,
             COUNT_OF(widths) - skip);
    for (int i = 0; i < PQntuples(causes); i++)
        page_row(widths + skip,
                 PG_ARGS(pg_text(causes, i, "apply"), pg_text(causes, i, "failed"),
                         pg_text(causes, i, "held"), pg_text(causes, i, "first_id"),
                         pg_text(causes, i, "table"), desk_cause(causes, i, &desk->arena)) +
                     skip,
                 COUNT_OF(widths) - skip);
    printf("\nNext: millrace errors show %s\n", pg_text(causes, 0, "first_id"));
}

static bool summarize(Desk *desk, Error *err)
{
    PGresult *causes = NULL;
    if (desk->chosen.count &&
        !(causes = entries_summarize(
              &desk->pg, id_set_literal(&desk->chosen, 0, SIZE_MAX, &desk->arena), err)))
        return false;
    if (desk->json) {
        listing_print_json_rows(causes, "[");
        puts(PQntuples(causes) ? "]" : "[]");
    } else if (PQntuples(causes)) {
        print_causes(desk, causes);
    } else if (desk->chosen.count) {
        printf(
            "None of these %zu has failed itself; \"millrace errors list\" says what holds them.\n",
            desk->chosen.count);
    } else {
        desk_print_none(desk);
    }
    PQclear(causes);
    return true;
}

static Status run(const Invocation *invocation, Error *err)
{
    return desk_run(invocation, &(DeskJob){DESK_BROWSES, summarize, invocation->options[APPLY]},
                    err);
}

const Command COMMAND_ERRORS_SUMMARY = {
    .name = "errors summary",
    .operands = "[ID...]",
    .summary = "group the error queue by cause",
    .description = "Prints a line for each cause: how many transactions failed of it, how many\n"
                   "more are held behind those, and the id of the first.",
    .example = "millrace errors summary",
    .needs = NEEDS_TARGET,
    .options = {DESK_OPTIONS, [APPLY] = {"apply", 0, "NAME", "only those of this apply"}},
    .run = run,
};
