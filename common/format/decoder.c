/* The Decoder. It tells the formats apart message by message, so one topic may have both. */
#include "common/format/codec.h"

#include "common/format/lcr_json/piece.h"
#include "common/format/packed/message.h"
#include "common/memory.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

/* What one message holds: a packed message, or else a record of format 1. */
typedef struct {
    PackedMessage *packed;
    Lcr *lcr; /* Borrowed. */
    Piece piece;
} MessageContent;

struct Decoder {
    Sequencer *sequencer;
    bool takes_binary;
    LcrRef unread; /* The open message, until decoder_next() has read it. */
    PieceJoiner joiner;
    ColumnTypeCache column_types;

    PackedMessage *packed; /* The open message, or NULL. */
    size_t transaction;    /* Where its next change is. */
    size_t change;
    uint64_t packed_count;
};

static bool is_format_2(const json_t *message)
{
    return json_integer_value(json_object_get(message, "v")) == 2;
}

/* Leaves `content->packed` NULL if the message has another format. `err` then stays as it is. */
static bool parse_packed(const char *data, size_t length, MessageContent *content, Error *err)
{
    Error not_json;
    json_t *message = json_record_load(data, length, &not_json);
    bool ok = is_format_2(message);
    if (ok) {
        content->packed = packed_message_new();
        ok = packed_json_parse(message, content->packed, err);
    }
    json_decref(message);
    return ok;
}

static void drop_packed(MessageContent *content)
{
    packed_message_release(content->packed);
    content->packed = NULL;
}

/* A message of format 2 that the fast reader declines fails as format 1 too, for its version. The
 * caller releases `content->packed` in any case. */
static bool read_message(LcrRef message, bool takes_binary, ColumnTypeCache *cache, Arena *arena,
                         MessageContent *content, Error *err)
{
    const char *data = message.at;
    size_t length = message.length;
    if (takes_binary && packed_is_binary(data, length)) {
        content->packed = packed_message_new();
        return packed_binary_read(data, length, content->packed, err);
    }
    if (packed_json_is_canonical(data, length)) {
        content->packed = packed_message_new();
        if (packed_json_scan(data, length, content->packed))
            return true;
        drop_packed(content);
    }
    return json_record_read(data, length, cache, arena, content->lcr, &content->piece, err) ||
           parse_packed(data, length, content, err);
}

/* Kafka and PostgreSQL both limit a value to less than 4 GB. */
static LcrRef refer_to(const char *bytes, size_t length)
{
    assert(length <= UINT32_MAX);
    return (LcrRef){.at = bytes, .length = (uint32_t)length, .kind = LCR_REF_BYTES};
}

bool codec_read_headers(const char *data, size_t length, LcrFormat format, Arena *arena,
                        MessageHeaders *headers, Error *err)
{
    Lcr lcr;
    MessageContent content = {.lcr = &lcr};
    bool ok =
        read_message(refer_to(data, length), format == FORMAT_BINARY, NULL, arena, &content, err);
    if (ok && content.packed) {
        const PackedTransaction *first = content.packed->transactions;
        const PackedTransaction *last = first + content.packed->transaction_count - 1;
        headers->first = packed_change_header(first->changes);
        headers->last = packed_change_header(&last->changes[last->change_count - 1]);
        headers->last.last_commit = last->header.last_commit;
        arena_hold(arena, content.packed->memory);
    } else if (ok) {
        headers->first = headers->last = lcr.header;
    }
    drop_packed(&content);
    return ok;
}

Decoder *decoder_new(Sequencer *sequencer, LcrFormat format)
{
    Decoder *decoder = memory_new(sizeof *decoder);
    decoder->sequencer = sequencer;
    decoder->takes_binary = format == FORMAT_BINARY;
    return decoder;
}

void decoder_free(Decoder *decoder)
{
    if (!decoder)
        return;
    packed_message_release(decoder->packed);
    column_type_cache_free(&decoder->column_types);
    buffer_free(&decoder->joiner.text);
    free(decoder);
}

void decoder_open(Decoder *decoder, const char *data, size_t length)
{
    decoder->unread = refer_to(data, length);
    packed_message_release(decoder->packed);
    decoder->packed = NULL;
    column_type_cache_trim(&decoder->column_types);
    /* This gives back the memory of a large record that has been used. */
    if (!decoder->joiner.next)
        buffer_clear(&decoder->joiner.text);
}

static bool refuse_message(const Decoder *decoder, Error *err)
{
    if (decoder->sequencer)
        error_context(err, "a record is not a valid LCR");
    return false;
}

