/* Finds out whether the source is still being written to. Thread: the session's.
 *
 * The source is drained, left alone for the quiet period, asked for its uncommitted writers, and
 * drained again. A transaction that has written by the time of that question is either listed in
 * the answer or has committed, and then the second drain moves capture's changed_scn past it.
 *
 * Unlogged tables and large objects are not in the stream, so their rows' xmins are summed up at
 * the start and at each check. */
#pragma once

#include "admin/session.h"

typedef enum {
    WRITES_NONE,
    WRITES_SEEN,
    WRITES_UNKNOWN, /* Capture has restarted, and so has forgotten changed_scn. Start again. */
} WriteVerdict;

typedef struct {
    AdminSession *session;
    int64_t quiet_scn; /* A later change is a write. */
    int64_t capture_version;
    LcrNames unlogged; /* The replicated tables that are unlogged. */
    uint64_t unstreamed_digest;

    /* The result of the last check. */
    WriteVerdict verdict;
    const char *writers; /* Who has uncommitted writes, or empty. */
    int64_t parked;
} WriteWatch;

/* Drains the source, and waits out the quiet period. The session must be open. */
bool write_watch_start(AdminSession *session, int64_t quiet_seconds, WriteWatch *watch, Error *err);
/* Decides whether anything has been written since the start. It leaves the target caught up. */
bool write_watch_check(WriteWatch *watch, Error *err);
