/* Drives the real binder, scheduler, blocked keys and plans, with their assertions, against the toy
 * database. Tasks end in random order, amid failures, deadlocks, backlogs, time limits, restarts
 * and retries. The outcome must equal that of serial apply. */
#include "apply/execute/progress.h"
#include "apply/schedule/scheduler.h"
#include "common/memory.h"
#include "tests/support/model.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { SEEDS = 600, TXNS = 80, SERVERS = 6, MOST_CHANGES = 12, PART_CHANGES = 4 };

typedef struct {
    bool busy;
    Task task;
    PlanRow done[TXNS * MOST_CHANGES]; /* Run, and not yet committed. */
    size_t done_count;
} SimServer;

typedef struct {
    Random random;
    bool in_order;
    bool always_exact; /* Then nothing may fail but what the test makes fail. */
    unsigned server_count;
    size_t exact_keys;
    bool ever_refuses;
    bool refused[TXNS + 1]; /* The target refuses these until they are fixed. */
    Txn *history[TXNS + 1];
    uint64_t serial_hash[TXNS + 1];

    /* Survives a restart. */
    Model target;
    bool applied[TXNS + 1];
    Disposition parked[TXNS + 1]; /* The error queue; a transaction's entry is its scn. */
    int64_t held_by[TXNS + 1];
    TxnHead carried; /* A large transaction that is read again: held if it names a blocker. */
    uint64_t watermark;
    AppliedRange ranges[TXNS * TXNS];
    size_t range_count;

    bool retries;
    bool expects_more;
    bool winding_down;
    BlockedKeys *blocked_keys;
    Scheduler *scheduler;
    Progress progress;
    SimServer servers[SERVERS];
    bool in_queue; /* The reader has not reached the topic yet. */
    uint64_t next_scn;
    const BoundChange *next_change; /* Inside a transaction that goes in parts. */
    Plan plan;
    Arena arena;
} Sim;

static struct {
    unsigned out_of_order, late_rows, deadlocks, restarts, withdrawals, failures, holds, releases,
        rereads, backlog_waits, wind_downs;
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
    blocked_keys_free(sim->blocked_keys);
    sim->blocked_keys = blocked_keys_new(INT32_MAX, sim->exact_keys);
    sim->scheduler = scheduler_new(sim->server_count, sim->in_order, sim->blocked_keys);
    for (unsigned i = 0; i < SERVERS; i++) {
        sim->servers[i].busy = false;
        sim->servers[i].done_count = 0;
    }
    qsort(sim->ranges, sim->range_count, sizeof *sim->ranges, compare_ranges);
    sim->progress = (Progress){.ranges = sim->ranges, .range_count = sim->range_count};
    sim->expects_more = sim->winding_down = false;
    sim->in_queue = true;
    sim->next_scn = 1;
    sim->next_change = NULL;
}

/* Returns NULL if the topic has no more. */
static Txn *begin_next(Sim *sim)
{
    while (sim->in_queue && sim->next_scn <= TXNS && !sim->parked[sim->next_scn])
        sim->next_scn++;
    bool leaves_queue = sim->in_queue && sim->next_scn > TXNS;
    if (leaves_queue) {
        sim->in_queue = false;
        sim->next_scn = sim->watermark + 1;
    }
    uint64_t scn = sim->next_scn;
    if (scn > TXNS)
        return NULL;
    Txn *txn = txn_new(&(TxnMemory){0});
    *txn = (Txn){.arena = txn->arena,
                 .head = {.position.scn = scn, .after.scn = scn - 1},
                 .barrier = leaves_queue,
                 .continues = sim->next_change != NULL};
    if (sim->in_queue)
        txn->head = (TxnHead){.position.scn = scn,
                              .queued = true,
                              .not_retried = sim->parked[scn] == DISPOSITION_FAIL && !sim->retries,
                              .held_by = sim->held_by[scn],
                              .last_blocker = sim->held_by[scn],
                              .entry = (int64_t)scn};
    if (sim->carried.position.scn == scn && !txn->continues) {
        txn->head.last_blocker = sim->carried.last_blocker;
        if (!sim->carried.last_blocker)
            txn_fail(txn, NULL, CONFLICT_NONE, &(Error){.kind = ERROR_DATA});
    }
    return txn;
}

