#include "common/change/lcr.h"
#include "common/format/codec.h"
#include "common/format/lcr_json/record.h"
#include "common/memory.h"
#include "common/text.h"
#include "tests/support/random.h"

#include <criterion/criterion.h>
#include <jansson.h>
#include <stdlib.h>

static Arena arena;
static Buffer text;
static Error err;

static void tear_down(void)
{
    arena_free(&arena);
    buffer_free(&text);
}

TestSuite(lcr, .fini = tear_down);

static const char *write_lcr(const Lcr *lcr)
{
    buffer_clear(&text);
    json_record_write(&text, lcr);
    return arena_string(&arena, buffer_string(&text));
}

static const char *refusal_of(const char *json)
{
    Lcr lcr;
    cr_assert_not(lcr_ref_decode(lcr_ref_of_text(json, strlen(json)), &arena, &lcr, &err),
                  "accepted %s", json);
    return err.message;
}

#define HEADER "{\"v\":1,\"stream\":\"s\",\"epoch\":1,\"scn\":5,\"seq\":0,"
#define INSERT HEADER "\"op\":\"insert\",\"schema\":\"a\",\"table\":\"b\""

Test(lcr, the_documented_example_is_in_canonical_form)
{
    const char *json =
        "{\"v\":1,\"stream\":\"k3x9a1qz\",\"epoch\":2,\"scn\":23803720,\"seq\":0,"
        "\"prev\":[23803512,0],\"source\":\"shop\",\"xid\":771234,"
        "\"time\":\"2026-12-25T05:04:57.117225Z\",\"op\":\"update\","
        "\"schema\":\"sales\",\"table\":\"orders\",\"key\":[\"id\"],\"old\":{\"id\":7},"
        "\"new\":{\"id\":7,\"total\":\"19.90\",\"paid\":true,\"note\":null},\"last\":true}";
    Lcr lcr;
    cr_assert(json_record_scan(json, strlen(json), NULL, &arena, &lcr, &(Piece){0}));
    cr_assert_eq(lcr.header.position.scn, 23803720);
    cr_assert_eq(lcr.op, LCR_UPDATE);
    cr_assert_str_eq(lcr_find(&lcr_row(&lcr)->new, "total")->text, "19.90");
    cr_assert_null(lcr_find(&lcr_row(&lcr)->new, "note")->text);
    cr_assert_str_eq(write_lcr(&lcr), json);
}

Test(lcr, any_order_spacing_and_unknown_fields_are_read)
{
    const char *json =
        "{ \"new\": {\"x\": \"\\u00e9\\ud83d\\ude00\"}, \"future\": [1], \"table\": \"b\", "
        "\"schema\": \"a\","
        " \"op\": \"insert\", \"seq\": 3, \"scn\": 5, \"epoch\": 1, \"stream\": \"s\", \"v\": 1 }";
    Lcr lcr;
    cr_assert(lcr_ref_decode(lcr_ref_of_text(json, strlen(json)), &arena, &lcr, &err), "%s",
              err.message);
    cr_assert_eq(lcr.header.seq, 3);
    cr_assert_str_eq(lcr_row(&lcr)->new.values[0].text, "é😀");
}

Test(lcr, a_bad_record_is_refused_with_its_reason)
{
    cr_assert_str_eq(refusal_of("{\"v\":3}"),
                     "it has format version 3, and this program knows only 1 and 2");
    cr_assert_str_eq(refusal_of("{\"v\":1}"), "field \"stream\" is missing");
    cr_assert_str_eq(refusal_of(INSERT "}"), "field \"new\" is missing");
    cr_assert_str_eq(refusal_of(HEADER "\"op\":\"truncate\"}"), "field \"tables\" is missing");
    cr_assert_str_eq(refusal_of(INSERT ",\"new\":{\"x\":1.10}}"),
                     "column \"x\" must be a string, a whole number, a boolean or null");
    cr_assert_str_eq(refusal_of(INSERT ",\"piece\":[2,2],\"data\":\"\"}"),
                     "field \"piece\" must be [i, n] with i below n");
    cr_assert_not_null(strstr(refusal_of(INSERT ",\"new\":{\"x\":1,\"x\":2}}"), "duplicate"));
    cr_assert_not_null(strstr(refusal_of(INSERT ",\"new\":{\"x\":\"\\u0000\"}}"), "not JSON"));
}

static const char *random_text(Random *random)
{
    static const char *const bits[] = {"a",    "id",
                                       " ",    "\"",
                                       "\\",   "/",
                                       "\n",   "\t",
                                       "\b",   "\f",
                                       "\r",   "\x01",
                                       "\x1f", "\x7f",
                                       "é",    "\xc2\x80",
                                       "日",   "\xef\xbf\xbf",
                                       "😀",    "\xf4\x8f\xbf\xbf",
                                       "null", "\\u0041",
                                       "}",    ","};
    const char *result = "";
    for (unsigned n = random_below(random, 6); n > 0; n--)
        result = arena_format(&arena, "%s%s", result, bits[random_below(random, COUNT_OF(bits))]);
    return result;
}

static LcrRow random_row(Random *random)
{
    size_t count = random_below(random, one_in(random, 20) ? 70 : 5);
    LcrRow row = {.values = ARENA_NEW(&arena, LcrValue, count), .count = count};
    for (size_t i = 0; i < count; i++) {
        LcrValue *value = &row.values[i];
        value->name = arena_format(&arena, "%s#%zu", random_text(random), i);
        value->kind = random_below(random, 4);
        if (value->kind == VALUE_STRING)
            value->text = random_text(random);
        if (value->kind == VALUE_NUMBER)
            value->text = arena_format(
                &arena, "%d", (int)random_below(random, one_in(random, 2) ? 3 : UINT32_MAX));
        if (value->kind == VALUE_BOOLEAN)
            value->text = one_in(random, 2) ? "true" : "false";
        value->length = value->text ? strlen(value->text) : 0;
    }
    return row;
}

