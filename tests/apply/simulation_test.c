/* Drives the real binder, scheduler and plans against the toy database, with completions in random
 * order, failures, deadlocks and restarts, and compares the outcome with serial apply. */
#include "apply/scheduler.h"
#include "apply/target/progress.h"
#include "common/memory.h"
#include "tests/support/model.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { SEEDS = 600, TXNS = 80, SERVERS = 6, MOST_CHANGES = 12, PART_CHANGES = 4 };

typedef struct {
    bool busy;
    Order order;
    PlanRow done[TXNS * MOST_CHANGES]; /* Run, and not yet committed. */
    size_t done_count;
} SimServer;

typedef struct {
    Random random;
    bool in_order;
    bool always_exact; /* Then nothing may fail but what the test makes fail. */
    unsigned server_count;
    uint64_t poisoned; /* A transaction that the target always refuses, or 0. */
    Txn *history[TXNS + 1];
    uint64_t serial_hash[TXNS + 1];

    /* Survives a restart. */
    Model target;
    bool applied[TXNS + 1];
    uint64_t watermark;
    AppliedRange ranges[TXNS * TXNS];
    size_t range_count;

    Scheduler *scheduler;
    Progress progress;
    SimServer servers[SERVERS];
    uint64_t next_scn;
    const Change *next_change; /* Inside a transaction that goes in parts. */
    Plan plan;
    Arena arena;
} Sim;

static struct {
    unsigned out_of_order, late_rows, yields, restarts, withdrawals, stops;
} seen;

#define CHECK(sim, condition, what)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            cr_assert_fail("seed %u: %s", (unsigned)(sim)->random.seed, what);                     \
    } while (0)

static int compare_ranges(const void *a, const void *b)
{
    return (int)((const AppliedRange *)a)->after.scn - (int)((const AppliedRange *)b)->after.scn;
}

static void restart(Sim *sim)
{
    scheduler_free(sim->scheduler);
    sim->scheduler = scheduler_new(sim->server_count, sim->in_order);
    for (unsigned i = 0; i < SERVERS; i++) {
        sim->servers[i].busy = false;
        sim->servers[i].done_count = 0;
    }
    qsort(sim->ranges, sim->range_count, sizeof *sim->ranges, compare_ranges);
    sim->progress = (Progress){.ranges = sim->ranges, .range_count = sim->range_count};
    sim->next_scn = sim->watermark + 1;
    sim->next_change = NULL;
}

/* As the reader would: a transaction, a part of a large one, or the withdrawal of its parts. */
static void submit(Sim *sim)
{
    Txn *txn = txn_new();
    *txn = (Txn){.position = {sim->next_scn}, .after = {sim->next_scn - 1}};
    const Txn *original = sim->history[sim->next_scn];
    const Change *change = sim->next_change ? sim->next_change : original->changes;
    bool in_parts = original->change_count > 2 * (size_t)PART_CHANGES;
    if (progress_has(&sim->progress, txn->position)) {
        change = NULL;
    } else if (sim->next_change && one_in(&sim->random, 5)) {
        txn->extent = TXN_WITHDRAWN;
        change = NULL;
        seen.withdrawals++;
    } else {
        for (; change && (!in_parts || txn->change_count < PART_CHANGES); change = change->next) {
            Change *copy = arena_copy(&txn->arena, change, sizeof *change);
            copy->next = NULL;
            txn_add(txn, copy);
        }
        if (in_parts)
            txn->extent = change ? TXN_PART : TXN_LAST_PART;
    }
    sim->next_change = change;
    sim->next_scn += txn->extent == TXN_WHOLE || txn->extent == TXN_LAST_PART;
    scheduler_submit(sim->scheduler, txn);
}

/* Rows that ran earlier must mean the same now, whatever has committed since. */
static Model view_of(Sim *sim, const SimServer *server)
{
    Model view = sim->target;
    for (size_t i = 0; i < server->done_count; i++)
        CHECK(sim, model_apply(&view, server->done[i].shape, server->done[i].values),
              "two open batches touched the same row");
    return view;
}

static bool run_rows(Sim *sim, SimServer *server)
{
    const Order *order = &server->order;
    const Txn *txn = order->first;
    plan_begin(&sim->plan, order->exact || sim->always_exact || txn->extent != TXN_WHOLE);
    for (size_t i = 0; i < order->txn_count; i++, txn = txn->next) {
        for (const Change *change = txn->changes; change; change = change->next) {
            if (rows_include(order->rows, change) && txn->position.scn == sim->poisoned)
                return false;
            if (rows_include(order->rows, change))
                plan_add(&sim->plan, change);
        }
    }
    Model view = view_of(sim, server);
    for (Step step; plan_next(&sim->plan, &step);) {
        for (const PlanRow *row = step.rows; row < step.rows + step.count; row++) {
            bool ok = model_apply(&view, row->shape, row->values);
            CHECK(sim, ok || !sim->plan.exact, "a change ran before one that it depends on");
            if (!ok)
                return false;
            size_t size = (row->shape->set.count + row->shape->match.count) * sizeof(char *);
            server->done[server->done_count++] =
                (PlanRow){row->shape, arena_copy(&sim->arena, row->values, size)};
        }
    }
    return true;
}

