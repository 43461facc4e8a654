/* Batches, commit order, and finding the transaction that fails.
 *
 * A batch is a run of consecutive source transactions that one server commits as one target
 * transaction. The "oldest" batch is the first unfinished one in source order.
 *
 * Invariants:
 *   1. A change runs only after every earlier batch with a conflicting key has committed.
 *   2. Under commit_serialization full, only the oldest batch commits.
 *   3. Only the oldest batch parks a transaction. So the error queue is in source order, and a
 *      transaction fails only after everything before it is applied or parked.
 *   4. A barrier, such as DDL or TRUNCATE, runs alone. So does a large transaction, whose parts
 *      go to one server in order and commit together.
 *
 * The case that forces the design is a hot row. In pgbench, every transaction updates one of a few
 * branches and one of a million accounts, so any two batches conflict. Batch 2 therefore updates
 * its accounts at once (its early rows), waits for batch 1 to commit, and then updates its
 * branches (its late rows). batch_conflicts.c tells the two apart.
 *
 * Running ahead has two consequences:
 *   - Batch 2 may hold a lock that batch 1 needs, while it waits here for batch 1. PostgreSQL sees
 *     only one of the two waits, so it reports no deadlock. The coordinator asks whether the oldest
 *     batch is blocked, and if so the waiting batches roll back.
 *   - An error in batch 2 proves nothing, because a CHECK or a trigger can read rows that no key
 *     names. The batch runs again once it is the oldest. If it is refused then, narrow_retry()
 *     leads to the one failing transaction, which error_queue/queue_writer.c parks.
 *
 * Rejected: scheduling single transactions, which costs a commit and a round trip for each and
 * leaves nothing to coalesce. Waiting for a conflicting batch before starting, which one hot row
 * makes serial. Dealing rows out to servers by key, which splits a source transaction over several
 * commits. Keeping the commit order in advisory locks so that PostgreSQL finds the deadlock: that
 * takes deadlock_timeout, and may cancel the oldest batch. */
#include "apply/schedule/scheduler.h"

#include "apply/schedule/batch_conflicts.h"
#include "common/memory.h"
#include "common/thread.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* A batch's weight is its number of changes, in which an empty transaction counts as one. */
enum {
    FIRST_BATCH_WEIGHT = 256,
    LARGEST_BATCH_WEIGHT = 16384,
    LARGEST_BATCH_BYTES = 12 * 1024 * 1024,
    BATCH_GOAL_MS = 250, /* So that a slow target still shows steady progress. */
};

typedef enum {
    IDLE,
    BUSY,
    WAIT_ROWS,   /* For the batches in `waits_for` to commit. */
    WAIT_TURN,   /* To commit. */
    WAIT_OLDEST, /* Rolled back, to run again. */
    WAIT_PART,   /* For more of a large transaction. */
} BatchState;

/* A server, and the batch that it has. */
typedef struct {
    BatchState state;
    uint64_t number; /* Rises in source order. */
    Txn *txns;
    size_t txn_count;
    size_t weight;

    uint64_t waits_for; /* Bit n: the batch on server n. */
    bool barrier;
    bool searches;    /* As in Txn, for any of its transactions. */
    bool has_ordered; /* Likewise. */
    bool holds_locks; /* Its server is idle in an open transaction. */
    bool must_roll_back;
    ApplyMode mode;
    size_t retry_size; /* After a refusal: how many transactions to try at once. Else 0. */
    Txn *last_part;    /* Of a large transaction: the part before `txns`. */
    Task task;
    int64_t busy_ms;
} Batch;

