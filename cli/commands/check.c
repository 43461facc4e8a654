#include "admin/check/check.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "common/text.h"

#include <stdio.h>

/* Not wrapped, so that it can be pasted. */
static void print_line(const char *lead, const char *text)
{
    Buffer line = {0};
    text_add_printable(&line, text);
    printf("%s%s\n", lead, buffer_string(&line));
    buffer_free(&line);
}

static void print_finding(const CheckFinding *finding, bool begins_part)
{
    static const char *const levels[] = {
        [CHECK_ERROR] = "ERROR", [CHECK_ADVICE] = "advice", [CHECK_LEFT_OUT] = "not replicated"};
    if (begins_part)
        printf("%s:\n", check_part_name(finding->part));
    terminal_paragraph(2, "%s: %s", levels[finding->level], finding->message);
    if (finding->hint)
        terminal_paragraph(4, "%s", finding->hint);
    if (finding->sql && !finding->is_script)
        print_line("    ", finding->sql);
}

/* Advice stays in comments, for the administrator to choose from. */
static void print_finding_as_sql(const CheckFinding *finding, bool begins_part)
{
    if (begins_part)
        printf("-- ==== %s ====\n", check_part_name(finding->part));
    print_line("-- ", finding->message);
    if (finding->hint)
        print_line("-- ", finding->hint);
    if (finding->sql && (finding->level == CHECK_ERROR || finding->is_advised))
        terminal_script("%s\n", finding->sql);
    else if (finding->sql)
        print_line("-- ", finding->sql);
    putchar('\n');
}

static void print_result(const CheckResult *result, bool as_sql)
{
    const CheckFinding *previous = NULL;
    for (const CheckFinding *finding = result->findings; finding; finding = finding->next) {
        bool begins_part = !previous || previous->part != finding->part;
        if (as_sql)
            print_finding_as_sql(finding, begins_part);
        else
            print_finding(finding, begins_part);
        previous = finding;
    }
    if (!as_sql && !result->error_count)
        puts("Nothing stands in the way.");
}

static Status report(const Invocation *invocation, const CheckResult *result, Error *err)
{
    bool as_sql = option_given(invocation, "print-sql");
    if (option_given(invocation, "json"))
        terminal_value(check_result_json(result));
    else
        print_result(result, as_sql);
    if (!result->error_count)
        return STATUS_OK;
    command_set_finding(err, "%d finding%s would keep the pipeline from running",
                        result->error_count, text_plural(result->error_count));
    if (!as_sql)
        error_hint(err, "--print-sql gives the fixes as a script for an administrator.");
    return STATUS_FOUND;
}

static Status run(const Invocation *invocation, Error *err)
{
    CheckRequest request = {.config = invocation->config, .cancel = invocation->stop};
    const char *only = option_value(invocation, "only");
    bool skips_all = true;
    for (CheckPart part = CHECK_SOURCE; part <= CHECK_TARGET; part++) {
        request.skips[part] = only && !text_same(only, check_part_name(part));
        skips_all &= request.skips[part];
    }
    if (skips_all) {
        error_set(err, ERROR_USAGE, "--only needs source, kafka or target, not \"%s\"", only);
        return STATUS_USAGE;
    }
    Arena arena = {0};
    CheckResult result;
    Status status = check_pipeline(&request, &arena, &result, err)
                        ? report(invocation, &result, err)
                        : command_failed(err);
    arena_free(&arena);
    return status;
}

const Command COMMAND_CHECK = {
    .name = "check",
    .summary = "test what the pipeline needs, and say how to fix it",
    .description =
        "Checks the source, Kafka and the target, lists what will not be replicated, and\n"
        "gives the SQL or the setting that fixes each finding. It changes nothing.\n"
        "Returns 4 if something would keep the pipeline from running, and 0 if there is\n"
        "only advice.",
    .example = "millrace check --print-sql --only source > fix-source.sql",
    .needs = NEEDS_SOURCE_IF_CAPTURED | NEEDS_TARGET_OR_RULES,
    .options = {JSON_OPTION,
                {.name = "print-sql", .help = "print the fixes as a script"},
                {.name = "only", .value = "PART", .help = "only the source, kafka or the target"}},
    .run = run,
};
