#include "admin/status/status.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "common/memory.h"
#include "common/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WATCH_MS = 1000, LABEL_WIDTH = 9 };

static const TerminalColumn STAGE_COLUMNS[] = {
    {.title = "", .min_width = LABEL_WIDTH},
    {.title = "STATE", .min_width = 11},
    {.title = "LAG", .min_width = 8, .align_right = true},
    {.title = "RECORDS", .min_width = 10, .align_right = true},
    {.title = "TXN/S", .min_width = 8, .align_right = true},
    {.title = "CHANGES/S", .min_width = 9, .align_right = true},
    {.title = "PROCESS"},
};

static const char *format_number(double value, Arena *arena)
{
    return isnan(value) || value == COUNT_UNKNOWN ? "-" : arena_format(arena, "%.0f", value);
}

static const char *format_age(double seconds, Arena *arena)
{
    if (isnan(seconds))
        return "-";
    long long whole = (long long)seconds;
    if (whole < 120)
        return arena_format(arena, "%.1f s", seconds);
    if (whole < 7200)
        return arena_format(arena, "%lldm %02llds", whole / 60, whole % 60);
    return arena_format(arena, "%lldh %02lldm", whole / 3600, whole / 60 % 60);
}

static const char *format_bytes(int64_t bytes, Arena *arena)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    double size = bytes == COUNT_UNKNOWN ? 0 : (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    return arena_format(arena, "%.*f %s", unit && size < 10, size, units[unit]);
}

static void print_stage(TerminalTable *table, const char *name, const StageSummary *stage,
                        Arena *arena)
{
    if (!stage->is_configured)
        return;
    const char *process =
        stage->host ? arena_format(arena, "%" PRId64 "@%s", stage->pid, stage->host) : "";
    if (stage->standbys)
        process = arena_format(arena, "+%" PRId64 " standby, %s", stage->standbys, process);
    const char *cells[] = {name,
                           stage->state,
                           format_age(stage->lag_seconds, arena),
                           format_number((double)stage->lag_records, arena),
                           format_number(stage->transactions_per_second, arena),
                           format_number(stage->changes_per_second, arena),
                           process};
    terminal_table_add(table, cells);
    terminal_table_print(table);
    if (stage->reason)
        terminal_paragraph(LABEL_WIDTH + 2, "%s", stage->reason);
}

static void print_line(const char *label, const char *text)
{
    static const TerminalColumn columns[] = {{.min_width = LABEL_WIDTH}, {0}};
    TerminalTable *table = terminal_table_new(columns, COUNT_OF(columns));
    terminal_table_add(table, (const char *[]){label, text});
    terminal_table_print(table);
    terminal_table_free(table);
}

static void print_source(const CaptureSummary *capture, Arena *arena)
{
    int64_t tables = capture->tables_copied + capture->tables_remaining;
    int64_t rows = capture->copy_rows;
    int64_t expected = capture->copy_expected_rows;
    const char *progress = "";
    if (rows > 0 && rows < expected)
        progress = arena_format(arena, "; %" PRId64 " of about %" PRId64 " rows (%" PRId64 "%%)",
                                rows, expected, rows * 100 / expected);
    else if (rows > 0)
        progress = arena_format(arena, "; %" PRId64 " rows", rows);
    if (capture->tables_copied != COUNT_UNKNOWN)
        print_line("copy",
                   arena_format(arena, "%" PRId64 " of %" PRId64 " table%s%s",
                                capture->tables_copied, tables, text_plural(tables), progress));
    if (capture->retained_wal_bytes != COUNT_UNKNOWN)
        print_line("WAL", arena_format(arena, "%s retained, %s not yet confirmed",
                                       format_bytes(capture->retained_wal_bytes, arena),
                                       format_bytes(capture->lag_bytes, arena)));
}

static void print_topic(const TopicSummary *topic, Arena *arena)
{
    int64_t records = topic->end_offset - topic->first_offset;
    if (topic->problem) {
        print_line("topic", topic->name);
        terminal_paragraph(LABEL_WIDTH + 2, "%s", topic->problem);
    } else {
        print_line("topic", arena_format(arena, "%s, %" PRId64 " record%s", topic->name, records,
                                         text_plural(records)));
    }
}

