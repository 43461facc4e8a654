/* Detects that a target table's definition is no longer the one that its statements were built
 * from. Thread: its apply server. */
#pragma once
#include "apply/execute/pipeline.h"
#include "apply/txn.h"

/* What one connection has checked. A zeroed one is ready. */
typedef struct {
    Map counts; /* How often, by the address of a table's `version_check`. */
} SchemaCheck;

/* Checks the tables of `count` transactions. Send it after their rows, whose locks keep the
 * definitions from changing until the commit. A changed table gives ERROR_STALE, perhaps only when
 * the pipeline is synced. It also records the filenodes of the captured tables that were written,
 * which needs the same locks. */
bool schema_check_send(SchemaCheck *check, Pipeline *pipeline, const Txn *first, size_t count,
                       Error *err);
void schema_check_free(SchemaCheck *check);
