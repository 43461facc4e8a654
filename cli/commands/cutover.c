#include "admin/cutover/cutover.h"
#include "cli/comparison_print.h"
#include "cli/terminal.h"
#include "cli/timeout.h"
#include "common/text.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#define NOT_SAFE "it is not safe to cut over: "

static void explain_sequence(const CutoverResult *result, const char *role, const char *problem,
                             Error *err)
{
    command_set_finding(err, NOT_SAFE "sequence %s of the %s %s", result->sequence, role, problem);
    error_hint(err, "\"millrace check\" names the rights that are missing; grant them, and "
                    "restart capture.");
}

static Status explain_verdict(const CutoverResult *result, Arena *arena, Error *err)
{
    switch (result->verdict) {
    case CUTOVER_SAFE:
        return STATUS_OK;
    case CUTOVER_SOURCE_WRITTEN:
        command_set_finding(err, NOT_SAFE "the source is still being written to");
        if (*result->writers)
            error_detail(err, "These have written and not committed: %s.", result->writers);
        error_hint(err, "Stop the application's writes, and run cutover again.");
        break;
    case CUTOVER_TRANSACTIONS_PARKED:
        command_set_finding(err, NOT_SAFE "the error queue holds %" PRId64 " transaction%s",
                            result->parked, text_plural(result->parked));
        error_hint(err, "Retry or delete them; see \"millrace errors summary\".");
        break;
    case CUTOVER_SCHEMA_DIFFERS:
        command_set_finding(err, NOT_SAFE "%s",
                            comparison_describe_schema(&result->schema.findings, arena));
        error_hint(err,
                   "\"millrace verify --print-sql\" prints the script that fixes the target. If "
                   "its schema differs on purpose, use --skip-schema.");
        break;
    case CUTOVER_ROWS_DIFFER:
        command_set_finding(err, NOT_SAFE "%s", comparison_describe_rows(result->compared, arena));
        error_hint(err, "\"millrace resync TABLE\" copies a table again. If its rows differ on "
                        "purpose, verify the other tables, and use --skip-rows.");
        break;
    case CUTOVER_NOT_CARRIED:
        command_set_finding(err, NOT_SAFE "%s", result->carry_failure.message);
        error_hint(err, "%s", result->carry_failure.hint);
        break;
    case CUTOVER_SOURCE_SEQUENCE_UNREADABLE:
        explain_sequence(result, "source", "may not be read", err);
        break;
    case CUTOVER_TARGET_SEQUENCE_UNREADABLE:
        explain_sequence(result, "target", "may not be read", err);
        break;
    case CUTOVER_SEQUENCE_BEHIND:
        explain_sequence(result, "target", "is behind", err);
        error_detail(err, "%s on the target sets it.", result->setval);
        break;
    case CUTOVER_SEQUENCE_FAR_BEHIND:
        explain_sequence(result, "target", "is far behind, or has a range of its own", err);
        error_hint(err,
                   "If each side of the pair has a range, say so on the source with ALTER SEQUENCE "
                   "... START and the first value of its range. If not, run %s on the target.",
                   result->setval);
        break;
    }
    return STATUS_FOUND;
}

static void print_obstacle(const CutoverResult *result)
{
    if (result->verdict == CUTOVER_SCHEMA_DIFFERS)
        comparison_print_differences(&result->schema.findings);
    for (size_t i = 0; result->verdict == CUTOVER_ROWS_DIFFER && i < result->compared.count; i++)
        if (result->compared.items[i].state != VERIFY_EQUAL)
            comparison_print_table(&result->compared.items[i]);
}

static void print_rows(const CutoverRequest *request, const CutoverResult *result)
{
    size_t compared = result->compared.count;
    size_t relied = result->relied_count;
    if (request->skips_rows)
        puts("The rows were NOT compared.");
    else if (compared || !relied)
        printf("The rows of %zu table%s were compared, and are equal.\n", compared,
               text_plural((int64_t)compared));
    if (relied)
        terminal_paragraph(0, "For the rows of %zu table%s this relies on the verify of %s.",
                           relied, text_plural((int64_t)relied), result->relied_since);
}

