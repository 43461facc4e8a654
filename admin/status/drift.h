/* Compares the schemas for `status`, where no event trigger puts the source's DDL into the stream.
 * Thread: the collector's. */
#pragma once

#include "admin/status/summary.h"
#include "common/cancel.h"
#include "common/config/config.h"

/* A zeroed one is ready. It keeps its last result, since a comparison is too much work to repeat
 * every second. */
typedef struct {
    int64_t due_ms;
    SchemaDrift last;
    Arena arena;
} DriftWatch;

/* Both databases must have answered just now. Lends the result's strings until the next call. */
SchemaDrift drift_watch_read(DriftWatch *watch, const Config *config, const Cancel *cancel);
void drift_watch_free(DriftWatch *watch);