static void print_server(const json_t *server, Arena *arena)
{
    const json_t *blocker = json_array_get(json_object_get(server, "blocked_by"), 0);
    const json_t *other = json_object_get(server, "waits_for_server");
    json_int_t txns = json_integer_value(json_object_get(server, "transactions"));
    json_int_t changes = json_integer_value(json_object_get(server, "changes"));
    const char *text = json_string_value(json_object_get(server, "state"));
    if (blocker)
        text = arena_format(arena, "waiting for a lock of pid %lld", json_integer_value(blocker));
    if (json_is_number(other))
        text = arena_format(arena, "%s (server %lld)", text, json_integer_value(other));
    if (txns)
        text = arena_format(arena, "%s: %lld txn%s, %lld change%s", text, txns, text_plural(txns),
                            changes, text_plural(changes));
    print_line(
        arena_format(arena, "server %lld", json_integer_value(json_object_get(server, "server"))),
        text);
}

static void print_target(const ApplySummary *apply, Arena *arena)
{
    if (apply->failed + apply->held > 0)
        print_line("parked", arena_format(arena,
                                          "%" PRId64 " failed, %" PRId64
                                          " held; see \"millrace errors summary\"",
                                          apply->failed, apply->held));
    else if (apply->failed != COUNT_UNKNOWN)
        print_line("parked", "none");
    size_t count = json_array_size(apply->servers);
    size_t idle = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *server = json_array_get(apply->servers, i);
        if (text_same(json_string_value(json_object_get(server, "state")), "idle"))
            idle++;
        else
            print_server(server, arena);
    }
    if (idle)
        print_line("servers", arena_format(arena, "%zu of %zu idle", idle, count));
}

static void print_versions(const char *capture, const char *apply, Arena *arena)
{
    if (capture && apply)
        print_line("version", arena_format(arena, "capture %s, apply %s", capture, apply));
    else if (capture)
        print_line("version", arena_format(arena, "capture %s", capture));
    else if (apply)
        print_line("version", arena_format(arena, "apply %s", apply));
}

static void print_drift(const SchemaDrift *drift, Arena *arena)
{
    if (drift->problem)
        print_line("schema", arena_format(arena, "not compared: %s", drift->problem));
    else if (drift->count)
        print_line("schema", arena_format(arena,
                                          "has drifted, as DDL is not replicated: %s (%" PRId64
                                          " in all); see \"millrace verify --schema\"",
                                          drift->first, drift->count));
    else
        print_line("schema", "no drift; DDL is not replicated");
}

/* What is parked comes before the lag, so that it stays on the first line of a narrow terminal. */
static void print_headline(const StatusSummary *summary, Arena *arena)
{
    const char *parked = "";
    const char *lag = "";
    if (summary->parked > 0)
        parked = arena_format(arena, ", %" PRId64 " parked (oldest %s)", summary->parked,
                              format_age(summary->apply.oldest_parked_seconds, arena));
    if (!isnan(summary->lag_seconds))
        lag = arena_format(arena, ", %s%s behind", *parked ? "the rest " : "",
                           format_age(summary->lag_seconds, arena));
    terminal_paragraph(0, "%s: %s%s%s%s", summary->pipeline, summary->state, parked,
                       summary->drift.first ? ", schema drift" : "", lag);
}

static void print_summary(const StatusSummary *summary, Arena *arena)
{
    print_headline(summary, arena);
    putchar('\n');
    TerminalTable *stages = terminal_table_new(STAGE_COLUMNS, COUNT_OF(STAGE_COLUMNS));
    print_stage(stages, "capture", &summary->capture.stage, arena);
    print_stage(stages, "apply", &summary->apply.stage, arena);
    terminal_table_free(stages);
    putchar('\n');
    if (summary->capture.stage.is_configured)
        print_source(&summary->capture, arena);
    if (summary->topic.is_configured)
        print_topic(&summary->topic, arena);
    if (summary->apply.stage.is_configured)
        print_target(&summary->apply, arena);
    if (summary->drift.is_watched)
        print_drift(&summary->drift, arena);
    print_versions(summary->capture.stage.version, summary->apply.stage.version, arena);
}