static void commit(Sim *sim, SimServer *server)
{
    const Order *order = &server->order;
    uint64_t first = order->first->position.scn;
    uint64_t last = first + order->txn_count - 1;
    sim->target = view_of(sim, server);
    for (const Txn *txn = order->first; txn && txn->position.scn <= last; txn = txn->next) {
        CHECK(sim, !txn->changes || !sim->applied[txn->position.scn],
              "a transaction was applied twice");
        sim->applied[txn->position.scn] = true;
    }
    for (uint64_t scn = 1; order->oldest && scn < first; scn++)
        CHECK(sim, sim->applied[scn], "the watermark passed a transaction that is not applied");
    if (order->oldest)
        sim->watermark = last;
    else
        sim->ranges[sim->range_count++] = (AppliedRange){{first - 1}, {last}};
    seen.out_of_order += !order->oldest;
    CHECK(sim, !model_has_orphan(&sim->target), "a reader could see a child without its parent");
    CHECK(sim, !sim->in_order || model_hash(&sim->target) == sim->serial_hash[last],
          "the target is in a state that the source never had");
}

/* Returns false when the scheduler gives up on a transaction. */
static bool complete(Sim *sim, SimServer *server)
{
    const Order *order = &server->order;
    Outcome outcome = OUTCOME_DONE;
    if (order->ending != END_ROLLBACK) {
        /* Out of turn, a CHECK that reads other rows may refuse anything. */
        bool out_of_turn = !order->oldest || order->rows != ROWS_ALL;
        if (one_in(&sim->random, 25))
            outcome = OUTCOME_CONTENDED;
        else if ((out_of_turn && one_in(&sim->random, 15)) || !run_rows(sim, server))
            outcome = OUTCOME_REFUSED;
    }
    if (outcome == OUTCOME_DONE && order->ending == END_COMMIT)
        commit(sim, server);
    if (outcome != OUTCOME_DONE || order->ending != END_HOLD)
        server->done_count = 0;
    seen.late_rows += order->rows == ROWS_LATE;
    server->busy = false;
    uint64_t scn = order->first->position.scn;
    if (scheduler_report(sim->scheduler, order->server, outcome, random_below(&sim->random, 400)))
        return true;
    if (outcome == OUTCOME_CONTENDED) {
        restart(sim);
        return true;
    }
    CHECK(sim, scn == sim->poisoned, "it stopped at the wrong transaction");
    while (--scn > 0)
        CHECK(sim, sim->applied[scn], "it stopped before an earlier transaction was applied");
    seen.stops++;
    return false;
}

static bool take_random_step(Sim *sim)
{
    unsigned index;
    for (Order order; scheduler_next(sim->scheduler, &order);) {
        CHECK(sim, !sim->servers[order.server].busy, "a busy server got an order");
        sim->servers[order.server].busy = true;
        sim->servers[order.server].order = order;
    }
    if (one_in(&sim->random, 200)) {
        restart(sim);
        seen.restarts++;
    } else if (one_in(&sim->random, 20) && scheduler_may_be_deadlocked(sim->scheduler, &index)) {
        scheduler_break_deadlock(sim->scheduler);
        seen.yields++;
    } else if (one_in(&sim->random, 4)) {
        for (unsigned n = 1 + random_below(&sim->random, 4); n > 0 && sim->next_scn <= TXNS; n--)
            submit(sim);
    } else {
        SimServer *server = &sim->servers[random_below(&sim->random, sim->server_count)];
        return !server->busy || complete(sim, server);
    }
    return true;
}

static void simulate(unsigned seed)
{
    Sim *sim = memory_new(sizeof *sim);
    Random *random = &sim->random;
    random->seed = seed;
    sim->in_order = one_in(random, 2);
    sim->always_exact = one_in(random, 2);
    sim->server_count = 1 + random_below(random, SERVERS);
    sim->poisoned = one_in(random, 5) ? 1 + random_below(random, TXNS) : 0;
    ModelSource source = {
        .random = random, .binder = binder_new(), .full_identity = one_in(random, 2)};
    source.spread = one_in(random, 2) ? 8 : 40;
    for (size_t scn = 1; scn <= TXNS; scn++) {
        sim->history[scn] = txn_new();
        for (unsigned n = 1 + random_below(random, one_in(random, 8) ? MOST_CHANGES : 2); n > 0;
             n--)
            model_change(&source, sim->history[scn]);
        sim->serial_hash[scn] = model_hash(&source.model);
    }

    restart(sim);
    bool going = true;
    for (unsigned steps = 0;
         going && (sim->next_scn <= TXNS || !scheduler_is_drained(sim->scheduler)); steps++) {
        CHECK(sim, steps < 100000, "it is stuck");
        going = take_random_step(sim);
    }
    CHECK(sim, going == !sim->poisoned, "it passed a transaction that the target refuses");
    CHECK(sim, !going || model_hash(&sim->target) == sim->serial_hash[TXNS],
          "the target differs from serial apply");

    scheduler_free(sim->scheduler);
    for (size_t scn = 1; scn <= TXNS; scn++)
        txn_free(sim->history[scn]);
    binder_free(source.binder);
    plan_free(&sim->plan);
    arena_free(&sim->arena);
    free(sim);
}

Test(simulation, parallel_apply_always_equals_serial_apply)
{
    for (unsigned seed = 0; seed < SEEDS; seed++)
        simulate(seed);
    cr_assert(seen.out_of_order && seen.late_rows && seen.yields && seen.restarts &&
                  seen.withdrawals && seen.stops,
              "some kind of event never happened");
}
