/* Applies a transaction that contains DDL. Until it commits, only its own connection sees the new
 * definitions, so the reader cannot bind the LCRs from the first DDL on. This module binds and runs
 * them in segments, each of which is one DDL statement or the changes between two.
 * Thread: one apply server. */
#pragma once
#include "apply/bind/change_builder.h"
#include "apply/execute/schema_check.h"
#include "apply/execute/task_rows.h"
#include "apply/login/admission.h"

typedef struct {
    /* Borrowed. */
    Pipeline *pipeline;
    Plan *plan;
    SchemaCheck *schema_check;
    const ApplyConfig *config;
    const RuleFile *rules;

    Admission admission; /* On the pipeline's connection. */

    /* Created at the first use. It must outlast the statements that were prepared from it. */
    ChangeBuilder *builder;
    Arena scratch;
} DdlApply;

/* Returns with the pipeline synced. If one LCR is found to fail, that becomes the transaction's
 * `failure`. Fails with ERROR_STALE if the statement cache is full, which a new round empties. */
bool ddl_apply_run(DdlApply *ddl, Txn *txn, ApplyMode mode, Error *err);
void ddl_apply_free(DdlApply *ddl);
