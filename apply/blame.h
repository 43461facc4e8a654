/* Words for a refused transaction: which change, from where, and what next. Pure. */
#pragma once
#include "apply/rows/plan.h"
#include "apply/txn.h"

/* `row` is NULL if no one statement was at fault. */
void blame_row(const PlanRow *row, Error *err);
void blame_transaction(const Txn *txn, const char *topic, Error *err);
