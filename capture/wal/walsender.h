/* The replication connection: reads the slot, and confirms what is safe. Thread: capture's. */
#pragma once
#include "capture/source.h"
#include "capture/wal/pgoutput.h"

typedef struct {
    Pg pg;
    char *lent;
    Buffer feedback;
} Walsender;

/* Streams the commits after `scn`. Call walsender_close() in any case. */
bool walsender_open(Walsender *walsender, Source *source, uint64_t scn, Error *err);
/* Also takes a zeroed or closed Walsender. */
void walsender_close(Walsender *walsender);
/* Sets `*found` if a message is at hand, and lends it until the next call. Never waits. */
bool walsender_read(Walsender *walsender, WalEnvelope *envelope, bool *found, Error *err);
bool walsender_await(Walsender *walsender, int timeout_ms, Error *err);
/* Lets the source discard the WAL up to `scn`, which may be 0 just to show that we are alive. */
bool walsender_confirm(Walsender *walsender, uint64_t scn, bool reply_wanted, Error *err);
/* Whether reading has failed at a change from a time without the publication. It always will. */
bool walsender_lacks_publication(const Source *source, const Error *err);
