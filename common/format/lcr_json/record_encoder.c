#include "common/format/lcr_json/record_encoder.h"

/* More than json_record_write_end() writes. */
enum { END_BYTES = 16 };

void record_encoder_free(RecordEncoder *encoder)
{
    buffer_free(&encoder->held.text);
    buffer_free(&encoder->ready.text);
    buffer_free(&encoder->piece);
}

/* Swaps the two buffers, so that the text is not copied. */
void record_encoder_release(RecordEncoder *encoder, bool last)
{
    assert(encoder->state == READY_NONE);
    if (!encoder->held.text.length)
        return;
    Buffer spare = encoder->ready.text;
    encoder->ready = encoder->held;
    encoder->held.text = spare;
    encoder->ready.last = last;
    json_record_write_end(&encoder->ready.text, last);
    encoder->state = READY_WHOLE;
}

size_t record_encoder_add(RecordEncoder *encoder, const Lcr *lcr)
{
    PendingRecord *held = &encoder->held;
    record_encoder_release(encoder, false);
    held->position = lcr->header.position;
    json_record_write_head(&held->text, lcr);
    held->head_length = held->text.length;
    json_record_write_body(&held->text, lcr);
    return held->text.length + END_BYTES;
}

static EncodedMessage message_of(const RecordEncoder *encoder, const Buffer *text)
{
    bool completes = encoder->state == READY_TAKEN && encoder->ready.last;
    return (EncodedMessage){.data = text->data,
                            .length = text->length,
                            .completes = completes ? encoder->ready.position : (Position){0}};
}

bool record_encoder_next(RecordEncoder *encoder, size_t limit, EncodedMessage *out, Error *err)
{
    PendingRecord *ready = &encoder->ready;
    *out = (EncodedMessage){0};
    if (encoder->state == READY_TAKEN) {
        buffer_clear(&ready->text);
        encoder->state = READY_NONE;
    }
    if (encoder->state == READY_NONE)
        return true;
    if (encoder->state == READY_WHOLE && ready->text.length <= limit) {
        encoder->state = READY_TAKEN;
        *out = message_of(encoder, &ready->text);
        return true;
    }
    if (encoder->state == READY_WHOLE &&
        !piece_splitter_start(&encoder->splitter, &ready->text, ready->head_length, ready->last,
                              limit))
        return FAIL(err, ERROR_SETUP,
                    "the topic's limit on a record's size leaves no room beside the header");
    bool has_more = piece_splitter_next(&encoder->splitter, &encoder->piece);
    encoder->state = has_more ? READY_SPLITTING : READY_TAKEN;
    *out = message_of(encoder, &encoder->piece);
    return true;
}
