/* Turns the messages inside a transaction into LCRs, and remembers the tables that they describe.
 * Thread: capture's. */
#pragma once
#include "capture/publisher.h"
#include "capture/roster.h"

typedef struct {
    Source *source;
    const Roster *roster;
    Publisher *publisher;
    bool marker_seen; /* Someone waits for the stream to pass this transaction. */

    Map relations;
    Arena scratch;
} Translator;

/* Adds the message's LCR, if it makes one, to the publisher's open transaction. */
bool translator_accept(Translator *translator, const char *data, size_t length, Error *err);
void translator_free(Translator *translator);