struct Scheduler {
    ThreadOwner owner;
    bool in_order;
    bool winding_down;
    bool expects_more;
    bool is_mid_txn; /* The last submission was a part that another must follow. */
    bool has_ended;  /* A report has returned something other than NEXT_CONTINUE. */
    BlockedKeys *blocked_keys;
    Txn *pending; /* The transactions that are in no batch yet. */
    Txn *last_pending;
    size_t pending_weight;
    size_t weight; /* Of all transactions, pending or in a batch. */
    size_t weight_limit;
    size_t bytes_released;
    uint64_t batches_made;
    unsigned server_count;
    KeySet *key_sets; /* Of each batch. */
    Batch batches[];
};

Scheduler *scheduler_new(unsigned server_count, bool in_order, BlockedKeys *blocked_keys)
{
    assert(server_count >= 1 && server_count <= SCHEDULER_MAX_SERVERS);
    Scheduler *s = memory_new(sizeof *s + server_count * sizeof(Batch));
    thread_owner_claim(&s->owner);
    s->in_order = in_order;
    s->blocked_keys = blocked_keys;
    s->key_sets = memory_new(server_count * sizeof *s->key_sets);
    s->server_count = server_count;
    s->weight_limit = FIRST_BATCH_WEIGHT;
    return s;
}

void scheduler_free(Scheduler *s)
{
    if (!s)
        return;
    for (unsigned i = 0; i < s->server_count; i++) {
        txn_free(s->batches[i].txns);
        txn_free(s->batches[i].last_part);
        map_free(&s->key_sets[i].keys);
    }
    free(s->key_sets);
    txn_free(s->pending);
    free(s);
}

static size_t weight_of(const Txn *txn)
{
    return txn->change_count ? txn->change_count : 1;
}

void scheduler_submit(Scheduler *s, Txn *first)
{
    ASSERT_OWNER(&s->owner);
    *(s->pending ? &s->last_pending->next : &s->pending) = first;
    for (Txn *txn = first; txn; txn = txn->next) {
        assert(txn->continues == s->is_mid_txn);
        s->is_mid_txn = txn->extent == TXN_PART;
        s->weight += weight_of(txn);
        s->pending_weight += weight_of(txn);
        s->last_pending = txn;
    }
}

void scheduler_expect_more(Scheduler *s, bool soon)
{
    ASSERT_OWNER(&s->owner);
    s->expects_more = soon;
}

static const Batch *oldest_batch(const Scheduler *s)
{
    const Batch *oldest = NULL;
    for (const Batch *b = s->batches; b < s->batches + s->server_count; b++)
        if (b->state != IDLE && (!oldest || b->number < oldest->number))
            oldest = b;
    return oldest;
}

static bool runs_alone(const Txn *txn)
{
    return txn->barrier || txn->extent != TXN_WHOLE;
}

/* A target transaction is marked with one origin, so a batch ends where the origin changes. */
static bool has_origin(const Txn *txn, const char *origin)
{
    return !origin || !txn->changes || strcmp(txn->path, origin) == 0;
}

/* Whether one pass over a table serves all of the batch's changes to it. */
static bool shares_a_pass(const Batch *b)
{
    return b->searches && !b->has_ordered;
}

/* Moves pending transactions into the batch. Without a backlog it takes only an even share of all
 * the work, so that every server gets some. A pass over a table takes as long for few changes as
 * for many, so a batch that makes one takes all it can. */
static void take_pending(Scheduler *s, Batch *b)
{
    assert(s->pending && !b->txns);
    size_t share = (s->weight + s->server_count - 1) / s->server_count;
    size_t limit = share < s->weight_limit && !s->expects_more ? share : s->weight_limit;
    size_t bytes = 0;
    const char *origin = NULL;
    Txn *last;
    b->txns = s->pending;
    b->txn_count = b->weight = 0;
    do {
        last = s->pending;
        s->pending = last->next;
        b->txn_count++;
        b->weight += weight_of(last);
        b->searches |= last->searches;
        b->has_ordered |= last->has_ordered;
        bytes += txn_bytes(last);
        origin = last->changes ? last->path : origin;
    } while (s->pending && !runs_alone(last) && !runs_alone(s->pending) &&
             b->weight < (shares_a_pass(b) ? LARGEST_BATCH_WEIGHT : limit) &&
             bytes < LARGEST_BATCH_BYTES && has_origin(s->pending, origin));
    last->next = NULL;
    s->pending_weight -= b->weight;
    assert(!s->pending == !s->pending_weight);
}

