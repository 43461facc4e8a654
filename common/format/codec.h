/* The boundary between changes (common/change/) and the messages that carry them. Only this folder
 * knows the bytes.
 *
 * Callers must not assume that one change is one message. A large change is split over several
 * messages, and a format may pack many changes into one. So a writer adds changes to an Encoder and
 * takes out whatever messages are complete, and a reader opens a message with a Decoder and takes
 * out whatever changes are complete.
 *
 * Apply needs a change again when it parks it, logs a conflict, or binds it after DDL. Keeping each
 * Lcr would cost memory on every row, and encoding it again would lose the fields that this version
 * does not know. Apply therefore keeps an LcrRef, which only this folder can turn back into an Lcr
 * or into text.
 *
 * lcr_json/ has format 1, and packed/ has format 2 and the binary format. The error queue and
 * handlers take format 1's text whatever the stream's format is (lcr_text.h).
 *
 * Thread: an Encoder or a Decoder belongs to one thread. The other functions are pure. */
#pragma once
#include "common/buffer.h"
#include "common/change/lcr.h"
#include "common/format/sequencer.h"

typedef enum {
    FORMAT_RECORDS = 1, /* Format 1: a message of JSON for each change. */
    FORMAT_PACKED,      /* Format 2: JSON, with many changes to a message. */
    FORMAT_BINARY,      /* The same without JSON. It is read unchecked, so only within a process. */
} LcrFormat;

typedef enum { LCR_REF_BYTES, LCR_REF_TEXT /* It ends with a NUL. */, LCR_REF_PACKED } LcrRefKind;

/* One change as it was read. Its members are private to this folder. It borrows what it refers to;
 * a zeroed one refers to nothing. */
typedef struct {
    const void *at;
    uint32_t length;
    LcrRefKind kind;
} LcrRef;

static inline bool lcr_ref_is_set(LcrRef ref)
{
    return ref.at != NULL;
}

/* Refers to text that lcr_ref_text() once gave, such as a row of the error queue. `text` ends with
 * a NUL after `length` bytes. If it is NULL, the result refers to nothing. */
LcrRef lcr_ref_of_text(const char *text, size_t length);
/* Encodes a change that no message holds, such as one that a rule has changed. The result borrows
 * from `scratch`, whose content it replaces. */
LcrRef lcr_ref_encode(const Lcr *lcr, Buffer *scratch);
/* Returns a reference that lives as long as `arena`. Thread: the decoder's, if `ref` is from one.
 */
LcrRef lcr_ref_copy(LcrRef ref, Arena *arena);
/* Decodes the change, and checks that it has all that its op requires. The result borrows from the
 * reference and from `arena`, and its arrays must not be changed. */
bool lcr_ref_decode(LcrRef ref, Arena *arena, Lcr *lcr, Error *err);
/* Returns the change in format 1. If it was read in that format, that is exactly the text that was
 * read, unknown fields included. The result borrows from the reference or from `arena`. */
const char *lcr_ref_text(LcrRef ref, Arena *arena);

/* Rows from one decoder that have the same id differ only in their headers and their values, so
 * what a reader has found out about one holds for the others. A zeroed one is no id. */
typedef struct {
    uint64_t message;
    const void *template;
} TemplateId;

/* Only a row of a packed message has one. */
TemplateId lcr_ref_template(LcrRef ref);

typedef struct Encoder Encoder;

typedef struct {
    const char *data; /* NULL if no message is complete. Lent until the encoder's next call. */
    size_t length;
    /* The transaction that ends where this message ends, or zero. Once the message is stored, so is
     * all of that transaction. */
    Position completes;
} EncodedMessage;

Encoder *encoder_new(LcrFormat format);
void encoder_free(Encoder *encoder);
/* Adds a change, which it borrows only for the call. Ignores `header.last`: a writer learns only
 * later that a change was the last of its transaction, so the encoder holds the change back until
 * then. Returns the size of the encoded change, to compare with LCR_LARGEST_BYTES.
 *
 * After this and each of the next three, call encoder_next() until no message is complete. */
size_t encoder_add(Encoder *encoder, const Lcr *lcr, size_t limit);
/* Marks the change that was added last as the end of its transaction. */
void encoder_end_transaction(Encoder *encoder);
/* In format 1, releases that change without the mark, for a topic without transactions. */
void encoder_release(Encoder *encoder);
/* Completes the message that is being filled, unless a transaction is open in it. */
void encoder_flush(Encoder *encoder);
/* Takes the next complete message, of at most `limit` bytes. Fails only if the limit is too small
 * for any part of the change. */
bool encoder_next(Encoder *encoder, size_t limit, EncodedMessage *out, Error *err);

typedef struct Decoder Decoder;

typedef struct {
    bool discard; /* First forget the unfinished transaction; a new capture will send it again. */
    bool has_change; /* If not, the message has no more to give. */
    bool
        ends_message; /* No change follows it in its message, so a reader may resume at the next. */
    bool is_foreign;  /* After a failure: the message is no part of this stream. */
    Lcr lcr;
    LcrRef ref; /* Lent until the decoder opens another message. */
} Decoded;

/* Borrows `sequencer`, and returns only the changes that it accepts. If that is NULL, the decoder
 * returns every change, duplicates too, and skips one whose first messages it has not seen. It
 * takes formats 1 and 2 whatever `format` is. */
Decoder *decoder_new(Sequencer *sequencer, LcrFormat format);
void decoder_free(Decoder *decoder);
/* Borrows the message until the next one is opened. */
void decoder_open(Decoder *decoder, const char *data, size_t length);
/* Decodes the open message's next change, which borrows from `arena`, and from the decoder until it
 * opens another message. Call it until `has_change` is false. */
bool decoder_next(Decoder *decoder, Arena *arena, Decoded *out, Error *err);
/* Adds to an error where the message is and, if it is foreign, how to skip it. */
void decoder_locate_error(const Decoded *decoded, int64_t offset, const char *topic, Error *err);

typedef struct {
    LcrHeader first;
    LcrHeader last;
} MessageHeaders;

/* Reads the headers of one message's first and last change, even if it has only a part of one.
 * Fails if it is not a valid message. `format` is as for a Decoder. */
bool codec_read_headers(const char *data, size_t length, LcrFormat format, Arena *arena,
                        MessageHeaders *headers, Error *err);
