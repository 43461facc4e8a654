#include "common/format/codec.h"
#include "common/format/lcr_edit.h"
#include "common/format/lcr_text.h"

#include <criterion/criterion.h>

#define HEAD "{\"v\":1,\"stream\":\"s\",\"epoch\":1,\"scn\":5,\"seq\":0,"
#define INSERT HEAD "\"op\":\"insert\",\"schema\":\"a\",\"table\":\"b\",\"new\":{\"id\":1}"

enum { ROOMY = 10000, TIGHT = 220 };

static Arena arena;
static Encoder *encoder;
static Decoder *decoder;
static Error err;

static void set_up(void)
{
    encoder = encoder_new(FORMAT_RECORDS);
    decoder = decoder_new(NULL, FORMAT_RECORDS);
}

static void tear_down(void)
{
    encoder_free(encoder);
    decoder_free(decoder);
    arena_free(&arena);
}

TestSuite(codec, .init = set_up, .fini = tear_down);

static void add_message(uint64_t seq, size_t bytes)
{
    const char *data = memset(arena_alloc(&arena, bytes), 'x', bytes);
    Lcr lcr = {.header = {.stream = "s", .epoch = 1, .position.scn = 5, .seq = seq},
               .op = LCR_MESSAGE,
               .as.message = {.prefix = "p", .content = lcr_content(data, bytes, &arena)}};
    cr_assert_gt(encoder_add(encoder, &lcr, ROOMY), bytes);
}

static EncodedMessage next_message(size_t limit)
{
    EncodedMessage message;
    cr_assert(encoder_next(encoder, limit, &message, &err), "%s", err.message);
    cr_assert_leq(message.length, limit);
    return message;
}

static Decoded decode(const char *data, size_t length)
{
    Decoded decoded;
    decoder_open(decoder, data, length);
    cr_assert(decoder_next(decoder, &arena, &decoded, &err), "%s", err.message);
    return decoded;
}

Test(codec, a_change_is_held_back_until_it_is_known_whether_it_is_the_last)
{
    add_message(0, 1);
    cr_assert_null(next_message(ROOMY).data);

    add_message(1, 1);
    EncodedMessage first = next_message(ROOMY);
    LcrHeader header = decode(first.data, first.length).lcr.header;
    cr_assert(header.seq == 0 && !header.last && first.completes.scn == 0);
    cr_assert_null(next_message(ROOMY).data);

    encoder_end_transaction(encoder);
    EncodedMessage second = next_message(ROOMY);
    header = decode(second.data, second.length).lcr.header;
    cr_assert(header.seq == 1 && header.last && second.completes.scn == 5);
    cr_assert_null(next_message(ROOMY).data);
}

Test(codec, a_change_can_be_released_without_ending_its_transaction)
{
    add_message(0, 1);
    encoder_release(encoder);
    EncodedMessage message = next_message(ROOMY);
    cr_assert_not(decode(message.data, message.length).lcr.header.last);
    cr_assert_eq(message.completes.scn, 0);
}

Test(codec, only_the_final_piece_of_a_large_change_completes_it)
{
    add_message(0, 1000);
    encoder_end_transaction(encoder);
    size_t pieces = 1;
    EncodedMessage message = next_message(TIGHT);
    for (; !message.completes.scn; message = next_message(TIGHT), pieces++) {
        cr_assert_not_null(message.data);
        cr_assert_not(decode(message.data, message.length).has_change);
    }
    Decoded whole = decode(message.data, message.length);
    cr_assert(pieces > 4 && whole.has_change);
    cr_assert_eq(strlen(lcr_message(&whole.lcr)->content.text), 1000);
    cr_assert_str_eq(lcr_ref_text(whole.ref, &arena), lcr_text(&whole.lcr, &arena));
    cr_assert_null(next_message(TIGHT).data);
}

Test(codec, a_limit_with_no_room_beside_the_header_is_refused)
{
    EncodedMessage message;
    add_message(0, 1000);
    encoder_release(encoder);
    cr_assert_not(encoder_next(encoder, 100, &message, &err));
    cr_assert_str_eq(err.message,
                     "the topic's limit on a record's size leaves no room beside the header");
}

Test(codec, a_message_gives_its_change_once)
{
    Decoded decoded = decode(INSERT "}", strlen(INSERT "}"));
    cr_assert(decoded.has_change);
    cr_assert_null(lcr_row(&decoded.lcr)->relation);
    cr_assert(decoder_next(decoder, &arena, &decoded, &err));
    cr_assert_not(decoded.has_change);
}

Test(codec, a_copied_reference_keeps_the_bytes_that_were_read)
{
    const char *json = INSERT ", \"future\": [1.50]}";
    char *message = arena_format(&arena, "%s and what follows it", json);
    LcrRef ref = lcr_ref_copy(decode(message, strlen(json)).ref, &arena);
    memset(message, '?', strlen(json));
    Lcr lcr;
    cr_assert_str_eq(lcr_ref_text(ref, &arena), json);
    cr_assert(lcr_ref_decode(ref, &arena, &lcr, &err));
    cr_assert_str_eq(lcr_row(&lcr)->new.values[0].text, "1");
}

Test(codec, fields_of_other_ops_stay_out_of_the_union_and_are_written_again)
{
    const char *json = HEAD "\"op\":\"message\",\"key\":[\"id\"],\"new\":{\"id\":1},\"prefix\":"
                            "\"p\",\"content\":\"c\"}";
    Lcr lcr = decode(json, strlen(json)).lcr;
    cr_assert_str_eq(lcr_message(&lcr)->prefix, "p");
    cr_assert_null(lcr_row_or_empty(&lcr)->new.values);
    cr_assert_str_eq(lcr_text(&lcr, &arena), json);
}

Test(codec, an_edit_keeps_unknown_fields)
{
    const char *after;
    LcrEdit *edit = lcr_edit_new(INSERT ",\"future\":[1]}");
    cr_assert(lcr_edit_set_column(edit, LCR_EDIT_SET, "id", "2", &err));
    cr_assert(lcr_edit_result(edit, &arena, &after, &err), "%s", err.message);
    cr_assert_not_null(strstr(after, "\"new\":{\"id\":2},\"future\":[1]}"));
    lcr_edit_free(edit);
}

Test(codec, a_value_from_capture_knows_its_column_in_the_relation)
{
    RelationColumn columns[] = {{.name = "body", .type = 25, .typmod = -1},
                                {.name = "code", .type = 1043, .typmod = 14}};
    Relation relation = {.columns = columns, .column_count = 2};
    Datum datums[] = {{.unchanged = true}, {.text = "x", .length = 1}};
    Lcr lcr = lcr_from_datums(&relation, LCR_UPDATE, NULL, false, datums, &arena);
    const LcrRowChange *row = lcr_row(&lcr);
    cr_assert_eq(row->new.count, 1);
    cr_assert_eq(relation_column_of(row->relation, &row->new.values[0])->typmod, 14);
}
