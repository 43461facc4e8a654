/* References to changes: to a record's text, or to a row of a packed message. */
#include "common/format/codec.h"

#include "common/format/lcr_json/record.h"
#include "common/format/lcr_text.h"
#include "common/format/packed/message.h"

/* Kafka and PostgreSQL both limit a value to less than 4 GB. */
LcrRef lcr_ref_of_text(const char *text, size_t length)
{
    assert(length <= UINT32_MAX);
    return (LcrRef){.at = text, .length = (uint32_t)length, .kind = LCR_REF_TEXT};
}

LcrRef lcr_ref_encode(const Lcr *lcr, Buffer *scratch)
{
    buffer_clear(scratch);
    json_record_write(scratch, lcr);
    return lcr_ref_of_text(buffer_string(scratch), scratch->length);
}

LcrRef lcr_ref_copy(LcrRef ref, Arena *arena)
{
    if (ref.kind != LCR_REF_PACKED)
        return lcr_ref_of_text(arena_text(arena, ref.at, ref.length), ref.length);
    const PackedChange *change = ref.at;
    arena_hold(arena, change->transaction->message->memory);
    return ref;
}

bool lcr_ref_decode(LcrRef ref, Arena *arena, Lcr *lcr, Error *err)
{
    Piece piece;
    assert(lcr_ref_is_set(ref));
    if (ref.kind == LCR_REF_PACKED) {
        packed_change_expand(ref.at, lcr);
        return true;
    }
    if (!json_record_read(ref.at, ref.length, NULL, arena, lcr, &piece, err))
        return false;
    if (piece.count)
        return FAIL(err, ERROR_SETUP, "it is only a piece of a record");
    return true;
}

const char *lcr_ref_text(LcrRef ref, Arena *arena)
{
    assert(lcr_ref_is_set(ref));
    if (ref.kind != LCR_REF_PACKED)
        return ref.kind == LCR_REF_TEXT ? ref.at : arena_text(arena, ref.at, ref.length);
    Lcr lcr;
    packed_change_expand(ref.at, &lcr);
    return lcr_text(&lcr, arena);
}

TemplateId lcr_ref_template(LcrRef ref)
{
    if (ref.kind != LCR_REF_PACKED)
        return (TemplateId){0};
    const PackedChange *change = ref.at;
    return (TemplateId){.message = change->transaction->message->number,
                        .template = change->template};
}