static void assign(Scheduler *s, Batch *b, RowSubset rows, TxnEnd ending)
{
    assert(rows == ROWS_NONE || rows == ROWS_EARLY || !b->waits_for); /* Invariant 1 */
    if (ending == END_COMMIT) {
        assert(!b->waits_for);
        assert(!s->in_order || oldest_batch(s) == b); /* Invariant 2 */
        assert(b->txns->extent == TXN_WHOLE || b->txns->extent == TXN_LAST_PART);
    }
    b->state = BUSY;
    b->task = (Task){
        .server = (unsigned)(b - s->batches),
        .first = b->txns,
        .txn_count = b->txn_count,
        .rows = rows,
        .ending = ending,
        .mode = b->retry_size == 1 ? MODE_ROW_BY_ROW : b->mode,
        .oldest = oldest_batch(s) == b,
    };
}

static TxnEnd commit_if_allowed(const Scheduler *s, const Batch *b)
{
    return !s->in_order || oldest_batch(s) == b ? END_COMMIT : END_KEEP_OPEN;
}

/* Only here does a transaction get a disposition other than DISPOSITION_APPLY. */
static void assign_as_oldest(Scheduler *s, Batch *b)
{
    assert(oldest_batch(s) == b); /* Invariant 3 */
    assert(!b->holds_locks || b->txns->continues);
    assign(s, b, ROWS_ALL, b->txns->extent == TXN_PART ? END_KEEP_OPEN : END_COMMIT);
    size_t most = b->retry_size && b->retry_size < b->txn_count ? b->retry_size : b->txn_count;
    b->task.txn_count = blocked_keys_decide(s->blocked_keys, b->txns, most);
    assert(b->task.txn_count >= 1 && b->task.txn_count <= most);
}

/* A later part gets the disposition of the first. If the earlier parts were applied and this one
 * must be parked, the whole transaction is rolled back. */
static void assign_later_part(Scheduler *s, Batch *b)
{
    Txn *part = b->txns;
    Txn *previous = b->last_part;
    assert(b->txn_count == 1 && part->continues); /* Invariant 4 */
    assert(previous && position_equal(previous->head.position, part->head.position));
    if (part->extent == TXN_WITHDRAWN) {
        assign(s, b, ROWS_NONE, END_ROLLBACK);
        return;
    }
    if (previous->disposition == DISPOSITION_APPLY) {
        assign_as_oldest(s, b);
        if (part->disposition != DISPOSITION_APPLY)
            assign(s, b, ROWS_NONE, END_ROLLBACK);
        return;
    }
    /* The first failure moves on to this part, and a later one is freed with the previous part. */
    Failure *later_failure = part->failure;
    part->failure = previous->failure;
    previous->failure = later_failure;
    part->disposition = previous->disposition;
    part->blocker = previous->blocker;
    part->head.entry = previous->head.entry;
    assign(s, b, ROWS_ALL, part->extent == TXN_PART ? END_KEEP_OPEN : END_COMMIT);
}

