/* Tests whether the source, Kafka and the target have what the pipeline needs, and says how to fix
 * what they lack. It changes nothing. Thread: any. */
#pragma once

#include "common/cancel.h"
#include "common/config/config.h"

#include <jansson.h>

typedef enum { CHECK_SOURCE, CHECK_KAFKA, CHECK_TARGET } CheckPart;
enum { CHECK_PART_COUNT = CHECK_TARGET + 1 };

typedef enum {
    CHECK_ERROR, /* It would keep the pipeline from running. */
    CHECK_ADVICE,
    CHECK_LEFT_OUT, /* Something will not be replicated. */
} CheckLevel;

typedef struct {
    const Config *config;
    const Cancel *cancel;
    bool skips[CHECK_PART_COUNT];
} CheckRequest;

typedef struct CheckFinding {
    struct CheckFinding *next;
    CheckPart part;
    CheckLevel level;
    const char *message;
    const char *hint; /* Or NULL. */
    const char *sql;  /* The fix, or NULL. */
    bool is_missing_table;
    bool is_script;  /* That is too long for any output but a script. */
    bool is_advised; /* A script runs it, although it is only advice. */
} CheckFinding;

typedef struct {
    CheckFinding *findings; /* In the order of their parts. */
    int error_count;
} CheckResult;

/* A server that cannot be reached is a finding. It fails only if it is cancelled, or a rule file
 * is invalid. The result is in `arena`. */
bool check_pipeline(const CheckRequest *request, Arena *arena, CheckResult *result, Error *err);
/* "source", "kafka" or "target". */
const char *check_part_name(CheckPart part);
/* Returns a new document, as `check --json` prints it. */
json_t *check_result_json(const CheckResult *result);
