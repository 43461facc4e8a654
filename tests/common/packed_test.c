#include "common/format/codec.h"
#include "common/format/lcr_json/record.h"
#include "common/format/lcr_text.h"
#include "common/format/packed/message.h"
#include "common/memory.h"
#include "tests/support/random.h"

#include <criterion/criterion.h>
#include <jansson.h>

#define START "{\"v\":2,\"stream\":\"s\",\"epoch\":1,"
#define TEMPLATES                                                                                  \
    "\"templates\":[{\"op\":\"insert\",\"schema\":\"a\",\"table\":\"b\",\"new\":[\"id\"]}],"
#define WITH_CHANGES(changes)                                                                      \
    START TEMPLATES "\"transactions\":[{\"scn\":5,\"seq\":0,\"prev\":[0,0],\"changes\":[" changes  \
                    "],\"last\":true}]}"

enum { ROOMY = 1000000, MOST_CHANGES = 4000 };

static Arena arena;
static Error err;

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(packed, .fini = tear_down);

typedef struct {
    const char *texts[MOST_CHANGES]; /* What each change is in format 1. */
    size_t count;
    EncodedMessage messages[4 * MOST_CHANGES];
    size_t message_count;
} Stream;

static void take_messages(Encoder *encoder, size_t limit, Stream *stream)
{
    for (EncodedMessage message; encoder_next(encoder, limit, &message, &err) && message.data;) {
        cr_assert_leq(message.length, limit);
        cr_assert_lt(stream->message_count, COUNT_OF(stream->messages));
        message.data = arena_text(&arena, message.data, message.length);
        stream->messages[stream->message_count++] = message;
    }
}

static Datum random_datum(Random *random, uint32_t type)
{
    static const char *const texts[] = {"", "plain", "\"\\\n\x01", "größe €", "$1.00", "]}"};
    if (one_in(random, 5))
        return (Datum){.unchanged = type == 25 && one_in(random, 2)};
    const char *text = texts[random_below(random, COUNT_OF(texts))];
    if (type != 25)
        text = type == 16 ? "t" : arena_format(&arena, "%d", (int)random_below(random, 200) - 100);
    else if (one_in(random, 60))
        text = arena_format(&arena, "%*s\"", (int)random_below(random, 3000), "");
    return (Datum){.text = text, .length = strlen(text)};
}

/* Each choice changes one thing that rows with the same template must share. */
static Lcr random_row(Random *random)
{
    static RelationColumn columns[] = {{.name = "id", .type = 23, .in_identity = true},
                                       {.name = "flag", .type = 16},
                                       {.name = "no\"te", .type = 25}};
    static const char *names[] = {"id", "column a.b"};
    static const LcrOp ops[] = {LCR_INSERT, LCR_UPDATE, LCR_UPDATE, LCR_DELETE, LCR_COPY};
    LcrColumn items[] = {{.name = "id", .type = "integer", .not_null = !one_in(random, 9)},
                         {.name = "flag", .type = "boolean"},
                         {.name = "no\"te", .type = one_in(random, 9) ? "s.\"É\"" : "text"}};
    LcrColumns *types = ARENA_NEW(&arena, LcrColumns, 1);
    *types = (LcrColumns){.items = arena_copy(&arena, items, sizeof items), .count = 3};
    if (one_in(random, 2))
        lcr_columns_prepare(types, &arena);
    Relation relation = {.name = {.schema = "s", .table = one_in(random, 4) ? "t" : "u"},
                         .columns = columns,
                         .column_count = 3,
                         .key = {.names = names, .count = !one_in(random, 9)},
                         .column_types = one_in(random, 9) ? NULL : types};
    Datum rows[2][3];
    for (size_t i = 0; i < 6; i++)
        rows[i / 3][i % 3] = random_datum(random, columns[i % 3].type);
    LcrOp op = ops[random_below(random, COUNT_OF(ops))];
    bool has_old = op == LCR_DELETE || (op == LCR_UPDATE && one_in(random, 2));
    Lcr lcr = lcr_from_datums(&relation, op, has_old ? rows[0] : NULL, one_in(random, 2),
                              op == LCR_DELETE ? NULL : rows[1], &arena);
    LcrRowChange *row = lcr_row(&lcr);
    lcr.root = one_in(random, 9) ? (LcrTable){.schema = "s", .table = "root"} : lcr.root;
    lcr.former = one_in(random, 9) ? (LcrNames){.names = names + 1, .count = 1} : lcr.former;
    row->awaits_copy = one_in(random, 9);
    row->money_shift = one_in(random, 9) ? -2 : 0;
    row->lists_money = row->money_shift || one_in(random, 9);
    if (row->lists_money && row->new.count &&one_in(random, 2))
        row->new.values[0].money = "$";
    return lcr;
}

