/* Notices that a table's definition is no longer the one that its statements were built from, and
 * then fails with ERROR_AGAIN. A zeroed Guard is ready. Thread: its server. */
#pragma once
#include "apply/target/pipeline.h"
#include "apply/txn.h"
#include "common/map.h"

typedef struct {
    Map due; /* From a table's id to when it is next looked at. */
} Guard;

/* Looks at the tables of `count` transactions: all if the first has failed, else those not looked
 * at lately. The failure may show only when the pipeline is synced. */
bool guard_send(Guard *guard, Pipeline *pipeline, const Txn *first, size_t count, Error *err);
void guard_free(Guard *guard);
