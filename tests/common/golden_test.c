/* Decoding and encoding each record of tests/golden/all_fields.jsonl must give back its bytes. The
 * file is written by hand, and has every op and every field of a whole record. */
#include "common/change/lcr.h"
#include "common/format/codec.h"
#include "common/format/lcr_json/record.h"
#include "common/format/lcr_text.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_GOLDEN_RECORDS = 100 };

static Arena arena;
static const char *records[MAX_GOLDEN_RECORDS];
static size_t record_count;

static void read_records(void)
{
    FILE *file = fopen(GOLDEN_FOLDER "/all_fields.jsonl", "r");
    cr_assert_not_null(file);
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        cr_assert_lt(record_count, MAX_GOLDEN_RECORDS);
        records[record_count++] = arena_text(&arena, line, strcspn(line, "\n"));
    }
    free(line);
    cr_assert_eq(fclose(file), 0);
    cr_assert_gt(record_count, 0);
}

static void free_records(void)
{
    arena_free(&arena);
}

TestSuite(golden, .init = read_records, .fini = free_records);

static Lcr decode(const char *json)
{
    Lcr lcr;
    Error err = {0};
    cr_assert(lcr_ref_decode(lcr_ref_of_text(json, strlen(json)), &arena, &lcr, &err), "%s: %s",
              err.message, json);
    return lcr;
}

Test(golden, decoded_records_are_written_with_the_same_bytes)
{
    for (size_t i = 0; i < record_count; i++) {
        Lcr lcr = decode(records[i]);
        cr_expect_str_eq(lcr_text(&lcr, &arena), records[i]);
    }
}

Test(golden, the_reference_decoder_keeps_every_field)
{
    for (size_t i = 0; i < record_count; i++) {
        Lcr lcr;
        Error err = {0};
        cr_assert(
            json_record_parse(records[i], strlen(records[i]), &arena, &lcr, &(Piece){0}, &err),
            "%s", err.message);
        cr_expect_str_eq(lcr_text(&lcr, &arena), records[i]);
    }
}

Test(golden, the_fast_decoder_keeps_every_field_of_the_records_that_it_accepts)
{
    size_t accepted = 0;
    for (size_t i = 0; i < record_count; i++) {
        Lcr lcr;
        if (!json_record_scan(records[i], strlen(records[i]), NULL, &arena, &lcr, &(Piece){0}))
            continue;
        accepted++;
        cr_expect_str_eq(lcr_text(&lcr, &arena), records[i]);
    }
    cr_assert_gt(accepted, 0);
}

Test(golden, every_op_has_a_record)
{
    bool has_record[LCR_OTHER + 1] = {0};
    for (size_t i = 0; i < record_count; i++)
        has_record[decode(records[i]).op] = true;
    for (LcrOp op = 0; op < LCR_OTHER; op++)
        cr_expect(has_record[op], "no record has the op %s", lcr_op_name(op));
}
