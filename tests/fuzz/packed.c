/* The input is one message of format 2. The scanner must agree with jansson, and what either reads
 * must come back the same from both packed formats. */
#include "common/format/codec.h"
#include "common/format/lcr_json/record.h"
#include "common/format/lcr_text.h"
#include "common/format/packed/message.h"
#include "tests/fuzz/fuzz.h"

#include <jansson.h>

static const char *text_of(const PackedChange *change, Arena *arena)
{
    Lcr lcr;
    packed_change_expand(change, &lcr);
    return lcr_text(&lcr, arena);
}

static void expect_same(const PackedMessage *a, const PackedMessage *b, Arena *arena)
{
    assert(a->transaction_count == b->transaction_count);
    for (size_t t = 0; t < a->transaction_count; t++) {
        assert(a->transactions[t].change_count == b->transactions[t].change_count);
        for (size_t c = 0; c < a->transactions[t].change_count; c++)
            assert(strcmp(text_of(&a->transactions[t].changes[c], arena),
                          text_of(&b->transactions[t].changes[c], arena)) == 0);
    }
}

static void round_trip(Lcr lcr, LcrFormat format, Arena *arena)
{
    enum { LIMIT = 1000000 };
    Encoder *encoder = encoder_new(format);
    Decoder *decoder = decoder_new(NULL, format);
    EncodedMessage message;
    Decoded decoded;
    Error err;
    lcr.header.last = true;
    lcr.header.step = 0; /* Only routed records have it, and those are never packed. */
    encoder_add(encoder, &lcr, LIMIT);
    encoder_end_transaction(encoder);
    encoder_flush(encoder);
    assert(encoder_next(encoder, LIMIT, &message, &err) && message.data);
    decoder_open(decoder, message.data, message.length);
    assert(decoder_next(decoder, arena, &decoded, &err) && decoded.has_change);
    assert(strcmp(lcr_text(&decoded.lcr, arena), lcr_text(&lcr, arena)) == 0);
    decoder_free(decoder);
    encoder_free(encoder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *json = (const char *)data;
    Arena arena = {0};
    Error err;
    PackedMessage *fast = packed_message_new();
    if (packed_json_scan(json, size, fast)) {
        PackedMessage *reference = packed_message_new();
        json_t *object = json_record_load(json, size, &err);
        assert(object && packed_json_parse(object, reference, &err));
        expect_same(fast, reference, &arena);
        json_decref(object);
        packed_message_release(reference);
    }
    packed_message_release(fast);

    Decoder *decoder = decoder_new(NULL, FORMAT_PACKED);
    decoder_open(decoder, json, size);
    for (Decoded decoded; decoder_next(decoder, &arena, &decoded, &err) && decoded.has_change;) {
        if (decoded.ref.kind != LCR_REF_PACKED)
            continue;
        round_trip(decoded.lcr, FORMAT_PACKED, &arena);
        round_trip(decoded.lcr, FORMAT_BINARY, &arena);
    }
    decoder_free(decoder);
    arena_free(&arena);
    return 0;
}