/* Replaces the final piece in `out` with the whole record. */
static bool read_joined(const Decoder *decoder, Arena *arena, Decoded *out, Error *err)
{
    const LcrHeader expected = out->lcr.header;
    const LcrHeader *found = &out->lcr.header;
    const Buffer *text = &decoder->joiner.text;
    Piece nested;
    out->ref = refer_to(text->data, text->length);
    if (!json_record_read(text->data, text->length, NULL, arena, &out->lcr, &nested, err))
        return refuse_message(decoder, err);
    if (nested.count || found->seq != expected.seq || found->last != expected.last ||
        !position_equal(found->position, expected.position))
        return FAIL(err, ERROR_SETUP,
                    "a record is not a valid LCR: its pieces hold another record");
    return true;
}

/* Sets `has_change` if the piece completes its record. */
static bool take_piece(Decoder *decoder, const Piece *piece, Arena *arena, Decoded *out, Error *err)
{
    if (decoder->sequencer && !piece_joiner_has_room(&decoder->joiner, piece)) {
        out->is_foreign = true;
        return FAIL(err, ERROR_SETUP,
                    "a record is not a valid LCR: its pieces are past the limit of %d MB",
                    LCR_LARGEST_MB);
    }
    if (!piece_joiner_add(&decoder->joiner, piece))
        return true;
    out->has_change = read_joined(decoder, arena, out, err);
    return out->has_change;
}

/* Sets `has_change` if the change or piece in `out` gives the reader's next change. */
static bool accept_change(Decoder *decoder, const Piece *piece, Arena *arena, Decoded *out,
                          Error *err)
{
    Sequencer *sequencer = decoder->sequencer;
    SequencerResult sequence = {.is_next = true};
    if (sequencer &&
        !sequencer_classify(sequencer, &out->lcr.header, piece->index, &sequence, err)) {
        out->is_foreign = sequence.is_foreign;
        return false;
    }
    out->discard |= sequence.discard;
    if (sequence.discard)
        decoder->joiner.next = 0;
    if (!sequence.is_next)
        return true;

    if (!piece->count)
        out->has_change = true;
    else if (!take_piece(decoder, piece, arena, out, err))
        return false;
    if (sequencer)
        sequencer_advance(sequencer, &out->lcr.header, out->has_change);
    return true;
}

static bool next_packed(Decoder *decoder, Arena *arena, Decoded *out, Error *err)
{
    const PackedMessage *message = decoder->packed;
    while (!out->has_change && decoder->transaction < message->transaction_count) {
        const PackedTransaction *transaction = &message->transactions[decoder->transaction];
        const PackedChange *change = &transaction->changes[decoder->change++];
        if (decoder->change == transaction->change_count) {
            decoder->transaction++;
            decoder->change = 0;
        }
        packed_change_expand(change, &out->lcr);
        out->ref = lcr_op_is_row(out->lcr.op) ? (LcrRef){.at = change, .kind = LCR_REF_PACKED}
                                              : lcr_ref_of_text(change->text, strlen(change->text));
        if (!accept_change(decoder, &(Piece){0}, arena, out, err))
            return false;
    }
    out->ends_message = decoder->transaction == message->transaction_count;
    return true;
}

bool decoder_next(Decoder *decoder, Arena *arena, Decoded *out, Error *err)
{
    out->discard = out->has_change = out->is_foreign = false;
    out->ends_message = true;
    if (decoder->packed)
        return next_packed(decoder, arena, out, err);
    if (!lcr_ref_is_set(decoder->unread))
        return true;
    out->ref = decoder->unread;
    decoder->unread = (LcrRef){0};

    MessageContent content = {.lcr = &out->lcr};
    if (!read_message(out->ref, decoder->takes_binary, &decoder->column_types, arena, &content,
                      err)) {
        drop_packed(&content);
        out->is_foreign = true;
        return refuse_message(decoder, err);
    }
    if (!content.packed)
        return accept_change(decoder, &content.piece, arena, out, err);
    decoder->packed = content.packed;
    decoder->packed->number = ++decoder->packed_count;
    decoder->transaction = decoder->change = 0;
    return next_packed(decoder, arena, out, err);
}

void decoder_locate_error(const Decoded *decoded, int64_t offset, const char *topic, Error *err)
{
    if (decoded->is_foreign)
        error_detail(err, "To skip a foreign record, add %" PRId64 " to apply.skip_offsets.",
                     offset);
    error_detail(err, "At offset %" PRId64 " of topic \"%s\".", offset, topic);
}
