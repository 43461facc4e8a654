/* What capture or apply is doing, and its counts. The threads that work write here, and those that
 * monitor read. Thread: any; the lock is never held across a wait. Each function that writes also
 * takes NULL, for work that nobody watches. */
#pragma once
#include "common/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

typedef enum {
    PHASE_STARTING,
    PHASE_STANDBY,
    PHASE_WAITING,
    PHASE_PAUSED,
    PHASE_COPYING,
    PHASE_STREAMING,
    PHASE_STOPPED,
    PHASE_FAILED,
    PHASE_COUNT,
} Phase;

extern const char *const PHASE_NAMES[PHASE_COUNT];

typedef enum {
    FIGURE_TRANSACTIONS,
    FIGURE_CHANGES,
    FIGURE_RETRIES,
    FIGURE_BEHIND_US, /* When the oldest commit that is not yet delivered was made, or 0. */
    FIGURE_UNREAD_US, /* Since when its input has had something that is still not read, or 0. */
    /* Capture's. */
    FIGURE_PASSED_SCN,  /* How far it had read when it was last idle. */
    FIGURE_AWAITED_SCN, /* Where the source's WAL ended... */
    FIGURE_AWAITED_US,  /* ...at this moment. */
    FIGURE_UNACKNOWLEDGED,
    FIGURE_RETAINED_BYTES,
    FIGURE_COPY_TABLES,
    FIGURE_COPY_ROWS,
    FIGURE_COPY_DONE, /* These two are of the copy under way. */
    FIGURE_COPY_EXPECTED,
    /* Apply's. */
    FIGURE_PARKED,
    FIGURE_SERVERS_BUSY,
    FIGURE_APPLIED_OFFSET, /* Negative before the first commit, and in a standby. */
    FIGURE_READ_OFFSET,
    FIGURE_FIRST_OFFSET,
    FIGURE_END_OFFSET,
    FIGURE_COUNT,
} Figure;

/* A wait that does not end the session. */
typedef enum { STALL_WRITING, STALL_READING, STALL_COUNT } Stall;

enum { VITALS_SETTLE_MS = 2000 };

typedef struct {
    int64_t since_us;
    char reason[ERROR_TEXT_BYTES]; /* Printable. */
} Spell;

typedef struct Vitals {
    const char *pipeline; /* These four are read-only. */
    const char *stage;
    int64_t started_us;
    int changed_fd; /* An eventfd, signalled when the state changes. */
    _Atomic int64_t figures[FIGURE_COUNT];

    pthread_mutex_t lock; /* Guards the rest. */
    Phase phase;
    Spell spell;
    Spell stalls[STALL_COUNT];
    Spell trouble;      /* What ended the last session... */
    int64_t settled_us; /* ...and when the next will have lasted long enough to forget that. */
} Vitals;

typedef struct {
    const char *pipeline;
    const char *stage;
    int64_t started_us;
    Phase phase;
    Spell spell;
    int64_t figures[FIGURE_COUNT];
    int64_t lag_us;
    int64_t lag_records;
} Reading;

/* `stage` is "capture" or "apply". Borrows both. */
void vitals_init(Vitals *v, const char *pipeline, const char *stage);
void vitals_free(Vitals *v);

void vitals_enter(Vitals *v, Phase phase, const char *reason);
/* A standby has got the lease. */
void vitals_take_over(Vitals *v);
/* A session has failed, and another will follow. */
void vitals_retry(Vitals *v, const char *reason);
/* A NULL `reason` ends the stall. */
void vitals_stall(Vitals *v, Stall stall, const char *reason);

void vitals_set(Vitals *v, Figure figure, int64_t value);
void vitals_add(Vitals *v, Figure figure, int64_t amount);
int64_t vitals_get(const Vitals *v, Figure figure);
/* Something from that moment is undelivered. An earlier moment stays. */
void vitals_fall_behind(Vitals *v, int64_t wall_us);

Reading vitals_read(Vitals *v, int64_t now_us);

static inline bool phase_is_ready(Phase phase)
{
    return phase == PHASE_COPYING || phase == PHASE_STREAMING;
}
