#include "admin/copy_schema/copy_schema.h"
#include "cli/comparison_print.h"
#include "cli/terminal.h"
#include "common/text.h"

#include <stdio.h>

static void print_summary(const CopySchemaResult *result)
{
    printf("Created %d table%s on the target, which had %d already.\n", result->created,
           text_plural(result->created), result->present);
    if (result->updated)
        printf("Made %d change%s that the source's schema has had since the last copy.\n",
               result->updated, text_plural(result->updated));
    if (result->remaining.differences.count)
        comparison_print_differences(&result->remaining);
    comparison_print_tolerated(&result->remaining);
}

static Status report(const Invocation *invocation, CopySchemaResult *result, Error *err)
{
    if (option_given(invocation, "print")) {
        for (size_t i = 0; i < result->statements.count; i++)
            terminal_script("%s;\n\n", result->statements.names[i]);
    } else if (option_given(invocation, "json")) {
        terminal_value(copy_schema_result_json(result));
    } else {
        print_summary(result);
    }
    if (!result->remaining.differences.count)
        return STATUS_OK;
    command_set_finding(err, "the target's schema is not complete: %s",
                        comparison_describe_schema(&result->remaining, &result->arena));
    error_hint(err, "Fix the causes and run copy-schema again, or run the script that \"millrace "
                    "verify --print-sql\" prints.");
    return STATUS_FOUND;
}

static Status run(const Invocation *invocation, Error *err)
{
    CopySchemaRequest request = {.config = invocation->config,
                                 .cancel = invocation->stop,
                                 .pg_dump = option_value(invocation, "pg-dump"),
                                 .is_dry_run = option_given(invocation, "print")};
    CopySchemaResult result;
    Status status;
    if (copy_schema_run(&request, &result, err))
        status = report(invocation, &result, err);
    else
        status = err->kind == ERROR_DATA ? STATUS_FOUND : command_failed(err);
    copy_schema_result_free(&result);
    return status;
}

const Command COMMAND_COPY_SCHEMA = {
    .name = "copy-schema",
    .summary = "give the target the source's schema, with pg_dump",
    .description =
        "Creates the tables that the rules select, as the rules transform them, with\n"
        "their indexes, types, functions, views, owners and grants. Run again, it brings\n"
        "what it has created up to date, and never drops data. Returns 4 if the target\n"
        "still lacks something.",
    .example = "millrace copy-schema",
    .needs = NEEDS_SOURCE | NEEDS_TARGET,
    .options = {JSON_OPTION,
                {.name = "print", .help = "print the script instead of running it"},
                {.name = "pg-dump", .value = "PROGRAM", .help = "the pg_dump to use"}},
    .run = run,
};
