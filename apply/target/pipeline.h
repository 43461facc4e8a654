/* Sends statements without waiting for each, and checks their results and row counts later.
 * Thread: its server. */
#pragma once
#include "apply/rows/plan.h"
#include "common/buffer.h"
#include "common/pg/pg.h"

typedef struct Expectation Expectation;

/* Set `pg` in a zeroed one. The connection is for the pipeline alone from then on. */
typedef struct {
    Pg *pg;
    const PlanRow *culprit; /* After a failure: the row whose own statement failed, or NULL. */

    Expectation *expected;
    size_t count;
    size_t capacity;
    size_t bytes;
    Buffer prepared; /* A flag for each shape's id. */
    Buffer data;
    Arena scratch;
} Pipeline;

/* A failure of these two may show only in a later call. The plan must last until it is synced. */
bool pipeline_send(Pipeline *pipeline, const char *sql, const char *const *args, Error *err);
bool pipeline_send_plan(Pipeline *pipeline, Plan *plan, Error *err);
/* Waits for every result. Unless it meets an outage, the pipeline is then empty and usable. */
bool pipeline_sync(Pipeline *pipeline, Error *err);
void pipeline_free(Pipeline *pipeline);
