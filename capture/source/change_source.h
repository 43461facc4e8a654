/* The first stage of capture: where changes come from. The WAL (wal/) and snapshot logs
 * (snapshot_log/) each provide a CaptureMethod, which sets the source up, and a ChangeSource, which
 * reads it. Thread: capture's. */
#pragma once
#include "capture/publish/publisher.h"
#include "capture/source/source.h"
#include "capture/tables/table_sync.h"

typedef enum {
    SOURCE_OK,
    /* Nothing is wrong, but this epoch is over: the rules have changed, the slot is to be renewed,
     * or a transaction was abandoned halfway because a table must be copied instead. */
    SOURCE_NEEDS_NEW_EPOCH,
    SOURCE_FAILED, /* The Error says why. */
} SourceResult;

static inline SourceResult source_result(bool ok)
{
    return ok ? SOURCE_OK : SOURCE_FAILED;
}

typedef struct {
    Pg reader; /* In a transaction that sees exactly the commits up to `scn`. */
    uint64_t scn;
} CopySnapshot;

/* Passes committed transactions on, starting after the publisher's position, and sends heartbeats.
 * After any result but SOURCE_OK, only close() may be called. */
typedef struct ChangeSource ChangeSource;
struct ChangeSource {
    /* Runs for about `duration_ms`, or until the rules are to be reloaded, and stops between
     * transactions. */
    SourceResult (*run_for)(ChangeSource *self, int duration_ms, Error *err);
    /* Takes a snapshot, publishes exactly the commits that it sees, and pauses. The caller passes a
     * zeroed `snapshot`, and closes its reader whatever the result. */
    SourceResult (*stop_at_snapshot)(ChangeSource *self, CopySnapshot *snapshot, Error *err);
    /* Waits for Kafka, and leaves the publisher free for other work. */
    bool (*pause)(ChangeSource *self, Error *err);
    /* Call it often during a pause, so that the source keeps our position. */
    bool (*keep_alive)(ChangeSource *self, Error *err);
    void (*close)(ChangeSource *self);
};

/* One value of the setting capture.method. */
struct CaptureMethod {
    /* It decodes the WAL through a slot and a publication. Only then do changes have commit
     * positions and origins, and only then is DDL replicated. */
    bool has_slot;
    bool has_old_rows; /* Changes have whole old rows, whatever the replica identity. */

    /* Checks the server's settings and the role's rights, and changes nothing. */
    bool (*check_server)(Source *source, Error *err);
    /* Installs its triggers or routines, at the start of each epoch. */
    bool (*install)(Source *source, Error *err);
    /* Fixes where a new stream begins, and calls source_record_ready(). `export` may be NULL. */
    bool (*begin_stream)(Source *source, ExportedSnapshot *export, Error *err);
    /* Undoes others' changes to the setup. Fails with ERROR_CONTENTION if a lock is in the way. */
    bool (*repair)(Source *source, Error *err);
    /* Deletes the changes that Kafka has, if the server does not do that itself. Otherwise NULL.
     * The maintenance thread calls it about once a second. */
    bool (*purge)(Source *source, Error *err);
    /* Borrows both. Call it before the epoch's first heartbeat; it connects when first run. */
    ChangeSource *(*open)(TableSync *sync, Publisher *publisher);
};

const CaptureMethod *capture_method_of(const Config *config);