/* Gives a waiting batch its next task. Returns false if it must go on waiting. */
static bool continue_batch(Scheduler *s, Batch *b)
{
    /* The batches that it waited for may have parked something that holds it. */
    if (b->state == WAIT_ROWS && !b->waits_for && blocked_keys_may_park(s->blocked_keys, b->txns)) {
        b->must_roll_back = b->holds_locks;
        b->state = WAIT_OLDEST;
    }
    if (b->must_roll_back) {
        assert(b->holds_locks && b->state != BUSY);
        b->must_roll_back = false;
        assign(s, b, ROWS_NONE, END_ROLLBACK);
    } else if (b->state == WAIT_ROWS && !b->waits_for) {
        assign(s, b, b->holds_locks ? ROWS_LATE : ROWS_ALL, commit_if_allowed(s, b));
    } else if (b->state == WAIT_TURN && oldest_batch(s) == b) {
        assert(b->holds_locks);
        assign(s, b, ROWS_NONE, END_COMMIT);
    } else if (b->state == WAIT_OLDEST && oldest_batch(s) == b) {
        assign_as_oldest(s, b);
    } else if (b->state == WAIT_PART && s->pending) {
        take_pending(s, b);
        assign_later_part(s, b);
    } else {
        return false;
    }
    return true;
}

/* Returns false if the batch has nothing to do before it waits. */
static bool start_batch(Scheduler *s, Batch *b)
{
    const KeySet *earlier[SCHEDULER_MAX_SERVERS];
    for (unsigned i = 0; i < s->server_count; i++) {
        const Batch *other = &s->batches[i];
        assert(other->state == IDLE ||
               (!other->barrier && !runs_alone(s->pending))); /* Invariant 4 */
        earlier[i] = other->state == IDLE ? NULL : &s->key_sets[i];
    }
    *b =
        (Batch){.state = WAIT_ROWS, .number = s->batches_made++, .barrier = runs_alone(s->pending)};
    take_pending(s, b);
    if (b->barrier) {
        assign_as_oldest(s, b);
        return true;
    }
    BatchConflicts conflicts =
        batch_conflicts_find(b->txns, &s->key_sets[b - s->batches], earlier, s->server_count);
    b->waits_for = conflicts.waits_for;
    if (!b->waits_for)
        return continue_batch(s, b);
    if (!conflicts.has_early || blocked_keys_may_park(s->blocked_keys, b->txns))
        return false;
    assign(s, b, ROWS_EARLY, END_KEEP_OPEN);
    return true;
}

static bool may_start(const Scheduler *s)
{
    const Batch *oldest = oldest_batch(s);
    /* Each statement has a fixed cost, so under a backlog small batches only slow apply down. */
    bool is_filling = s->expects_more && s->pending_weight < s->weight_limit;
    return s->pending && !s->winding_down && !is_filling &&
           (!oldest || (!oldest->barrier && !runs_alone(s->pending)));
}

bool scheduler_next(Scheduler *s, Task *task)
{
    ASSERT_OWNER(&s->owner);
    assert(!s->has_ended);
    Batch *end = s->batches + s->server_count;
    Batch *chosen = NULL;
    for (Batch *b = s->batches; b < end && !chosen; b++)
        if (continue_batch(s, b))
            chosen = b;
    for (Batch *b = s->batches; b < end && !chosen; b++)
        if (b->state == IDLE && may_start(s) && start_batch(s, b))
            chosen = b;
    if (chosen)
        *task = chosen->task;
    return chosen != NULL;
}

static void release_task_txns(Scheduler *s, Batch *b)
{
    txn_free(b->last_part);
    b->last_part = NULL;
    for (size_t i = 0; i < b->task.txn_count; i++) {
        Txn *txn = b->txns;
        assert(txn->disposition == DISPOSITION_APPLY || b->task.oldest); /* Invariant 3 */
        b->txns = txn->next;
        b->txn_count--;
        s->weight -= weight_of(txn);
        s->bytes_released += txn_bytes(txn);
        txn->next = NULL;
        if (txn->extent != TXN_WITHDRAWN)
            blocked_keys_record(s->blocked_keys, txn);
        if (txn->extent == TXN_PART)
            b->last_part = txn;
        else
            txn_free(txn);
    }
}

