#include "admin/verify/verify.h"
#include "cli/comparison_print.h"
#include "cli/terminal.h"
#include "cli/timeout.h"

#include <stdio.h>

typedef enum { OUTPUT_TEXT, OUTPUT_JSON, OUTPUT_SQL } Output;

static void print_schema(const VerifyResult *result, Output output)
{
    if (output == OUTPUT_SQL) {
        Arena arena = {0};
        terminal_script("%s", findings_script(result->schema, &arena));
        arena_free(&arena);
    }
    if (output != OUTPUT_TEXT)
        return;
    if (result->schema->differences.count)
        comparison_print_differences(result->schema);
    else if (findings_has_left_out(result->schema))
        puts("The target has the schema that the rules select, except for what is left out below.");
    else
        puts("The target has all of the source's schema that the rules select.");
    comparison_print_tolerated(result->schema);
    if (result->carried.first)
        puts("Only cutover carries, and then compares:");
    for (const CarryItem *item = result->carried.first; item; item = item->next)
        terminal_paragraph(2, "%s", item->what);
    fflush(stdout);
}

static void give_hint(const VerifyResult *result, bool schema_differs, Error *err)
{
    if (result->stopped_stage)
        error_hint(err,
                   "This may be only lag, since %s is not running. Start it, and verify again.",
                   result->stopped_stage);
    else if (result->parked)
        error_hint(err, "The error queue is not empty; see \"millrace errors summary\".");
    else if (verified_tables_count(result->tables, VERIFY_DIFFERENT))
        error_hint(err, "\"millrace resync TABLE\" copies a table again.");
    else if (schema_differs)
        error_hint(err, "--print-sql prints only the script that fixes the schema. --rows leaves "
                        "out a schema that differs on purpose.");
}

static Status explain(const VerifyResult *result, Error *err)
{
    Arena arena = {0};
    bool schema_differs = result->schema && result->schema->differences.count;
    const char *schema = schema_differs ? comparison_describe_schema(result->schema, &arena) : "";
    const char *rows = comparison_describe_rows(result->tables, &arena);
    bool only_failed = !schema_differs && verified_tables_count(result->tables, VERIFY_FAILED) &&
                       !verified_tables_count(result->tables, VERIFY_DIFFERENT);
    if (only_failed)
        error_set(err, ERROR_SETUP, "%s", rows);
    else
        command_set_finding(err, "%s%s%s", schema, schema_differs && rows ? "; " : "",
                            rows ? rows : "");
    give_hint(result, schema_differs, err);
    arena_free(&arena);
    return only_failed ? STATUS_FAILED : STATUS_FOUND;
}

static Status conclude(const VerifyResult *result, Output output, Error *err)
{
    if (output == OUTPUT_JSON)
        terminal_value(verify_result_json(result));
    if (!verify_result_is_equal(result))
        return explain(result, err);
    if (output == OUTPUT_TEXT && result->has_compared_rows)
        puts(result->tables.count ? "No difference was found." : "The rules replicate no table.");
    return STATUS_OK;
}

static Status compare(Verifier *verifier, const Invocation *invocation, RowVerifyOptions *rows,
                      Error *err)
{
    Output output = option_given(invocation, "json") ? OUTPUT_JSON : OUTPUT_TEXT;
    output = option_given(invocation, "print-sql") ? OUTPUT_SQL : output;
    rows->on_table = output == OUTPUT_TEXT ? comparison_print_table : NULL;
    if (!option_given(invocation, "rows")) {
        if (!verifier_compare_schemas(verifier, err))
            return command_failed(err);
        print_schema(verifier_result(verifier), output);
    }
    if (!option_given(invocation, "schema") && output != OUTPUT_SQL &&
        !verifier_compare_rows(verifier, rows, err))
        return command_failed(err);
    return conclude(verifier_result(verifier), output, err);
}

static bool read_options(const Invocation *invocation, RowVerifyOptions *rows, Error *err)
{
    bool prints_sql = option_given(invocation, "print-sql");
    if (option_given(invocation, "rows") && (option_given(invocation, "schema") || prints_sql))
        return FAIL(err, ERROR_USAGE, "--rows goes with neither --schema nor --print-sql");
    if (prints_sql && option_given(invocation, "json"))
        return FAIL(err, ERROR_USAGE, "--print-sql does not go with --json, which has the script");
    return comparison_read_jobs(invocation, rows, err) &&
           option_number(invocation, "limit", INT32_MAX, &rows->key_limit, err);
}

static Status verify(const Invocation *invocation, const Cancel *cancel, Error *err)
{
    VerifyRequest request = {
        .config = invocation->config, .cancel = cancel, .tables = invocation->operands};
    RowVerifyOptions rows;
    if (!read_options(invocation, &rows, err))
        return STATUS_USAGE;
    Verifier *verifier = verifier_new(&request, err);
    if (!verifier)
        return command_failed(err);
    Status status = compare(verifier, invocation, &rows, err);
    verifier_free(verifier);
    return status;
}

static Status run(const Invocation *invocation, Error *err)
{
    return timeout_run(invocation, verify, err);
}

const Command COMMAND_VERIFY = {
    .name = "verify",
    .operands = "[TABLE...]",
    .summary = "compare the target with the source, while writes go on",
    .description =
        "Compares the target's schema and rows with what the rules make of the source's.\n"
        "It prints the SQL that fixes the schema, and the keys of the rows that differ.\n"
        "Lag is not reported as a difference. Returns 4 if there is a difference, or if\n"
        "some rows could not be compared.",
    .example = "millrace verify sales.orders 'hr.*'",
    .needs = NEEDS_SOURCE | NEEDS_TARGET,
    .options = {JSON_OPTION,
                {.name = "schema", .help = "compare only the schemas"},
                {.name = "rows", .help = "compare only the rows"},
                {.name = "print-sql", .help = "print only the script that fixes the schema"},
                {.name = "limit",
                 .letter = 'n',
                 .value = "N",
                 .help = "name at most N keys of each table (default: 10)"},
                JOBS_OPTION,
                TIMEOUT_OPTION},
    .run = run,
};
