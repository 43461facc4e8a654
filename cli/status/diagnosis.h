/* What the facts add up to, as the document that `status --json` prints. Pure. */
#pragma once
#include "cli/status/facts.h"
#include "common/error.h"

typedef struct {
    int64_t max_lag_ms; /* Either may be UNKNOWN, for no limit. */
    int64_t max_errors;
} Limits;

json_t *diagnosis_make(const char *pipeline, const Facts *facts, Arena *arena);
/* Fails with ERROR_FOUND unless the pipeline is at work and within the limits. */
bool diagnosis_check(const json_t *diagnosis, Limits limits, Error *err);
