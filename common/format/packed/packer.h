/* Fills packed messages, and decides where each ends. Thread: its owner.
 *
 * A message ends with the first transaction that takes it past a moderate size, so it usually has
 * whole transactions only. A large transaction is cut wherever a message is full. The message with
 * its end has nothing after that, so readers soon come to a point between two transactions, where
 * they can take on new rules or store an offset. */
#pragma once
#include "common/format/codec.h"
#include "common/format/packed/message.h"
#include "common/format/packed/template_set.h"

/* Set `writer` in a zeroed one. The rest is private. */
typedef struct {
    const PackedWriter *writer;

    /* The open message. */
    Buffer head; /* Its start and its templates. */
    Buffer body; /* Its transactions. */
    TemplateSet templates;
    size_t transaction_count;
    size_t change_count; /* Of the open transaction, or 0 between two. */
    Position position;   /* Of its last transaction. */
    bool continues;      /* It begins in the middle of a transaction. */

    Buffer ready; /* The message that is complete. */
    EncodedMessage untaken;
} Packer;

void packer_free(Packer *packer);
/* Adds a change, and returns its size. If no message of `limit` bytes can hold it, it returns 0,
 * having completed the open message. All changes must have one stream, epoch and source. */
size_t packer_add(Packer *packer, const Lcr *lcr, size_t limit);
/* Does nothing unless the open message has the transaction's last change. */
void packer_end_transaction(Packer *packer);
/* Completes the open message, unless that would cut a transaction. */
void packer_flush(Packer *packer);
/* Call it after each of those three. Lends the complete message, if there is one. */
EncodedMessage packer_take(Packer *packer);
