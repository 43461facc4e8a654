/* Sends the bound changes of a task to the target, coalesced, exactly or row by row.
 * Thread: the apply server that owns the pipeline. */
#pragma once
#include "apply/execute/pipeline.h"
#include "apply/schedule/scheduler.h"

/* Makes the plan that task_rows_send() sends. Pure. */
void task_rows_plan(Plan *plan, const Task *task, bool exact);
/* Skips the transactions that are not to be applied. `plan` is working memory, which must last
 * until the pipeline is synced, and a failure may show only then. `apply` is the apply's name. */
bool task_rows_send(Pipeline *pipeline, Plan *plan, const char *apply, const Task *task,
                    ApplyMode mode, Error *err);