static void adapt_weight_limit(Scheduler *s, const Batch *b)
{
    if (b->barrier)
        return;
    if (b->busy_ms > BATCH_GOAL_MS)
        s->weight_limit = b->weight * BATCH_GOAL_MS / (size_t)b->busy_ms + 1;
    else if (b->busy_ms < BATCH_GOAL_MS / 2 && b->weight >= s->weight_limit)
        s->weight_limit *= 2;
    if (s->weight_limit > LARGEST_BATCH_WEIGHT)
        s->weight_limit = LARGEST_BATCH_WEIGHT;
}

static void finish_batch(Scheduler *s, Batch *b)
{
    assert(!b->txn_count && !b->last_part);
    adapt_weight_limit(s, b);
    b->state = IDLE;
    if (!s->pending)
        map_free(&s->key_sets[b->task.server].keys);
    key_set_clear(&s->key_sets[b->task.server]);
    for (unsigned i = 0; i < s->server_count; i++)
        s->batches[i].waits_for &= ~(UINT64_C(1) << b->task.server);
    assert(oldest_batch(s) || s->weight == s->pending_weight);
}

static NextAction report_done(Scheduler *s, Batch *b)
{
    const Txn *txn = b->txns;
    b->state = WAIT_OLDEST;
    if (b->task.ending == END_ROLLBACK && !txn->continues)
        return NEXT_CONTINUE;
    /* Only withdrawn parts that were being applied can simply be dropped. Parked parts have added
     * blocked keys, which cannot be removed, and any other transaction must run again from its
     * first part. */
    if (b->task.ending == END_ROLLBACK &&
        (txn->extent != TXN_WITHDRAWN || b->last_part->disposition != DISPOSITION_APPLY))
        return NEXT_READ_AGAIN;
    if (b->task.ending == END_KEEP_OPEN) {
        b->holds_locks = true;
        b->state = b->task.rows == ROWS_EARLY ? WAIT_ROWS : WAIT_TURN;
        if (txn->extent == TXN_WHOLE)
            return NEXT_CONTINUE;
        b->state = WAIT_PART;
    }
    if (b->retry_size < b->txn_count && txn->disposition != DISPOSITION_FAIL)
        b->retry_size *= 2;
    release_task_txns(s, b);
    if (!b->txns && b->state != WAIT_PART)
        finish_batch(s, b);
    return NEXT_CONTINUE;
}

/* Chooses how to retry a batch that was refused as the oldest. First comes the whole batch in
 * MODE_EXACT, which is enough if coalescing caused the error. Then comes one transaction, row by
 * row, and twice as many after each success, so that a few failing transactions among thousands
 * cost few tasks. A batch that shares a pass skips MODE_EXACT, which makes one for each change. */
static void narrow_retry(Batch *b)
{
    bool whole_again =
        b->mode == MODE_COALESCED && !b->retry_size && b->task.txn_count > 1 && !shares_a_pass(b);
    b->mode = whole_again ? MODE_EXACT : MODE_COALESCED;
    b->retry_size = whole_again ? 0 : 1;
}

static NextAction report_failed(Batch *b, TaskOutcome outcome)
{
    const Txn *txn = b->txns;
    if (outcome == OUTCOME_REFUSED && b->task.txn_count == 1 &&
        txn->disposition != DISPOSITION_APPLY)
        return NEXT_STUCK;
    if (txn->continues)
        return NEXT_READ_AGAIN;
    b->state = WAIT_OLDEST;
    /* A refusal counts only if all rows ran in source order, after all earlier batches. */
    if (outcome == OUTCOME_REFUSED && b->task.oldest && b->task.rows == ROWS_ALL)
        narrow_retry(b);
    return NEXT_CONTINUE;
}

NextAction scheduler_report(Scheduler *s, unsigned server, TaskOutcome outcome, int64_t busy_ms)
{
    ASSERT_OWNER(&s->owner);
    assert(server < s->server_count && s->batches[server].state == BUSY);
    Batch *b = &s->batches[server];
    b->busy_ms += busy_ms;
    b->holds_locks = false;
    NextAction next = outcome == OUTCOME_DONE ? report_done(s, b) : report_failed(b, outcome);
    s->has_ended |= next != NEXT_CONTINUE;
    return next;
}

