#include "admin/check/checker.h"
#include "admin/sql.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static const char *const PART_NAMES[] = {
    [CHECK_SOURCE] = "source", [CHECK_KAFKA] = "kafka", [CHECK_TARGET] = "target"};
static const char *const LEVEL_NAMES[] = {
    [CHECK_ERROR] = "error", [CHECK_ADVICE] = "advice", [CHECK_LEFT_OUT] = "left_out"};

const char *check_part_name(CheckPart part)
{
    return PART_NAMES[part];
}

CheckFinding *checker_add(Checker *checker, CheckLevel level, const char *message, const char *hint,
                          const char *sql)
{
    if (checker->is_skipped)
        return NULL;
    Arena *arena = checker->session->arena;
    CheckFinding *finding = ARENA_NEW(arena, CheckFinding, 1);
    *finding = (CheckFinding){
        .part = checker->part,
        .level = level,
        .message = arena_string(arena, message),
        .hint = hint && *hint ? arena_string(arena, hint) : NULL,
        .sql = sql && *sql ? arena_string(arena, sql) : NULL,
    };
    *checker->tail = finding;
    checker->tail = &finding->next;
    checker->result->error_count += level == CHECK_ERROR;
    return finding;
}

static CheckLevel level_named(const char *name)
{
    for (CheckLevel level = CHECK_ERROR; level < CHECK_LEFT_OUT; level++)
        if (strcmp(name, LEVEL_NAMES[level]) == 0)
            return level;
    assert(strcmp(name, LEVEL_NAMES[CHECK_LEFT_OUT]) == 0);
    return CHECK_LEFT_OUT;
}

bool checker_add_rows(Checker *checker, Pg *pg, const char *sql, const char *const *args,
                      Error *err)
{
    PGresult *rows =
        pg_query(pg, arena_format(checker->session->arena, "%s%s", sql_check_powerful_roles, sql),
                 args, err);
    if (!rows)
        return false;
    for (int i = 0; i < PQntuples(rows); i++) {
        const char *level = pg_text(rows, i, "level");
        bool is_missing_table = strcmp(level, "missing_table") == 0;
        CheckFinding *finding = checker_add(
            checker, is_missing_table ? CHECK_ERROR : level_named(level),
            pg_text(rows, i, "message"), pg_text(rows, i, "hint"), pg_text(rows, i, "sql"));
        if (finding)
            finding->is_missing_table = is_missing_table;
    }
    PQclear(rows);
    return true;
}

const char *checker_parameter(Checker *checker, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    const char *copy = arena_string(checker->session->arena, text);
    free(text);
    json_decref(value);
    return copy;
}

static bool check_part(Checker *checker, const CheckRequest *request, Error *err)
{
    const Config *config = request->config;
    checker->is_skipped = request->skips[checker->part];
    switch (checker->part) {
    case CHECK_SOURCE:
        /* Even if it is skipped, the source is read for its tables. */
        if (config->source && config->apply.captured)
            return check_source(checker, err);
        break;
    case CHECK_KAFKA:
        if (config->kafka.brokers && !checker->is_skipped)
            return check_kafka(checker, err);
        break;
    case CHECK_TARGET:
        if (config->target && !checker->is_skipped)
            return check_target(checker, err);
        break;
    }
    return true;
}

bool check_pipeline(const CheckRequest *request, Arena *arena, CheckResult *result, Error *err)
{
    AdminSession session = admin_session_new(request->config, request->cancel, arena);
    *result = (CheckResult){0};
    Checker checker = {.session = &session, .result = result, .tail = &result->findings};
    bool ok = admin_load_rules(&session, err);
    for (checker.part = CHECK_SOURCE; ok && checker.part <= CHECK_TARGET; checker.part++) {
        Error failure;
        if (!check_part(&checker, request, &failure)) {
            /* Even a skipped source's failure is shown, as the others were checked without it. */
            checker.is_skipped = false;
            checker_add(&checker, CHECK_ERROR, failure.message, failure.hint, NULL);
        }
        ok = cancel_check(request->cancel, err);
    }
    admin_session_free(&session);
    return ok;
}

json_t *check_result_json(const CheckResult *result)
{
    json_t *findings = json_array();
    for (const CheckFinding *finding = result->findings; finding; finding = finding->next)
        json_array_append_new(
            findings, json_pack("{ss ss ss ss? ss?}", "where", PART_NAMES[finding->part], "level",
                                LEVEL_NAMES[finding->level], "message", finding->message, "hint",
                                finding->hint, "sql", finding->sql));
    return json_pack("{sb so}", "ok", !result->error_count, "findings", findings);
}