/* As the reader would: a transaction, a part of a large one, or the withdrawal of its parts. */
static void submit(Sim *sim)
{
    Txn *txn = begin_next(sim);
    if (!txn)
        return;
    const Txn *original = sim->history[sim->next_scn];
    const BoundChange *change = sim->next_change ? sim->next_change : original->changes;
    bool in_parts = original->change_count > 2 * (size_t)PART_CHANGES;
    if (!sim->in_queue && progress_has(&sim->progress, txn->head.position)) {
        change = NULL;
    } else if (!sim->in_queue && sim->next_change && one_in(&sim->random, 5)) {
        txn->extent = TXN_WITHDRAWN;
        change = NULL;
        seen.withdrawals++;
    } else {
        for (; change && (!in_parts || txn->change_count < PART_CHANGES); change = change->next) {
            BoundChange *copy = arena_copy(&txn->arena, change, sizeof *change);
            copy->next = NULL;
            txn_add(txn, copy);
        }
        if (in_parts)
            txn->extent = change ? TXN_PART : TXN_LAST_PART;
    }
    sim->next_change = change;
    sim->next_scn += txn->extent == TXN_WHOLE || txn->extent == TXN_LAST_PART;
    TxnMemory spare = txn_seal(txn);
    arena_free(&spare.arena);
    arena_free(&spare.encoded);
    scheduler_submit(sim->scheduler, txn);
}

/* Rows that ran earlier must mean the same now, whatever has committed since. */
static Model view_of(Sim *sim, const SimServer *server)
{
    Model view = sim->target;
    for (size_t i = 0; i < server->done_count; i++)
        CHECK(sim, model_apply(&view, server->done[i].stmt, server->done[i].values),
              "two open batches touched the same row");
    return view;
}

static bool run_rows(Sim *sim, SimServer *server)
{
    const Task *task = &server->task;
    const Txn *txn = task->first;
    plan_begin(&sim->plan,
               task->mode != MODE_COALESCED || sim->always_exact || txn->extent != TXN_WHOLE);
    for (size_t i = 0; i < task->txn_count; i++, txn = txn->next) {
        for (const BoundChange *change = txn->changes; change && !txn->disposition;
             change = change->next) {
            if (rows_include(task->rows, change) && !change->next && txn->extent != TXN_PART &&
                sim->refused[txn->head.position.scn])
                return false;
            if (rows_include(task->rows, change))
                plan_add(&sim->plan, change);
        }
    }
    Model view = view_of(sim, server);
    for (PlanStep step; plan_next(&sim->plan, &step);) {
        for (const PlanRow *row = step.rows; row < step.rows + step.count; row++) {
            bool ok = model_apply(&view, row->stmt, row->values);
            CHECK(sim, ok || !sim->plan.exact || sim->ever_refuses,
                  "a change ran before one that it depends on");
            if (!ok)
                return false;
            size_t size = row->stmt->parameter_count * sizeof(char *);
            server->done[server->done_count++] =
                (PlanRow){.stmt = row->stmt, .values = arena_copy(&sim->arena, row->values, size)};
        }
    }
    return true;
}

static void record_disposition(Sim *sim, const Txn *txn)
{
    uint64_t scn = txn->head.position.scn;
    if (!txn->changes)
        return;
    CHECK(sim, !sim->applied[scn], "a transaction was applied twice");
    CHECK(sim, txn->head.queued == (sim->parked[scn] != DISPOSITION_APPLY),
          "a transaction was parked twice");
    CHECK(sim,
          txn->disposition != DISPOSITION_HOLD ||
              (txn->blocker < (int64_t)scn && sim->parked[txn->blocker] == DISPOSITION_FAIL),
          "a transaction is held by what is not an earlier failure");
    CHECK(sim, txn->disposition != DISPOSITION_FAIL || sim->ever_refuses,
          "a transaction failed that the target does not refuse");
    sim->applied[scn] = txn->disposition == DISPOSITION_APPLY;
    sim->parked[scn] =
        txn->disposition == DISPOSITION_NOT_RETRIED ? DISPOSITION_FAIL : txn->disposition;
    sim->held_by[scn] = txn->disposition == DISPOSITION_HOLD ? txn->blocker : 0;
    if (sim->carried.position.scn == scn)
        sim->carried = (TxnHead){0};
    seen.failures += txn->disposition == DISPOSITION_FAIL;
    seen.holds += txn->disposition == DISPOSITION_HOLD;
    seen.releases += txn->disposition == DISPOSITION_APPLY && txn->head.queued;
}

