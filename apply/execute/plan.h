/* Turns changes into the steps that a server runs. An exact plan has a step for each change, in
 * source order. A coalesced plan merges the changes to each row, and groups the rows that can share
 * a statement. plan.c has the design. Pure. A zeroed Plan is ready for plan_begin(). Thread: the
 * one that called plan_begin(). */
#pragma once
#include "apply/bind/bound_change.h"
#include "common/arena.h"
#include "common/map.h"
#include "common/thread.h"

typedef struct {
    const StatementTemplate *stmt; /* NULL once a later change has cancelled it. */
    const char **values;
    const BoundChange *origin; /* The first change that was coalesced into it. */
    uint32_t stage;
    uint32_t number;      /* Its index before sorting. */
    uint32_t equal_row;   /* Without a key: the index + 1 of an earlier one with the same result. */
    bool writes_early;    /* Without a key: its new values come from a later change. */
    bool is_shared_check; /* It runs the check's `set_sql`, for all the transactions before it. */
} PlanRow;

/* No two rows of a step are the same row of the table, though they may be equal ones. So they can
 * go in one statement. */
typedef struct {
    const StatementTemplate *stmt;
    const PlanRow *rows;
    size_t count;
    bool needs_one_statement; /* Otherwise a row might find what another one has written. */
} PlanStep;

typedef struct {
    ThreadOwner owner;
    bool exact;
    PlanRow *rows;
    size_t count;
    size_t capacity;
    size_t taken;  /* The rows that plan_next() has returned... */
    size_t sorted; /* ...of the `count` that there were at its first call. */
    Arena arena;
    Map latest;  /* From a row's hash to the index + 1 of its latest PlanRow. */
    Map written; /* From a hash of a stage and some values to the last PlanRow that writes them. */
    Map tables;  /* From a table's id to its TableOrder. */
    uint32_t floor;                  /* No change may go before this stage. */
    uint32_t top;                    /* The highest stage in use. */
    size_t txn_number;               /* As plan_share_checks() has set it. */
    const BoundChange *shared_check; /* One that plan_add() has put off, or NULL. */
} Plan;

void plan_begin(Plan *plan, bool exact);
/* Takes changes in source order. It borrows them, and never alters them. */
void plan_add(Plan *plan, const BoundChange *change);
/* No change that is added later is coalesced with, or runs before, those added so far. */
void plan_fence(Plan *plan);
/* Begins a transaction whose deferred check plan_add() puts off, or with 0 one whose check it does
 * not. `txn_number` rises within a batch. */
void plan_share_checks(Plan *plan, size_t txn_number);
/* Adds one check in place of all that were put off, if any were. */
void plan_add_shared_check(Plan *plan);
/* Lends the next step. After the first call, nothing more may be added. */
bool plan_next(Plan *plan, PlanStep *step);
void plan_free(Plan *plan);
