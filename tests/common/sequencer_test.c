#include "common/format/codec.h"

#include <assert.h>
#include <criterion/criterion.h>

static Sequencer sequencer;
static Arena arena;
static Decoder *decoder;
static Decoded decoded;
static Error err;

static void set_up(void)
{
    decoder = decoder_new(&sequencer, FORMAT_RECORDS);
}

static void tear_down(void)
{
    decoder_free(decoder);
    arena_free(&arena);
}

TestSuite(sequencer, .init = set_up, .fini = tear_down);

typedef enum { MORE, LAST } RecordEnd;

static const char *consume_text(const char *json, size_t length)
{
    decoder_open(decoder, json, length);
    if (!decoder_next(decoder, &arena, &decoded, &err))
        return err.message;
    if (decoded.discard)
        return decoded.has_change ? "discard, deliver" : "discard";
    return decoded.has_change ? "deliver" : "skip";
}

static const char *consume_heartbeat(unsigned epoch, unsigned scn, unsigned seq, unsigned prev,
                                     RecordEnd end)
{
    const char *json = arena_format(&arena,
                                    "{\"v\":1,\"stream\":\"s\",\"epoch\":%u,\"scn\":%u,\"seq\":%u,"
                                    "\"prev\":[%u,0],\"op\":\"heartbeat\"%s}",
                                    epoch, scn, seq, prev, end == LAST ? ",\"last\":true" : "");
    return consume_text(json, strlen(json));
}

Test(sequencer, a_finished_transaction_is_skipped_when_it_comes_again)
{
    cr_assert_str_eq(consume_heartbeat(1, 10, 0, 0, LAST), "deliver");
    cr_assert_str_eq(consume_heartbeat(1, 20, 0, 10, LAST), "deliver");
    cr_assert_str_eq(consume_heartbeat(2, 20, 0, 10, LAST), "skip");
    cr_assert_str_eq(consume_heartbeat(2, 30, 0, 20, LAST), "deliver");
}

Test(sequencer, a_repeated_record_inside_a_transaction_is_skipped)
{
    cr_assert_str_eq(consume_heartbeat(1, 10, 0, 0, MORE), "deliver");
    cr_assert_str_eq(consume_heartbeat(1, 10, 0, 0, MORE), "skip");
    cr_assert_str_eq(consume_heartbeat(1, 10, 1, 0, LAST), "deliver");
}

Test(sequencer, a_new_epoch_discards_the_unfinished_transaction_and_silences_the_old_one)
{
    cr_assert_str_eq(consume_heartbeat(1, 10, 0, 0, MORE), "deliver");
    cr_assert_str_eq(consume_heartbeat(2, 10, 0, 0, MORE), "discard, deliver");
    cr_assert_str_eq(consume_heartbeat(1, 10, 1, 0, LAST), "skip");
    cr_assert_str_eq(consume_heartbeat(2, 10, 1, 0, LAST), "deliver");
}

Test(sequencer, every_kind_of_gap_is_named)
{
    cr_assert_str_eq(consume_heartbeat(1, 20, 0, 10, LAST),
                     "gap in the topic: the transactions after (0, 0) up to (10, 0) are missing");
    cr_assert_str_eq(consume_heartbeat(1, 10, 1, 0, LAST),
                     "gap in the topic: transaction (10, 0) lacks record 0");
    cr_assert_str_eq(consume_heartbeat(1, 10, 0, 0, MORE), "deliver");
    cr_assert_str_eq(consume_heartbeat(1, 10, 2, 0, LAST),
                     "gap in the topic: transaction (10, 0) lacks record 1");
    cr_assert_str_eq(consume_heartbeat(1, 20, 0, 10, LAST),
                     "gap in the topic: transaction (10, 0) lacks its end");
}

Test(sequencer, another_stream_is_refused)
{
    strcpy(sequencer.stream, "mine");
    cr_assert_str_eq(consume_heartbeat(1, 10, 0, 0, LAST),
                     "the topic holds another stream: expected \"mine\", found \"s\"");
}

/* Returns the pieces of a transaction that has one large row. */
static LcrNames pieces_of(const char *text, size_t limit)
{
    LcrValue column = lcr_value("c", 0, text, strlen(text));
    Lcr lcr = {.header = {.stream = "s", .epoch = 1, .position.scn = 10, .has_prev = true},
               .op = LCR_INSERT,
               .schema = "a",
               .table = "b",
               .as.row.new = {.values = &column, .count = 1}};
    Encoder *encoder = encoder_new(FORMAT_RECORDS);
    encoder_add(encoder, &lcr, limit);
    encoder_end_transaction(encoder);
    LcrNames pieces = {0};
    EncodedMessage message;
    while (encoder_next(encoder, limit, &message, &err) && message.data) {
        if (message.length > limit)
            cr_assert_fail("a piece has %zu bytes, past the limit of %zu", message.length, limit);
        pieces = lcr_names_with(pieces, arena_text(&arena, message.data, message.length), &arena);
    }
    encoder_free(encoder);
    return pieces;
}

static const char *large_text(void)
{
    const char *text = "";
    for (int i = 0; i < 200; i++)
        text = arena_format(&arena, "%s\"😀\\\x01é plain ", text);
    return text;
}

static const char *consume(const char *message)
{
    return consume_text(message, strlen(message));
}

Test(sequencer, pieces_of_any_size_join_to_the_original_even_when_repeated)
{
    const char *text = large_text();
    for (size_t limit = 200; limit < 260; limit++) {
        sequencer.finished = (Position){0};
        LcrNames pieces = pieces_of(text, limit);
        unsigned delivered = 0;
        for (size_t i = 0; i < pieces.count; i++) {
            if (strcmp(consume(pieces.names[i]), "deliver") == 0)
                delivered += strcmp(lcr_row(&decoded.lcr)->new.values[0].text, text) == 0;
            if (strcmp(consume(pieces.names[i]), "skip") != 0)
                cr_assert_fail("limit %zu: %s", limit, err.message);
        }
        cr_assert_eq(delivered, 1);
    }
}

Test(sequencer, a_missing_piece_is_a_gap)
{
    LcrNames pieces = pieces_of(large_text(), 300);
    assert(pieces.count > 2);
    cr_assert_str_eq(consume(pieces.names[0]), "skip");
    cr_assert_str_eq(consume(pieces.names[2]),
                     "gap in the topic: transaction (10, 0) lacks record 0");
}