static Lcr random_change(Random *random)
{
    if (!one_in(random, 8))
        return random_row(random);
    if (one_in(random, 2))
        return (Lcr){.op = LCR_DDL, .as.ddl = {.command = "COMMENT", .sql = "COMMENT '\"}\\'"}};
    return (Lcr){.op = LCR_MESSAGE, .as.message = {.prefix = "p", .content.text = "{["}};
}

static void write_stream(uint64_t seed, LcrFormat format, size_t limit, Stream *stream)
{
    Random random = {.seed = seed};
    Encoder *encoder = encoder_new(format);
    Position prev = {0};
    stream->count = stream->message_count = 0;
    for (uint64_t scn = 1; scn <= 30; scn++) {
        bool is_synthetic = one_in(&random, 4);
        LcrHeader header = {.stream = "s",
                            .epoch = 3,
                            .source = "shop",
                            .position = {.scn = scn, .sub = is_synthetic},
                            .prev = prev,
                            .xid = is_synthetic ? 0 : 700 + scn,
                            .time = "2026-01-01T00:00:00.000001Z",
                            .tag = one_in(&random, 5) ? "tag" : NULL};
        for (uint64_t count = 1 + random_below(&random, 12); header.seq < count; header.seq++) {
            Lcr lcr = random_change(&random);
            lcr.header = header;
            lcr.header.has_prev = !header.seq;
            lcr.header.last = header.seq + 1 == count;
            stream->texts[stream->count++] = lcr_text(&lcr, &arena);
            encoder_add(encoder, &lcr, limit);
            take_messages(encoder, limit, stream);
            if (one_in(&random, 10))
                encoder_flush(encoder);
            take_messages(encoder, limit, stream);
        }
        encoder_end_transaction(encoder);
        take_messages(encoder, limit, stream);
        prev = header.position;
    }
    encoder_flush(encoder);
    take_messages(encoder, limit, stream);
    encoder_free(encoder);
}

static const char *respaced(const char *json)
{
    json_t *parsed = json_loads(json, 0, NULL);
    char *text = json_dumps(parsed, JSON_INDENT(1));
    const char *copy = arena_string(&arena, text);
    free(text);
    json_decref(parsed);
    return copy;
}

/* References are kept and read only at the end, when the decoder is gone. */
static void expect_same_changes(const Stream *stream, LcrFormat format, bool respaces)
{
    static LcrRef refs[MOST_CHANGES];
    Sequencer sequencer = {0};
    Decoder *decoder = decoder_new(&sequencer, format);
    size_t count = 0;
    for (size_t m = 0; m < stream->message_count; m++) {
        EncodedMessage message = stream->messages[m];
        if (respaces && packed_json_is_canonical(message.data, message.length)) {
            message.data = respaced(message.data);
            message.length = strlen(message.data);
        }
        decoder_open(decoder, message.data, message.length);
        Position ended = {0};
        for (Decoded decoded;;) {
            cr_assert(decoder_next(decoder, &arena, &decoded, &err), "%s", err.message);
            if (!decoded.has_change)
                break;
            cr_assert_str_eq(lcr_text(&decoded.lcr, &arena), stream->texts[count]);
            refs[count++] = lcr_ref_copy(decoded.ref, &arena);
            if (decoded.ends_message && decoded.lcr.header.last)
                ended = decoded.lcr.header.position;
        }
        cr_assert(position_equal(ended, message.completes));
    }
    decoder_free(decoder);
    cr_assert_eq(count, stream->count);
    for (size_t i = 0; i < count; i++)
        cr_assert_str_eq(lcr_ref_text(refs[i], &arena), stream->texts[i]);
}

Test(packed, every_format_gives_back_the_records_of_format_1)
{
    static Stream stream;
    size_t packed_messages = 0;
    size_t pieces = 0;
    for (uint64_t seed = 1; seed <= 40; seed++) {
        size_t limit = seed % 2 ? ROOMY : 900 + 20 * seed;
        for (LcrFormat format = FORMAT_RECORDS; format <= FORMAT_BINARY; format++) {
            write_stream(seed, format, limit, &stream);
            expect_same_changes(&stream, format, false);
            if (format != FORMAT_PACKED)
                continue;
            expect_same_changes(&stream, format, true);
            for (size_t m = 0; m < stream.message_count; m++) {
                EncodedMessage message = stream.messages[m];
                PackedMessage *scanned = packed_message_new();
                bool is_packed = packed_json_is_canonical(message.data, message.length);
                cr_assert_eq(packed_json_scan(message.data, message.length, scanned), is_packed);
                packed_message_release(scanned);
                packed_messages += is_packed;
                pieces += strstr(message.data, "\"piece\":") != NULL;
            }
        }
        arena_reset(&arena);
    }
    cr_assert(packed_messages > 100 && pieces > 10);
}