static void print_safe(const CutoverRequest *request, const CutoverResult *result)
{
    puts("Writes have stopped, the target has them all on disk, and nothing is parked.");
    puts(request->skips_schema ? "The schemas were NOT compared. The sequences are set."
                               : "The schemas agree, and the sequences are set.");
    if (!request->skips_schema && findings_has_left_out(&result->schema.findings))
        comparison_print_tolerated(&result->schema.findings);
    print_rows(request, result);
    if (result->carried.first)
        puts("Carried now:");
    for (const CarryItem *item = result->carried.first; item; item = item->next) {
        if (item->kind == CARRY_LARGE_OBJECTS)
            terminal_paragraph(2, "%s (%" PRId64 ")", item->what, result->large_object_count);
        else
            terminal_paragraph(2, "%s", item->what);
    }
    if (!request->skips_schema && !result->schema.is_whole_database)
        puts("The database's own settings and grants were left out, as only a part of it moves.");
    printf("%s safe to switch the application to the target.\n",
           request->skips_schema || request->skips_rows ? "As far as was compared, it is"
                                                        : "It is");
}

static json_t *result_json(const CutoverRequest *request, const CutoverResult *result,
                           const char *reason)
{
    json_t *rows = request->skips_rows
                       ? NULL
                       : json_pack("{so sI ss?}", "tables", verified_tables_json(result->compared),
                                   "relied_on", (json_int_t)result->relied_count, "verified_at",
                                   result->relied_since);
    return json_pack("{sb ss? so? so? so}", "safe", reason == NULL, "reason", reason, "schema",
                     result->has_compared_schema ? findings_json(&result->schema.findings) : NULL,
                     "rows", rows, "carried",
                     reason ? json_array() : carry_list_json(&result->carried));
}

static Status assess(const Invocation *invocation, const Cancel *cancel, Error *err)
{
    CutoverRequest request = {.config = invocation->config,
                              .cancel = cancel,
                              .quiet_seconds = CUTOVER_DEFAULT_QUIET_SECONDS,
                              .skips_schema = option_given(invocation, "skip-schema"),
                              .skips_rows = option_given(invocation, "skip-rows")};
    if (!option_number(invocation, "quiet-for", INT32_MAX, &request.quiet_seconds, err) ||
        !comparison_read_jobs(invocation, &request.rows, err))
        return STATUS_USAGE;
    CutoverResult result;
    bool ok = cutover_assess(&request, &result, err);
    Status status = ok ? explain_verdict(&result, &result.arena, err) : command_failed(err);
    if (option_given(invocation, "json") && result.has_started)
        terminal_value(result_json(&request, &result, status == STATUS_OK ? NULL : err->message));
    else if (status == STATUS_OK)
        print_safe(&request, &result);
    else if (ok)
        print_obstacle(&result);
    cutover_result_free(&result);
    return status;
}

static Status run(const Invocation *invocation, Error *err)
{
    return timeout_run(invocation, assess, err);
}

const Command COMMAND_CUTOVER = {
    .name = "cutover",
    .summary = "say whether the application can switch to the target",
    .description =
        "Run it once the application has stopped writing, with the pipeline still up. It\n"
        "waits for the target to catch up, and compares the schemas, and the rows that no\n"
        "verify of the last 24 hours covers. It then carries what the stream cannot:\n"
        "unlogged tables, large objects and the contents of materialized views. Returns\n"
        "0 if it is safe to switch, and 4 if not.",
    .example = "millrace cutover --timeout 600 && ./switch-to-target",
    .needs = NEEDS_SOURCE | NEEDS_TARGET,
    .options = {JSON_OPTION,
                {.name = "quiet-for",
                 .value = "SECONDS",
                 .help = "how long to watch for writes (default: 5)"},
                {.name = "skip-schema", .help = "accept a schema that differs"},
                {.name = "skip-rows", .help = "do not compare the rows"},
                JOBS_OPTION,
                TIMEOUT_OPTION},
    .run = run,
};
