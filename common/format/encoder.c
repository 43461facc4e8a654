/* The Encoder. In a packed format, a change that no message can hold is sent in format 1, which
 * splits it into pieces. Readers take both formats in one topic anyway. */
#include "common/format/codec.h"

#include "common/format/lcr_json/record_encoder.h"
#include "common/format/packed/packer.h"
#include "common/memory.h"

#include <stdlib.h>

/* At most one of the two has unfinished changes. */
struct Encoder {
    RecordEncoder records;
    Packer packer; /* Without a writer in format 1. */
    SourceCommit last_commit;
};

Encoder *encoder_new(LcrFormat format)
{
    Encoder *encoder = memory_new(sizeof *encoder);
    if (format != FORMAT_RECORDS)
        encoder->packer.writer =
            format == FORMAT_PACKED ? &PACKED_JSON_WRITER : &PACKED_BINARY_WRITER;
    return encoder;
}

void encoder_free(Encoder *encoder)
{
    if (!encoder)
        return;
    record_encoder_free(&encoder->records);
    packer_free(&encoder->packer);
    free(encoder);
}

static size_t add_packed(Encoder *encoder, const Lcr *lcr, size_t limit)
{
    size_t bytes = packer_add(&encoder->packer, lcr, limit);
    if (!bytes)
        return record_encoder_add(&encoder->records, lcr);
    record_encoder_release(&encoder->records, false);
    return bytes;
}

size_t encoder_add(Encoder *encoder, const Lcr *lcr, size_t limit)
{
    if (!encoder->packer.writer)
        return record_encoder_add(&encoder->records, lcr);
    if (!lcr->header.seq)
        encoder->last_commit = lcr->header.last_commit;
    if (!encoder->last_commit.scn)
        return add_packed(encoder, lcr, limit);
    /* Capture reads it from the topic's last message, from which `seq` does not lead back to the
     * transaction's first. */
    Lcr with_commit = *lcr;
    with_commit.header.last_commit = encoder->last_commit;
    return add_packed(encoder, &with_commit, limit);
}

void encoder_end_transaction(Encoder *encoder)
{
    record_encoder_release(&encoder->records, true);
    packer_end_transaction(&encoder->packer);
}

void encoder_release(Encoder *encoder)
{
    assert(!encoder->packer.writer);
    record_encoder_release(&encoder->records, false);
}

void encoder_flush(Encoder *encoder)
{
    if (encoder->packer.writer)
        packer_flush(&encoder->packer);
}

bool encoder_next(Encoder *encoder, size_t limit, EncodedMessage *out, Error *err)
{
    *out = packer_take(&encoder->packer);
    return out->data || record_encoder_next(&encoder->records, limit, out, err);
}
