/* Each line is a record. The scanner must agree with jansson, and the sequencer and the reader of
 * enqueued records must take anything. */
#include "common/format/codec.h"
#include "common/format/enqueued.h"
#include "common/format/lcr_json/record.h"
#include "common/format/lcr_text.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static void compare_decoders(const char *json, size_t length, Arena *arena)
{
    Lcr fast;
    Lcr reference;
    Piece fast_piece;
    Piece piece;
    Error err;
    if (!json_record_scan(json, length, NULL, arena, &fast, &fast_piece))
        return;
    assert(json_record_parse(json, length, arena, &reference, &piece, &err));
    assert(strcmp(lcr_text(&fast, arena), lcr_text(&reference, arena)) == 0);
    assert(fast.op == reference.op);
    assert(fast_piece.index == piece.index && fast_piece.count == piece.count);
    assert(!fast_piece.data || strcmp(fast_piece.data, piece.data) == 0);
}

/* What apply parks, it must be able to read again. */
static void round_trip(const Lcr *lcr, Arena *arena)
{
    const char *text = lcr_text(lcr, arena);
    Lcr again;
    Error err;
    if (lcr->op == LCR_OTHER)
        return;
    assert(lcr_ref_decode(lcr_ref_of_text(text, strlen(text)), arena, &again, &err));
    assert(strcmp(lcr_text(&again, arena), text) == 0);
}

static void take_record(Decoder *decoder, const char *json, size_t length, Arena *arena)
{
    Decoded decoded;
    Enqueued enqueued;
    Error err;
    compare_decoders(json, length, arena);
    decoder_open(decoder, json, length);
    while (decoder_next(decoder, arena, &decoded, &err) && decoded.has_change)
        round_trip(&decoded.lcr, arena);
    if (!enqueued_parse(json, length, arena, &enqueued, &err) || !enqueued_check(enqueued, &err))
        enqueued = enqueued_invalid(json, length, &err, arena);
    enqueued_frame(enqueued, "s", 1);
    for (size_t i = 0; i < enqueued.count; i++)
        round_trip(&enqueued.lcrs[i], arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    Sequencer sequencer = {0};
    Decoder *decoder = decoder_new(&sequencer, FORMAT_RECORDS);
    for (const char *at = (const char *)data, *end = at + size, *stop; at < end; at = stop + 1) {
        stop = memchr(at, '\n', (size_t)(end - at));
        stop = stop ? stop : end;
        take_record(decoder, at, (size_t)(stop - at), &arena);
    }
    decoder_free(decoder);
    arena_free(&arena);
    return 0;
}