static Status report_health(const StatusSummary *summary, HealthLimits limits, Error *err)
{
    double max_lag_seconds = (double)limits.max_lag_ms / 1000;
    if (limits.max_lag_ms == COUNT_UNKNOWN && limits.max_errors == COUNT_UNKNOWN)
        return STATUS_OK;
    switch (status_summary_health(summary, limits)) {
    case HEALTH_OK:
        return STATUS_OK;
    case HEALTH_NOT_REPLICATING:
        command_set_finding(err, "the pipeline is not replicating (%s): %s", summary->state,
                            summary->reason);
        break;
    case HEALTH_LAG_UNKNOWN:
        command_set_finding(err, "the lag is not known");
        break;
    case HEALTH_LAG_TOO_HIGH:
        command_set_finding(err, "the lag is %.1f seconds, and --max-lag is %g",
                            summary->lag_seconds, max_lag_seconds);
        break;
    case HEALTH_PARKED_TOO_OLD:
        command_set_finding(
            err, "the oldest parked transaction is %.1f seconds old, and --max-lag is %g",
            summary->apply.oldest_parked_seconds, max_lag_seconds);
        error_hint(err, "See \"millrace errors summary\".");
        break;
    case HEALTH_TOO_MANY_PARKED:
        command_set_finding(
            err, "the error queue holds %" PRId64 " transaction%s, and --max-errors is %" PRId64,
            summary->parked, text_plural(summary->parked), limits.max_errors);
        error_hint(err, "See \"millrace errors summary\".");
        break;
    }
    return STATUS_FOUND;
}

static Status show_once(const Invocation *invocation, StatusCollector *collector,
                        HealthLimits limits, bool is_first, Error *err)
{
    Arena arena = {0};
    StatusSummary summary;
    if (!status_collect(collector, &arena, &summary, err)) {
        arena_free(&arena);
        return STATUS_FAILED;
    }
    if (option_given(invocation, "json")) {
        terminal_value(status_summary_json(&summary));
    } else {
        if (option_given(invocation, "watch") && isatty(STDOUT_FILENO))
            fputs("\033[H\033[J", stdout);
        else if (!is_first)
            putchar('\n');
        print_summary(&summary, &arena);
    }
    Status status = report_health(&summary, limits, err);
    status_summary_free(&summary);
    arena_free(&arena);
    return status;
}

static bool read_limits(const Invocation *invocation, HealthLimits *limits, Error *err)
{
    const char *lag = option_value(invocation, "max-lag");
    char *end = NULL;
    double seconds = lag ? strtod(lag, &end) : 0;
    *limits = (HealthLimits){.max_lag_ms = COUNT_UNKNOWN, .max_errors = COUNT_UNKNOWN};
    if (lag && end != lag && (!*end || strcmp(end, "s") == 0) && seconds >= 0 && seconds < 1e9)
        limits->max_lag_ms = (int64_t)(seconds * 1000);
    else if (!option_duration(invocation, "max-lag", &limits->max_lag_ms, err))
        return false;
    if (!option_number(invocation, "max-errors", INT64_MAX, &limits->max_errors, err))
        return false;
    if (limits->max_errors == COUNT_UNKNOWN || invocation->config->target)
        return true;
    error_set(err, ERROR_USAGE, "--max-errors needs the error queue, but %s names no target",
              invocation->config->path);
    return FAIL_HINT(err, "Add the target, or leave --max-errors out.");
}

static Status run(const Invocation *invocation, Error *err)
{
    bool watches = option_given(invocation, "watch");
    HealthLimits limits;
    if (!read_limits(invocation, &limits, err))
        return STATUS_USAGE;
    StatusRequest request = {.config = invocation->config, .cancel = invocation->stop};
    StatusCollector *collector = status_collector_new(&request, err);
    if (!collector)
        return command_failed(err);
    Status status = show_once(invocation, collector, limits, true, err);
    while (watches && status == STATUS_OK && fflush(stdout) == 0) {
        if (!cancel_sleep(invocation->stop, WATCH_MS, err))
            break;
        status = show_once(invocation, collector, limits, false, err);
    }
    status_collector_free(collector);
    return watches && cancel_requested(invocation->stop) ? STATUS_OK : status;
}

const Command COMMAND_STATUS = {
    .name = "status",
    .summary = "show the state and the lag of each stage",
    .description =
        "Shows what capture and apply are doing or waiting for, the lag of each, and the\n"
        "parked transactions. If a server is unreachable, it shows the rest. It changes\n"
        "nothing. With a limit it is a health check: it returns 4 if the limit is\n"
        "exceeded, if the pipeline is neither copying nor streaming, or if a server does\n"
        "not answer. A parked transaction counts for --max-lag too.",
    .example = "millrace status --max-lag 30 --max-errors 0",
    .options = {{.name = "watch", .letter = 'w', .help = "show it again every second"},
                {.name = "max-lag",
                 .value = "SECONDS",
                 .help = "fail if anything unapplied is older; also 5m or 1h"},
                {.name = "max-errors",
                 .value = "N",
                 .help = "fail if more transactions are parked"},
                JSON_OPTION},
    .run = run,
};
