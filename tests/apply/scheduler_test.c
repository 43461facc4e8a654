#include "apply/schedule/scheduler.h"
#include "tests/support/model.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <pthread.h>
#include <signal.h>

static Binder *binder;
static BlockedKeys *blocked_keys;
static Scheduler *s;
static uint64_t submitted;

static void set_up(void)
{
    binder = binder_new();
    blocked_keys = blocked_keys_new(3, BLOCKED_KEYS_EXACT_LIMIT);
}

static void tear_down(void)
{
    scheduler_free(s);
    blocked_keys_free(blocked_keys);
    binder_free(binder);
}

TestSuite(scheduler, .init = set_up, .fini = tear_down);

/* Submits a transaction that updates the rows whose ids are the digits of `rows`. */
static Txn *submit(const char *rows)
{
    Txn *txn = txn_new(&(TxnMemory){0});
    txn->head.position.scn = ++submitted;
    for (; *rows; rows++) {
        const char *content =
            arena_format(&txn->arena, "'op':'update','key':['id'],'new':{'id':%c}", *rows);
        txn_add(txn, model_bind(binder, &MODEL_TABLE[ENTRY], content, &txn->arena));
    }
    scheduler_submit(s, txn);
    return txn;
}

static Task expect(uint64_t first, RowSubset rows, TxnEnd ending)
{
    Task task;
    cr_assert(scheduler_next(s, &task), "no task for transaction %d", (int)first);
    cr_assert_eq(task.first->head.position.scn, first);
    cr_assert_eq(task.rows, rows);
    cr_assert_eq(task.ending, ending);
    return task;
}

static void expect_nothing(void)
{
    Task task;
    cr_assert_not(scheduler_next(s, &task));
}

static void report(Task task, TaskOutcome outcome)
{
    cr_assert_eq(scheduler_report(s, task.server, outcome, 1), NEXT_CONTINUE);
}

/* Acts as a server: reports that the target refused the task's transaction, and then parks it. */
static void fail_and_park(Task task, int64_t entry)
{
    txn_fail(task.first, NULL, CONFLICT_NONE, &(Error){.kind = ERROR_DATA});
    report(task, OUTCOME_REFUSED);
    task = expect(task.first->head.position.scn, ROWS_ALL, END_COMMIT);
    cr_assert(task.txn_count == 1 && task.first->disposition == DISPOSITION_FAIL);
    task.first->head.entry = entry;
    report(task, OUTCOME_DONE);
}

Test(scheduler, a_batch_runs_its_own_rows_while_it_waits_for_a_shared_one)
{
    s = scheduler_new(2, true, blocked_keys);
    submit("1");
    Task first = expect(1, ROWS_ALL, END_COMMIT);
    const Txn *txn = submit("12");
    report(expect(2, ROWS_EARLY, END_KEEP_OPEN), OUTCOME_DONE);
    cr_assert(txn->changes->late);
    cr_assert_not(txn->changes->next->late);
    expect_nothing();
    report(first, OUTCOME_DONE);
    expect(2, ROWS_LATE, END_COMMIT);
}

Test(scheduler, full_serialization_holds_a_finished_batch_until_its_turn)
{
    s = scheduler_new(2, true, blocked_keys);
    submit("1");
    submit("2");
    Task first = expect(1, ROWS_ALL, END_COMMIT);
    report(expect(2, ROWS_ALL, END_KEEP_OPEN), OUTCOME_DONE);
    expect_nothing();
    report(first, OUTCOME_DONE);
    cr_assert(expect(2, ROWS_NONE, END_COMMIT).oldest);
}

Test(scheduler, dependent_serialization_lets_an_unrelated_batch_commit_first)
{
    s = scheduler_new(2, false, blocked_keys);
    submit("1");
    submit("2");
    expect(1, ROWS_ALL, END_COMMIT);
    cr_assert_not(expect(2, ROWS_ALL, END_COMMIT).oldest);
}

