/* Turns the messages inside a transaction into LCRs by the rules, and remembers the tables that
 * they describe. Thread: capture's. */
#pragma once
#include "capture/ddl/herald.h"
#include "capture/publisher.h"
#include "capture/roster.h"
#include "rules/policy.h"

typedef struct {
    Source *source;
    Roster *roster;
    Publisher *publisher;
    bool marker_seen; /* Someone waits for the stream to pass this transaction. */

    Herald herald;
    Map relations;
    Arena arena;
    Globs prefixes;
    Policy message_policy;
    Arena scratch;
} Translator;

/* Borrows all three. */
void translator_init(Translator *translator, Source *source, Roster *roster, Publisher *publisher);
/* Adds the message's LCRs, if it makes any, to the publisher's open transaction. */
bool translator_accept(Translator *translator, const char *data, size_t length, Error *err);
void translator_free(Translator *translator);