static Lcr random_lcr(Random *random)
{
    Lcr lcr = {.header.stream = "s",
               .header.source = "shop",
               .header.time = "2026-01-01T00:00:00.000000Z"};
    lcr.op = (LcrOp[]){LCR_INSERT, LCR_UPDATE, LCR_DELETE}[random_below(random, 3)];
    lcr.header.epoch = random_below(random, 100);
    lcr.header.position = (Position){.scn = (uint64_t)random_below(random, UINT32_MAX) << 16,
                                     .sub = random_below(random, 3)};
    lcr.header.seq = random_below(random, 3);
    lcr.header.has_prev = lcr.header.seq == 0;
    lcr.header.prev.scn = lcr.header.has_prev ? random_below(random, 1000) : 0;
    lcr.header.xid = random_below(random, 3);
    lcr.header.last = one_in(random, 2);
    lcr.schema = random_text(random);
    lcr.table = random_text(random);
    lcr_row(&lcr)->key =
        (LcrNames){.names = ARENA_NEW(&arena, const char *, 2), .count = random_below(random, 3)};
    for (size_t i = 0; i < lcr_row(&lcr)->key.count; i++)
        lcr_row(&lcr)->key.names[i] = random_text(random);
    if (lcr.op != LCR_INSERT)
        lcr_row(&lcr)->old = random_row(random);
    if (lcr.op != LCR_DELETE)
        lcr_row(&lcr)->new = random_row(random);
    if (lcr.op == LCR_UPDATE && one_in(random, 3))
        lcr_row(&lcr)->unchanged = lcr_row(&lcr)->key;
    return lcr;
}

static bool same_row(LcrRow a, LcrRow b)
{
    bool same = a.count == b.count && !a.values == !b.values;
    for (size_t i = 0; same && a.values && i < a.count; i++)
        same = text_same(a.values[i].name, b.values[i].name) &&
               text_same(a.values[i].text, b.values[i].text) &&
               a.values[i].length == b.values[i].length && a.values[i].kind == b.values[i].kind;
    return same;
}

static bool same_names(LcrNames a, LcrNames b)
{
    bool same = a.count == b.count;
    for (size_t i = 0; same && i < a.count; i++)
        same = text_same(a.names[i], b.names[i]);
    return same;
}

static bool same_row_change(const LcrRowChange *a, const LcrRowChange *b)
{
    return same_row(a->old, b->old) && same_row(a->new, b->new) && same_names(a->key, b->key) &&
           same_names(a->unchanged, b->unchanged);
}

static bool same_lcr(const Lcr *a, const Lcr *b)
{
    return same_row_change(lcr_row_or_empty(a), lcr_row_or_empty(b)) &&
           text_same(a->header.stream, b->header.stream) && a->header.epoch == b->header.epoch &&
           position_equal(a->header.position, b->header.position) &&
           a->header.seq == b->header.seq && a->header.has_prev == b->header.has_prev &&
           position_equal(a->header.prev, b->header.prev) && a->header.last == b->header.last &&
           text_same(a->header.source, b->header.source) && a->header.xid == b->header.xid &&
           text_same(a->header.time, b->header.time) && a->op == b->op &&
           text_same(a->schema, b->schema) && text_same(a->table, b->table);
}

Test(lcr, the_fast_codec_equals_jansson_on_random_records)
{
    for (unsigned seed = 0; seed < 5000; seed++) {
        Random random = {.seed = seed};
        arena_reset(&arena);
        Lcr original = random_lcr(&random);
        Lcr scanned;
        Lcr parsed;
        const char *json = write_lcr(&original);
        json_t *tree = json_loads(json, JSON_REJECT_DUPLICATES, NULL);
        char *dumped = json_dumps(tree, JSON_COMPACT);
        if (!text_same(dumped, json) ||
            !json_record_scan(json, strlen(json), NULL, &arena, &scanned, &(Piece){0}) ||
            !json_record_parse(json, strlen(json), &arena, &parsed, &(Piece){0}, &err) ||
            !same_lcr(&scanned, &original) || !same_lcr(&parsed, &original))
            cr_assert_fail("seed %u: %s", seed, json);
        free(dumped);
        json_decref(tree);
    }
}

Test(lcr, the_scanner_never_disagrees_with_jansson_on_damaged_records)
{
    static const char likely[] = "\"\\,:{}[]-0129.eu \0\n\x80\xc0\xe0\xed\xa0\xf4\x90#";
    unsigned accepted = 0;
    for (unsigned seed = 0; seed < 40000; seed++) {
        Random random = {.seed = seed};
        arena_reset(&arena);
        Lcr scanned = random_lcr(&random);
        Lcr parsed;
        write_lcr(&scanned);
        char *at = text.data + random_below(&random, text.length);
        if (one_in(&random, 3))
            memmove(at, at + 1, (size_t)(text.data + --text.length - at));
        else
            *at = likely[random_below(&random, sizeof likely - 1)];
        if (!json_record_scan(text.data, text.length, NULL, &arena, &scanned, &(Piece){0}))
            continue;
        accepted++;
        if (!json_record_parse(text.data, text.length, &arena, &parsed, &(Piece){0}, &err) ||
            !same_lcr(&scanned, &parsed))
            cr_assert_fail("seed %u: %s", seed, buffer_string(&text));
    }
    cr_assert_gt(accepted, 1000, "too little damage was harmless for this to show anything");
}