static void commit(Sim *sim, SimServer *server)
{
    const Task *task = &server->task;
    const Txn *txn = task->first;
    uint64_t first = txn->head.position.scn;
    uint64_t last = first + task->txn_count - 1;
    sim->target = view_of(sim, server);
    for (size_t i = 0; i < task->txn_count; i++, txn = txn->next)
        record_disposition(sim, txn);
    if (task->first->head.queued)
        return;
    for (uint64_t scn = 1; task->oldest && scn < first; scn++)
        CHECK(sim, sim->applied[scn] || sim->parked[scn],
              "the watermark passed a transaction that is neither applied nor parked");
    if (task->oldest)
        sim->watermark = last;
    else
        sim->ranges[sim->range_count++] = (AppliedRange){.after.scn = first - 1, .last.scn = last};
    seen.out_of_order += !task->oldest;
    CHECK(sim, sim->ever_refuses || !model_has_orphan(&sim->target),
          "a reader could see a child without its parent");
    CHECK(sim,
          sim->ever_refuses || !sim->in_order || model_hash(&sim->target) == sim->serial_hash[last],
          "the target is in a state that the source never had");
}

static TaskOutcome run_task(Sim *sim, SimServer *server)
{
    const Task *task = &server->task;
    Txn *txn = task->first;
    /* Out of turn, a CHECK that reads other rows may refuse anything. */
    bool out_of_turn = !task->oldest || task->rows != ROWS_ALL;
    if (task->ending == END_ROLLBACK)
        return OUTCOME_DONE;
    if (one_in(&sim->random, 25))
        return OUTCOME_CONTENDED;
    if ((out_of_turn && one_in(&sim->random, 15)) || !run_rows(sim, server)) {
        if (task->mode == MODE_ROW_BY_ROW || txn->extent != TXN_WHOLE)
            txn_fail(txn, NULL, CONFLICT_NONE, &(Error){.kind = ERROR_DATA});
        return OUTCOME_REFUSED;
    }
    for (size_t i = 0; i < task->txn_count; i++, txn = txn->next) {
        CHECK(sim, !txn->disposition || !out_of_turn, "a transaction was parked out of turn");
        if (txn->disposition)
            txn->head.entry = (int64_t)txn->head.position.scn;
    }
    if (task->ending == END_COMMIT)
        commit(sim, server);
    return OUTCOME_DONE;
}

static void complete(Sim *sim, SimServer *server)
{
    const Task *task = &server->task;
    TaskOutcome outcome = run_task(sim, server);
    if (outcome != OUTCOME_DONE || task->ending != END_KEEP_OPEN)
        server->done_count = 0;
    seen.late_rows += task->rows == ROWS_LATE;
    server->busy = false;
    NextAction next =
        scheduler_report(sim->scheduler, task->server, outcome, random_below(&sim->random, 400));
    CHECK(sim, next != NEXT_STUCK, "the scheduler could not park a transaction");
    if (next == NEXT_CONTINUE)
        return;
    const Txn *txn = task->first;
    if (txn->extent != TXN_WITHDRAWN && (txn->disposition == DISPOSITION_HOLD || txn->failure)) {
        sim->carried =
            (TxnHead){.position = txn->head.position,
                      .last_blocker = txn->disposition == DISPOSITION_HOLD ? txn->blocker : 0};
        seen.rereads++;
    }
    restart(sim);
}

static bool has_read_all(const Sim *sim)
{
    return !sim->in_queue && sim->next_scn > TXNS;
}

/* As the reader would: hands some transactions over, and says whether more will follow at once. */
static void read_some(Sim *sim)
{
    for (unsigned n = 1 + random_below(&sim->random, 4); n > 0; n--)
        submit(sim);
    sim->expects_more = !has_read_all(sim) && one_in(&sim->random, 3);
    scheduler_expect_more(sim->scheduler, sim->expects_more);
}

static void assign_tasks(Sim *sim)
{
    bool was_idle = scheduler_is_idle(sim->scheduler);
    for (Task task; scheduler_next(sim->scheduler, &task);) {
        CHECK(sim, !sim->servers[task.server].busy, "a busy server got a task");
        CHECK(sim, !was_idle || !sim->winding_down, "a batch started after the time limit");
        sim->servers[task.server].busy = true;
        sim->servers[task.server].task = task;
    }
    if (sim->winding_down || !scheduler_is_idle(sim->scheduler) ||
        scheduler_is_drained(sim->scheduler))
        return;
    CHECK(sim, sim->expects_more, "all servers are idle while transactions wait");
    seen.backlog_waits++;
}