static void add_row(Encoder *encoder, uint64_t scn, uint64_t seq, Stream *stream)
{
    LcrValue value = lcr_value("v", 25, "0123456789012345678901234567890123456789", 40);
    Lcr lcr = {.header = {.stream = "s", .epoch = 1, .position.scn = scn, .seq = seq},
               .op = LCR_COPY,
               .schema = "a",
               .table = "b",
               .as.row.new = {.values = &value, .count = 1}};
    lcr.header.last_commit.scn = seq ? 0 : 4;
    encoder_add(encoder, &lcr, ROOMY);
    take_messages(encoder, ROOMY, stream);
}

Test(packed, small_transactions_share_a_message_and_a_template_until_a_flush)
{
    static Stream stream;
    Encoder *encoder = encoder_new(FORMAT_PACKED);
    for (uint64_t scn = 5; scn < 105; scn++) {
        add_row(encoder, scn, 0, &stream);
        encoder_end_transaction(encoder);
        take_messages(encoder, ROOMY, &stream);
    }
    cr_assert_eq(stream.message_count, 0);
    encoder_flush(encoder);
    take_messages(encoder, ROOMY, &stream);
    cr_assert(stream.message_count == 1 && stream.messages->completes.scn == 104);
    cr_assert_null(strstr(strstr(stream.messages->data, "\"table\"") + 1, "\"table\""));
    encoder_free(encoder);
}

Test(packed, the_end_of_a_large_transaction_ends_its_message_and_names_the_last_commit)
{
    static Stream stream;
    Encoder *encoder = encoder_new(FORMAT_PACKED);
    for (uint64_t seq = 0; seq < 3000; seq++)
        add_row(encoder, 5, seq, &stream);
    encoder_end_transaction(encoder);
    take_messages(encoder, ROOMY, &stream);
    encoder_free(encoder);
    cr_assert(stream.message_count == 2 && !stream.messages[0].completes.scn);
    MessageHeaders headers;
    cr_assert(codec_read_headers(stream.messages[1].data, stream.messages[1].length, FORMAT_RECORDS,
                                 &arena, &headers, &err));
    cr_assert(headers.first.seq > 0 && !headers.first.last);
    cr_assert(headers.last.seq == 2999 && headers.last.last && headers.last.last_commit.scn == 4);
}

static const char *refusal_of(const char *data, size_t length)
{
    Decoded decoded;
    Decoder *decoder = decoder_new(NULL, FORMAT_PACKED);
    decoder_open(decoder, data, length);
    bool ok = decoder_next(decoder, &arena, &decoded, &err);
    decoder_free(decoder);
    return ok ? "" : err.message;
}

Test(packed, a_malformed_message_gives_no_change_and_says_where_it_is_wrong)
{
    static const char *const cases[][2] = {
        {WITH_CHANGES("[0,1],[0,2]"), ""},
        {WITH_CHANGES("[0,1],[1,2]"),
         "transaction 0: change 1: a row must begin with the number of a template"},
        {WITH_CHANGES("[0,1],[0,2,3]"),
         "transaction 0: change 1: its template has 1 columns, and it has 2 values"},
        {WITH_CHANGES("[0,1.5]"),
         "transaction 0: change 0: column \"id\" must be a string, a whole "
         "number, a boolean or null"},
        {WITH_CHANGES(""), "transaction 0: field \"changes\" must be an array that is not empty"},
        {WITH_CHANGES("{\"op\":\"heartbeat\",\"last\":true},[0,1]"),
         "a change has a field that belongs to its transaction"},
        {WITH_CHANGES("[0,1],{\"op\":\"ddl\"}"), "field \"sql\" is missing"},
        {START "\"templates\":[{\"op\":\"insert\",\"new\":[\"a\",\"a\"]}],\"transactions\":[]}",
         "template 0: field \"new\" must be an array of different names"},
        {"{\"v\":3}", "it has format version 3, and this program knows only 1 and 2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect_str_eq(refusal_of(cases[i][0], strlen(cases[i][0])), cases[i][1]);
}

Test(packed, a_reader_of_a_topic_refuses_the_binary_format)
{
    static Stream stream;
    write_stream(1, FORMAT_BINARY, ROOMY, &stream);
    cr_assert_not_null(strstr(refusal_of(stream.messages->data, stream.messages->length), "JSON"));
}

Test(packed, a_change_that_is_no_row_keeps_its_unknown_op_and_fields)
{
    const char *json = WITH_CHANGES("{\"op\":\"block\",\"lines\":[\"}\"]}");
    Decoded decoded;
    Decoder *decoder = decoder_new(NULL, FORMAT_RECORDS);
    decoder_open(decoder, json, strlen(json));
    cr_assert(decoder_next(decoder, &arena, &decoded, &err) && decoded.lcr.op == LCR_OTHER);
    cr_assert_str_eq(lcr_ref_text(decoded.ref, &arena),
                     "{\"v\":1,\"stream\":\"s\",\"epoch\":1,\"scn\":5,\"seq\":0,\"prev\":[0,0],"
                     "\"op\":\"block\",\"lines\":[\"}\"],\"last\":true}");
    decoder_free(decoder);
}