static bool waits_with_locks(const Batch *b)
{
    return b->holds_locks && (b->state == WAIT_ROWS || b->state == WAIT_TURN);
}

int scheduler_waiting_server(const Scheduler *s)
{
    for (unsigned i = 0; i < s->server_count; i++)
        if (waits_with_locks(&s->batches[i]))
            return (int)i;
    return -1;
}

bool scheduler_may_be_deadlocked(const Scheduler *s, unsigned *server)
{
    ASSERT_OWNER(&s->owner);
    const Batch *oldest = oldest_batch(s);
    if (!oldest || oldest->state != BUSY)
        return false;
    *server = oldest->task.server;
    return scheduler_waiting_server(s) >= 0;
}

void scheduler_break_deadlock(Scheduler *s)
{
    ASSERT_OWNER(&s->owner);
    for (unsigned i = 0; i < s->server_count; i++)
        s->batches[i].must_roll_back = waits_with_locks(&s->batches[i]);
}

bool scheduler_is_drained(const Scheduler *s)
{
    const Batch *oldest = oldest_batch(s);
    return !s->pending && (!oldest || oldest->state == WAIT_PART);
}

void scheduler_wind_down(Scheduler *s)
{
    ASSERT_OWNER(&s->owner);
    s->winding_down = true;
}

bool scheduler_is_idle(const Scheduler *s)
{
    return !oldest_batch(s);
}

bool scheduler_is_in_parts(const Scheduler *s)
{
    const Batch *oldest = oldest_batch(s);
    return oldest && (oldest->last_part || oldest->txns->extent != TXN_WHOLE);
}

size_t scheduler_bytes_released(const Scheduler *s)
{
    return s->bytes_released;
}

WorkerStatus scheduler_worker_status(const Scheduler *s, unsigned server)
{
    static const Activity activities[] = {[BUSY] = ACTIVITY_EXECUTE,
                                          [WAIT_ROWS] = ACTIVITY_AWAIT_ROWS,
                                          [WAIT_TURN] = ACTIVITY_AWAIT_TURN,
                                          [WAIT_OLDEST] = ACTIVITY_AWAIT_RETRY,
                                          [WAIT_PART] = ACTIVITY_AWAIT_PART};
    const Batch *b = &s->batches[server];
    if (b->state == IDLE)
        return (WorkerStatus){.activity = ACTIVITY_IDLE, .awaited = -1};
    if (!b->txns)
        return (WorkerStatus){
            .activity = ACTIVITY_AWAIT_PART, .awaited = -1, .first = b->last_part, .txn_count = 1};
    WorkerStatus status = {.activity = activities[b->state],
                           .awaited = -1,
                           .first = b->txns,
                           .txn_count = b->txn_count,
                           .changes = b->weight};
    if (b->state == BUSY && b->task.ending == END_ROLLBACK)
        status.activity = ACTIVITY_ROLL_BACK;
    else if (b->state == WAIT_ROWS && b->waits_for)
        status.awaited = __builtin_ctzll(b->waits_for);
    else if (b->state == WAIT_TURN || b->state == WAIT_OLDEST)
        status.awaited = (int)(oldest_batch(s) - s->batches);
    return status;
}

QueueStatus scheduler_queue_status(const Scheduler *s)
{
    ASSERT_OWNER(&s->owner);
    const Batch *oldest = oldest_batch(s);
    const Txn *unfinished = oldest && oldest->txns ? oldest->txns : NULL;
    if (!unfinished)
        unfinished = oldest ? oldest->last_part : s->pending;
    return (QueueStatus){
        .oldest = unfinished, .unassigned = s->pending_weight, .expects_more = s->expects_more};
}