Test(scheduler, a_backlog_is_shared_evenly)
{
    s = scheduler_new(4, false, blocked_keys);
    for (int i = 0; i < 100; i++)
        submit("");
    for (uint64_t first = 1; first < 100; first += 25)
        cr_assert_eq(expect(first, ROWS_ALL, END_COMMIT).txn_count, 25);
}

Test(scheduler, batches_shrink_when_the_target_is_slow)
{
    s = scheduler_new(1, true, blocked_keys);
    for (int i = 0; i < 400; i++)
        submit("");
    Task task = expect(1, ROWS_ALL, END_COMMIT);
    scheduler_report(s, 0, OUTCOME_DONE, (int64_t)task.txn_count * 25);
    cr_assert_leq(expect(1 + task.txn_count, ROWS_ALL, END_COMMIT).txn_count, 11);
}

Test(scheduler, a_batch_that_reads_a_whole_table_neither_shrinks_nor_runs_in_exact_mode)
{
    s = scheduler_new(1, true, blocked_keys);
    submit("1")->searches = true;
    expect(1, ROWS_ALL, END_COMMIT);
    scheduler_report(s, 0, OUTCOME_DONE, 5000);
    for (int i = 0; i < 400; i++)
        submit("1")->searches = true;
    Task task = expect(2, ROWS_ALL, END_COMMIT);
    cr_assert_eq(task.txn_count, 400);
    report(task, OUTCOME_REFUSED);
    cr_assert_eq(expect(2, ROWS_ALL, END_COMMIT).mode, MODE_ROW_BY_ROW);
}

Test(scheduler, a_barrier_runs_alone)
{
    s = scheduler_new(3, false, blocked_keys);
    submit("1");
    submit("2")->barrier = true;
    submit("3");
    for (uint64_t scn = 1; scn <= 3; scn++) {
        Task task = expect(scn, ROWS_ALL, END_COMMIT);
        expect_nothing();
        report(task, OUTCOME_DONE);
    }
}

Test(scheduler, a_few_tasks_find_the_failing_transaction_among_many)
{
    enum { COUNT = 250, FAILING = 200 };
    s = scheduler_new(1, true, blocked_keys);
    for (int i = 0; i < COUNT; i++)
        submit("");
    int tasks = 0;
    uint64_t committed = 0;
    for (Task task; scheduler_next(s, &task); tasks++) {
        bool has_failing = committed < FAILING && committed + task.txn_count >= FAILING;
        if (has_failing && task.mode == MODE_ROW_BY_ROW)
            fail_and_park(task, 1);
        else
            report(task, has_failing ? OUTCOME_REFUSED : OUTCOME_DONE);
        committed += has_failing ? task.mode == MODE_ROW_BY_ROW : task.txn_count;
    }
    cr_assert_eq(committed, COUNT);
    cr_assert_lt(tasks, 40);
}

Test(scheduler, a_batch_that_ran_ahead_is_undone_when_it_turns_out_to_be_held)
{
    s = scheduler_new(2, true, blocked_keys);
    submit("1");
    Task first = expect(1, ROWS_ALL, END_COMMIT);
    const Txn *dependent = submit("12");
    report(expect(2, ROWS_EARLY, END_KEEP_OPEN), OUTCOME_DONE);
    fail_and_park(first, 77);
    report(expect(2, ROWS_NONE, END_ROLLBACK), OUTCOME_DONE);
    Task task = expect(2, ROWS_ALL, END_COMMIT);
    cr_assert(dependent->disposition == DISPOSITION_HOLD && dependent->blocker == 77);
    report(task, OUTCOME_DONE);
    const Txn *indirect = submit("2");
    const Txn *unrelated = submit("3");
    expect(3, ROWS_ALL, END_COMMIT);
    expect(4, ROWS_ALL, END_KEEP_OPEN);
    cr_assert(indirect->blocker == 77 && unrelated->disposition == DISPOSITION_APPLY);
}

