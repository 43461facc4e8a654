#include "apply/execute/task_rows.h"

#include "apply/execute/row_by_row.h"

#include <assert.h>

enum { MIN_TXNS_TO_COALESCE = 16 };

/* A trigger or a handler may write rows that are not recorded, and so hide a violation. */
static bool may_share_check(const Txn *txn)
{
    return !txn->has_ordered && !txn->barrier && !txn->head.failed;
}

/* Both tasks of a batch must get the same answer, since the late rows' check may see early rows. */
static bool shares_checks(const Task *task)
{
    size_t count = 0;
    const Txn *txn = task->first;
    for (size_t i = 0; i < task->txn_count && count < MIN_TXNS_TO_COALESCE; i++, txn = txn->next)
        count += txn->disposition == DISPOSITION_APPLY && txn->check && may_share_check(txn);
    return count == MIN_TXNS_TO_COALESCE;
}

static void add_txn(Plan *plan, const Txn *txn, RowSubset rows)
{
    for (const BoundChange *change = txn->changes; change; change = change->next) {
        txn_prefetch(txn, change);
        if (rows_include(rows, change))
            plan_add(plan, change);
    }
}

void task_rows_plan(Plan *plan, const Task *task, bool exact)
{
    bool shares = !exact && shares_checks(task);
    const Txn *txn = task->first;
    plan_begin(plan, exact);
    for (size_t i = 0; i < task->txn_count; i++, txn = txn->next) {
        if (txn->disposition != DISPOSITION_APPLY)
            continue;
        /* No check may see only the early rows of a transaction. */
        if (!may_share_check(txn) || (txn->check && !rows_include(task->rows, txn->check)))
            plan_add_shared_check(plan);
        plan_share_checks(plan, shares && may_share_check(txn) ? i + 1 : 0);
        add_txn(plan, txn, task->rows);
        /* Coalescing across transactions can hide a value that the target would refuse. A few
         * transactions gain too little from it, and one that has failed must pass by itself. */
        if (task->txn_count < MIN_TXNS_TO_COALESCE || txn->head.failed)
            plan_fence(plan);
    }
    plan_add_shared_check(plan);
}

bool task_rows_send(Pipeline *pipeline, Plan *plan, const char *apply, const Task *task,
                    ApplyMode mode, Error *err)
{
    if (mode == MODE_ROW_BY_ROW) {
        assert(task->txn_count == 1);
        if (task->first->disposition != DISPOSITION_APPLY)
            return true;
        return row_by_row_apply(pipeline, apply, task->first, err);
    }
    task_rows_plan(plan, task, mode == MODE_EXACT);
    return pipeline_send_plan(pipeline, plan, err);
}
