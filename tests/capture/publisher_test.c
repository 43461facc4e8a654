#include "capture/publish/publisher.h"

#include <criterion/criterion.h>

/* Has room for two records, and stores one each time that it is waited for. */
static struct {
    Producer producer;
    LcrHeader records[16];
    uint64_t marks[16];
    size_t count;
    size_t stored;
    uint64_t position;
} slow;

static Arena arena;
static Publisher publisher;
static Error err;

static bool publish(Producer *producer, const char *data, size_t length, Position mark,
                    bool *queued, Error *error)
{
    cr_assert_leq(length, producer->largest_record);
    *queued = slow.count - slow.stored < 2;
    if (!*queued)
        return true;
    slow.marks[slow.count] = mark.scn;
    MessageHeaders headers;
    bool ok = codec_read_headers(data, length, producer->format, &arena, &headers, error);
    slow.records[slow.count++] = headers.last;
    return ok;
}

static bool durable(Producer *producer, int timeout_ms, Durable *out, Error *error)
{
    (void)producer, (void)error;
    if (timeout_ms && slow.stored < slow.count && slow.marks[slow.stored++])
        slow.position = slow.marks[slow.stored - 1];
    *out = (Durable){.position = slow.position, .pending = slow.count - slow.stored};
    return true;
}

static void set_up(void)
{
    slow.producer = (Producer){
        .format = FORMAT_RECORDS, .largest_record = 400, .publish = publish, .durable = durable};
    publisher_init(&publisher, &(PublisherOptions){.producer = &slow.producer,
                                                   .capture_name = "shop",
                                                   .stream = "s",
                                                   .epoch = 3,
                                                   .prev = {.scn = 10, .sub = 2000000007}});
}

static void tear_down(void)
{
    publisher_free(&publisher);
    arena_free(&arena);
}

TestSuite(publisher, .init = set_up, .fini = tear_down);

static void publish_rows(uint64_t scn, int rows, size_t bytes)
{
    LcrValue value = {.name = "c",
                      .text = memset(arena_alloc(&arena, bytes), 'x', bytes),
                      .length = bytes,
                      .kind = VALUE_STRING};
    publisher_begin(&publisher, scn, 77, 0);
    for (int i = 0; i < rows; i++)
        cr_assert(publisher_add(&publisher,
                                &(Lcr){.schema = "a", .table = "b", .as.row.new = {&value, 1}},
                                &err),
                  "%s", err.message);
    cr_assert(publisher_end(&publisher, &err), "%s", err.message);
}

Test(publisher, prev_skips_a_transaction_that_had_nothing_to_say)
{
    publish_rows(20, 2, 1);
    publish_rows(30, 0, 1);
    publish_rows(40, 1, 1);
    const LcrHeader *r = slow.records;
    cr_assert_eq(slow.count, 3);
    cr_assert(r[0].prev.sub == 2000000007 && !r[0].last && !r[1].has_prev && r[1].seq == 1 &&
              r[1].last);
    cr_assert(r[2].position.scn == 40 && r[2].prev.scn == 20 && r[2].last);
}

Test(publisher, synthetic_transactions_rise_within_an_scn_and_past_earlier_epochs)
{
    cr_assert(publisher_heartbeat(&publisher, 10, &err) &&
              publisher_heartbeat(&publisher, 10, &err) &&
              publisher_heartbeat(&publisher, 11, &err));
    cr_assert_eq(slow.records[0].position.sub, 3000000000);
    cr_assert_eq(slow.records[1].position.sub, 3000000001);
    cr_assert_eq(slow.records[2].position.sub, 3000000000);
}

Test(publisher, a_position_is_durable_only_with_its_last_piece)
{
    publish_rows(20, 2, 500);
    cr_assert_gt(slow.count, 4);
    while (slow.stored + 1 < slow.count)
        cr_assert(publisher_poll(&publisher, 1, &err));
    cr_assert_eq(publisher.durable.position, 0);
    cr_assert(publisher_flush(&publisher, &err));
    cr_assert_eq(publisher.durable.position, 20);
}

static bool count_calls(void *calls, Error *error)
{
    (void)error;
    ++*(int *)calls;
    return true;
}

Test(publisher, the_wait_hook_runs_during_each_wait_for_room)
{
    int calls = 0;
    publisher_set_wait_hook(&publisher, (WaitHook){.run = count_calls, .context = &calls});
    publish_rows(20, 5, 1);
    cr_assert_eq(calls, 3, "two of the five records fit without a wait");
}
