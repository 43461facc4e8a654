#include "common/format/packed/message.h"

#include "common/format/lcr_json/write.h"

PackedMessage *packed_message_new(void)
{
    SharedArena *memory = shared_arena_new();
    PackedMessage *message = ARENA_NEW(shared_arena_memory(memory), PackedMessage, 1);
    message->memory = memory;
    return message;
}

void packed_message_release(PackedMessage *message)
{
    if (message)
        shared_arena_release(message->memory);
}

Arena *packed_message_arena(const PackedMessage *message)
{
    return shared_arena_memory(message->memory);
}

static inline void place_header(const PackedChange *change, LcrHeader *header)
{
    const PackedTransaction *transaction = change->transaction;
    size_t index = (size_t)(change - transaction->changes);
    *header = transaction->header;
    header->seq += index;
    header->last &= index + 1 == transaction->change_count;
    if (!header->seq)
        return;
    header->has_prev = false;
    header->last_commit = (SourceCommit){0};
}

LcrHeader packed_change_header(const PackedChange *change)
{
    LcrHeader header;
    place_header(change, &header);
    return header;
}

void packed_change_expand(const PackedChange *change, Lcr *lcr)
{
    *lcr = *change->template;
    place_header(change, &lcr->header);
    if (!lcr_op_is_row(lcr->op))
        return;
    LcrRowChange *row = lcr_row(lcr);
    if (row->old.values)
        row->old.values = change->values;
    if (row->new.values)
        row->new.values = change->values + row->old.count;
}

LcrValue *packed_values_new(const Lcr *template, Arena *arena)
{
    const LcrRowChange *row = lcr_row(template);
    LcrValue *values = arena_alloc(arena, packed_value_count(template) * sizeof *values);
    if (row->old.count)
        memcpy(values, row->old.values, row->old.count * sizeof *values);
    if (row->new.count)
        memcpy(values + row->old.count, row->new.values, row->new.count * sizeof *values);
    return values;
}

/* Reads a change that is no row as the record that it stands for. */
static bool read_other(PackedChange *change, Arena *arena, Error *err)
{
    LcrHeader header = packed_change_header(change);
    Buffer record = {0};
    json_write_header(&record, &header);
    buffer_add_char(&record, ',');
    buffer_add(&record, change->text + 1, strlen(change->text) - 2);
    json_record_write_end(&record, header.last);
    change->text = arena_text(arena, record.data, record.length);
    size_t length = record.length;
    buffer_free(&record);

    Lcr *lcr = arena_alloc(arena, sizeof *lcr);
    Piece piece;
    change->template = lcr;
    if (!json_record_read(change->text, length, NULL, arena, lcr, &piece, err))
        return false;
    if (lcr_op_is_row(lcr->op))
        return FAIL(err, ERROR_SETUP, "a row must be an array that begins with its template");
    if (piece.count || lcr->header.last != header.last ||
        !position_equal(lcr->header.position, header.position))
        return FAIL(err, ERROR_SETUP, "a change has a field that belongs to its transaction");
    return true;
}

bool packed_message_finish(PackedMessage *message, Error *err)
{
    if (!json_record_check_stream(&message->transactions->header, err))
        return false;
    for (size_t t = 0; t < message->transaction_count; t++) {
        PackedTransaction *transaction = &message->transactions[t];
        transaction->message = message;
        if (transaction->header.seq > (uint64_t)INT64_MAX - transaction->change_count)
            return FAIL(err, ERROR_SETUP, "field \"seq\" is too large");
        for (size_t c = 0; c < transaction->change_count; c++) {
            PackedChange *change = &transaction->changes[c];
            change->transaction = transaction;
            if (!change->template && !read_other(change, packed_message_arena(message), err))
                return false;
        }
    }
    return true;
}