/* At its time limit, apply stops only when no transaction is missing below a committed one. */
static void end_at_time_limit(Sim *sim)
{
    const Txn *unfinished = scheduler_queue_status(sim->scheduler).oldest;
    for (size_t i = sim->progress.range_count; unfinished && i < sim->range_count; i++)
        CHECK(sim, sim->ranges[i].last.scn < unfinished->head.position.scn,
              "winding down left a hole");
    seen.wind_downs++;
    restart(sim);
}

static void take_random_step(Sim *sim)
{
    unsigned index;
    assign_tasks(sim);
    if (sim->winding_down && scheduler_is_idle(sim->scheduler)) {
        end_at_time_limit(sim);
    } else if (one_in(&sim->random, 200)) {
        restart(sim);
        seen.restarts++;
    } else if (one_in(&sim->random, 300)) {
        scheduler_wind_down(sim->scheduler);
        sim->winding_down = true;
    } else if (one_in(&sim->random, 20) && scheduler_may_be_deadlocked(sim->scheduler, &index)) {
        scheduler_break_deadlock(sim->scheduler);
        seen.deadlocks++;
    } else if (one_in(&sim->random, 4)) {
        read_some(sim);
    } else {
        SimServer *server = &sim->servers[random_below(&sim->random, sim->server_count)];
        if (server->busy)
            complete(sim, server);
    }
}

static void run_to_the_end(Sim *sim)
{
    restart(sim);
    for (unsigned steps = 0; !has_read_all(sim) || !scheduler_is_drained(sim->scheduler); steps++) {
        CHECK(sim, steps < 1000000, "it is stuck");
        take_random_step(sim);
    }
}

/* Fixes the target for one transaction at a time, with a retry after each. */
static void fix_and_retry(Sim *sim)
{
    sim->retries = true;
    for (size_t scn = TXNS; scn > 0; scn--) {
        if (!sim->refused[scn])
            continue;
        CHECK(sim, sim->parked[scn], "it passed a transaction that the target refuses");
        sim->refused[scn] = false;
        sim->carried = (TxnHead){0};
        run_to_the_end(sim);
    }
}

static void simulate(unsigned seed)
{
    Sim *sim = memory_new(sizeof *sim);
    Random *random = &sim->random;
    random->seed = seed;
    sim->in_order = one_in(random, 2);
    sim->always_exact = one_in(random, 2);
    sim->server_count = 1 + random_below(random, SERVERS);
    sim->exact_keys = one_in(random, 20) ? 5 : BLOCKED_KEYS_EXACT_LIMIT;
    for (unsigned n = one_in(random, 2) ? 1 + random_below(random, 3) : 0; n > 0; n--)
        sim->ever_refuses = sim->refused[1 + random_below(random, TXNS)] = true;
    ModelSource source = {
        .random = random, .binder = binder_new(), .full_identity = one_in(random, 2)};
    source.spread = one_in(random, 2) ? 8 : 40;
    for (size_t scn = 1; scn <= TXNS; scn++) {
        sim->history[scn] = txn_new(&(TxnMemory){0});
        for (unsigned n = 1 + random_below(random, one_in(random, 8) ? MOST_CHANGES : 2); n > 0;
             n--)
            model_change(&source, sim->history[scn]);
        sim->serial_hash[scn] = model_hash(&source.model);
    }

    run_to_the_end(sim);
    fix_and_retry(sim);
    for (size_t scn = 1; scn <= TXNS; scn++)
        CHECK(sim, sim->applied[scn], "a transaction remains parked");
    CHECK(sim, model_hash(&sim->target) == sim->serial_hash[TXNS],
          "the target differs from serial apply");

    scheduler_free(sim->scheduler);
    blocked_keys_free(sim->blocked_keys);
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
    cr_assert(seen.out_of_order && seen.late_rows && seen.deadlocks && seen.restarts &&
                  seen.withdrawals && seen.failures && seen.holds && seen.releases &&
                  seen.rereads && seen.backlog_waits && seen.wind_downs,
              "some kind of event never happened");
}
