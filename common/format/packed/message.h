/* Packed messages, which hold many changes of many transactions. This header is private to
 * common/format/ and its tests. Pure.
 *
 * Most of a row's record is the same for all rows that one statement writes: the op, the table, the
 * key, and the names and types of the columns. A packed message has that once, as a template, and
 * each row is a template's number and its values. Any other change is a record of format 1 without
 * its header. What a transaction's changes share is written once too.
 *
 * There are two encodings. Format 2 is JSON, for Kafka, and docs/lcr.md defines it. The binary one
 * never leaves the process, and may change freely.
 *
 * Invariants:
 *   1. A message needs no other to be understood, so a reader can start at any offset.
 *   2. It stands for exactly the records of format 1 that its changes would have been.
 *   3. It is read whole before any change is returned, so a malformed one gives none.
 *
 * Rejected: sending a template once and referring to it from later messages. Readers would need
 * state that retention can delete, and after compression a repeated template costs a few bytes. */
#pragma once
#include "common/buffer.h"
#include "common/change/lcr.h"

typedef struct PackedMessage PackedMessage;

/* All of a transaction, or as much of it as one message has. */
typedef struct {
    /* `seq` is that of its first change here, and `last` says that the transaction ends here. A
     * synthetic transaction has its `last_commit` in every message. */
    LcrHeader header;
    const PackedMessage *message;
    struct PackedChange *changes;
    size_t change_count; /* At least 1. */
} PackedTransaction;

typedef struct PackedChange {
    const PackedTransaction *transaction;
    const Lcr *template; /* Of a row. Otherwise, the whole change. */
    union {
        LcrValue *values; /* Of a row: its old values, and then its new ones. */
        const char *text; /* Otherwise: its record in format 1, with any unknown fields. */
    };
} PackedChange;

struct PackedMessage {
    SharedArena *memory; /* It holds everything, this struct too. */
    uint64_t number;     /* The decoder counts the messages that it reads, from 1. */
    PackedTransaction *transactions;
    size_t transaction_count; /* At least 1. */
};

/* How one encoding writes a message. A message is `begin`, its templates, `between`, its
 * transactions, and `end`. `index` counts an item within its list. */
typedef struct {
    void (*begin)(Buffer *out, const LcrHeader *header);
    void (*template)(Buffer *out, size_t index, const Lcr *row);
    const char *between;
    void (*begin_transaction)(Buffer *out, size_t index, const LcrHeader *header);
    void (*row)(Buffer *out, size_t index, size_t template, const LcrRowChange *row);
    void (*other)(Buffer *out, size_t index, const Lcr *lcr);
    const char *end_part;        /* The transaction goes on in the next message. */
    const char *end_transaction; /* It is no shorter than `end_part`. */
    const char *end;
} PackedWriter;

extern const PackedWriter PACKED_JSON_WRITER;
extern const PackedWriter PACKED_BINARY_WRITER;

/* The readers. Each fills a message from packed_message_new(), which after a failure can only be
 * released.
 *
 * The first reads the canonical JSON quickly, and declines all else without an error. The second
 * reads any JSON with jansson, and defines what is correct. The third trusts its input. */
struct json_t;
bool packed_json_scan(const char *json, size_t length, PackedMessage *message);
bool packed_json_parse(const struct json_t *object, PackedMessage *message, Error *err);
bool packed_binary_read(const char *data, size_t length, PackedMessage *message, Error *err);
bool packed_json_is_canonical(const char *data, size_t length);
bool packed_is_binary(const char *data, size_t length);

PackedMessage *packed_message_new(void);
/* Accepts NULL. An arena that holds the message's memory keeps it usable. */
void packed_message_release(PackedMessage *message);
Arena *packed_message_arena(const PackedMessage *message);

/* The result borrows from the message. */
void packed_change_expand(const PackedChange *change, Lcr *lcr);
LcrHeader packed_change_header(const PackedChange *change);

/* For the readers. */

/* Returns the values of a new row, which have their names and are all NULL. */
LcrValue *packed_values_new(const Lcr *template, Arena *arena);
static inline size_t packed_value_count(const Lcr *template)
{
    return lcr_row(template)->old.count + lcr_row(template)->new.count;
}
/* Links all parts to each other, once none will move. Until then a change that is no row has no
 * template, and its `text` is the JSON object without a header. */
bool packed_message_finish(PackedMessage *message, Error *err);
