#include "common/format/packed/packer.h"

/* Past the first, a larger message saves next to nothing, and its changes wait longer for it. The
 * second keeps what a reader makes of one message within its processor's cache. */
enum { ENOUGH_BYTES = 64 * 1024, FULL_BYTES = 128 * 1024 };

void packer_free(Packer *packer)
{
    buffer_free(&packer->head);
    buffer_free(&packer->body);
    buffer_free(&packer->ready);
    template_set_free(&packer->templates);
}

static size_t open_bytes(const Packer *packer)
{
    return packer->head.length + packer->body.length;
}

/* What the open message may still need, at most, to be complete. */
static size_t closing_bytes(const PackedWriter *writer)
{
    return strlen(writer->between) + strlen(writer->end_transaction) + strlen(writer->end);
}

static void clear_message(Packer *packer)
{
    buffer_clear(&packer->head);
    buffer_clear(&packer->body);
    template_set_clear(&packer->templates);
    packer->transaction_count = packer->change_count = 0;
}

static void complete_message(Packer *packer)
{
    const PackedWriter *writer = packer->writer;
    if (packer->transaction_count) {
        assert(!packer->untaken.data);
        Buffer message = packer->head;
        packer->head = packer->ready;
        buffer_add_string(&message, writer->between);
        buffer_add(&message, packer->body.data, packer->body.length);
        buffer_add_string(&message, packer->change_count ? writer->end_part : "");
        buffer_add_string(&message, writer->end);
        packer->ready = message;
        packer->untaken =
            (EncodedMessage){.data = message.data,
                             .length = message.length,
                             .completes = packer->change_count ? (Position){0} : packer->position};
    }
    clear_message(packer);
}

static void write_change(Packer *packer, const Lcr *lcr)
{
    const PackedWriter *writer = packer->writer;
    if (!packer->transaction_count) {
        writer->begin(&packer->head, &lcr->header);
        packer->continues = lcr->header.seq > 0;
    }
    if (!packer->change_count)
        writer->begin_transaction(&packer->body, packer->transaction_count, &lcr->header);
    if (!lcr_op_is_row(lcr->op)) {
        writer->other(&packer->body, packer->change_count, lcr);
        return;
    }
    size_t known = packer->templates.count;
    size_t template = template_set_add(&packer->templates, lcr);
    if (template == known)
        writer->template(&packer->head, template, lcr);
    writer->row(&packer->body, packer->change_count, template, lcr_row(lcr));
}

/* Returns 0 if the change does not fit, and the open message must then be completed. Its size is
 * known only once it is written, since escapes can multiply that. */
static size_t try_to_add(Packer *packer, const Lcr *lcr, size_t limit)
{
    size_t head_length = packer->head.length;
    size_t body_length = packer->body.length;
    write_change(packer, lcr);
    if (open_bytes(packer) + closing_bytes(packer->writer) > limit) {
        packer->head.length = head_length;
        packer->body.length = body_length;
        return 0;
    }
    packer->transaction_count += !packer->change_count;
    packer->change_count++;
    packer->position = lcr->header.position;
    return open_bytes(packer) - head_length - body_length;
}

/* This spares a huge value from being written only to be measured. */
static size_t value_bytes(const Lcr *lcr)
{
    const LcrRowChange *row = lcr_row_or_empty(lcr);
    size_t bytes = 0;
    for (size_t i = 0; i < row->old.count; i++)
        bytes += row->old.values[i].length;
    for (size_t i = 0; i < row->new.count; i++)
        bytes += row->new.values[i].length;
    return bytes;
}

size_t packer_add(Packer *packer, const Lcr *lcr, size_t limit)
{
    bool may_fit = value_bytes(lcr) < limit;
    if (may_fit && packer->transaction_count && open_bytes(packer) < FULL_BYTES) {
        size_t bytes = try_to_add(packer, lcr, limit);
        if (bytes)
            return bytes;
    }
    complete_message(packer);
    size_t bytes = may_fit ? try_to_add(packer, lcr, limit) : 0;
    if (!bytes)
        clear_message(packer);
    return bytes;
}

void packer_end_transaction(Packer *packer)
{
    if (!packer->change_count)
        return;
    buffer_add_string(&packer->body, packer->writer->end_transaction);
    packer->change_count = 0;
    if (packer->continues || open_bytes(packer) >= ENOUGH_BYTES)
        complete_message(packer);
}

void packer_flush(Packer *packer)
{
    if (!packer->change_count)
        complete_message(packer);
}

EncodedMessage packer_take(Packer *packer)
{
    EncodedMessage message = packer->untaken;
    packer->untaken = (EncodedMessage){0};
    return message;
}