Test(scheduler, the_queue_never_outgrows_its_room)
{
    s = scheduler_new(1, true, blocked_keys);
    submit("1");
    fail_and_park(expect(1, ROWS_ALL, END_COMMIT), 1);
    for (int i = 0; i < 5; i++)
        submit("1");
    Task task = expect(2, ROWS_ALL, END_COMMIT);
    cr_assert_eq(task.txn_count, 2);
    cr_assert_not(blocked_keys_is_full(blocked_keys));
    report(task, OUTCOME_DONE);
    cr_assert(blocked_keys_is_full(blocked_keys));
}

Test(scheduler, it_is_stuck_if_even_parking_is_refused)
{
    s = scheduler_new(1, true, blocked_keys);
    txn_fail(submit("1"), NULL, CONFLICT_NONE, &(Error){.kind = ERROR_DATA});
    Task task = expect(1, ROWS_ALL, END_COMMIT);
    cr_assert_eq(scheduler_report(s, task.server, OUTCOME_REFUSED, 1), NEXT_STUCK);
}

Test(scheduler, a_waiting_batch_rolls_back_for_a_blocked_older_one)
{
    unsigned server;
    s = scheduler_new(2, true, blocked_keys);
    submit("1");
    submit("2");
    Task first = expect(1, ROWS_ALL, END_COMMIT);
    Task second = expect(2, ROWS_ALL, END_KEEP_OPEN);
    cr_assert_not(scheduler_may_be_deadlocked(s, &server));
    report(second, OUTCOME_DONE);
    cr_assert(scheduler_may_be_deadlocked(s, &server));
    cr_assert_eq(server, first.server);
    scheduler_break_deadlock(s);
    report(expect(2, ROWS_NONE, END_ROLLBACK), OUTCOME_DONE);
    expect_nothing();
    report(first, OUTCOME_DONE);
    expect(2, ROWS_ALL, END_COMMIT);
}

Test(scheduler, a_small_batch_waits_only_while_the_reader_has_more)
{
    s = scheduler_new(2, true, blocked_keys);
    scheduler_expect_more(s, true);
    submit("1");
    expect_nothing();
    scheduler_expect_more(s, false);
    expect(1, ROWS_ALL, END_COMMIT);
}

Test(scheduler, under_a_backlog_a_batch_is_full_rather_than_an_even_share)
{
    s = scheduler_new(2, true, blocked_keys);
    scheduler_expect_more(s, true);
    for (int i = 0; i < 300; i++)
        submit("1");
    cr_assert_eq(expect(1, ROWS_ALL, END_COMMIT).txn_count, 256);
    expect_nothing();
}

Test(scheduler, winding_down_finishes_the_started_batches_and_starts_no_other)
{
    s = scheduler_new(2, true, blocked_keys);
    submit("1");
    submit("1");
    Task first = expect(1, ROWS_ALL, END_COMMIT);
    expect_nothing();
    submit("2");
    scheduler_wind_down(s);
    report(first, OUTCOME_DONE);
    cr_assert_not(scheduler_is_idle(s));
    report(expect(2, ROWS_ALL, END_COMMIT), OUTCOME_DONE);
    expect_nothing();
    cr_assert(scheduler_is_idle(s));
    cr_assert_not(scheduler_is_drained(s));
}

static void *ask_for_a_task(void *unused)
{
    (void)unused;
    scheduler_next(s, &(Task){0});
    return NULL;
}

Test(scheduler, a_call_from_another_thread_aborts, .signal = SIGABRT, .init = cr_redirect_stderr)
{
    pthread_t thread;
    s = scheduler_new(1, true, blocked_keys);
    cr_assert_eq(pthread_create(&thread, NULL, ask_for_a_task, NULL), 0);
    pthread_join(thread, NULL);
}
