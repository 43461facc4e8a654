/* What the reader, the coordinator and the servers are doing, and their totals over all sessions.
 * Thread: each function names its own; the board locks itself. Those that note also take NULL. */
#pragma once
#include "apply/assembler.h"
#include "apply/event.h"
#include "common/clock.h"
#include "common/monitor/vitals.h"

/* As much of a transaction as outlasts it. */
typedef struct {
    uint64_t scn; /* 0: there is none. */
    uint64_t xid;
    char time[CLOCK_TEXT_BYTES]; /* Of its commit on the source, or empty. */
} Tag;

typedef struct {
    int backend_pid;
    Activity activity;
    int awaited;
    Tag first;                     /* Of its batch. */
    char schema[ERROR_NAME_BYTES]; /* Of the first table that the batch changes, or empty. */
    char table[ERROR_NAME_BYTES];
    size_t txn_count;
    size_t changes;
    size_t part_changes; /* In the parts of a large transaction that it has run... */
    int64_t parts_us;    /* ...since then, or 0. */
    int64_t assigned;
    int64_t changes_applied;
    int64_t rollbacks;
    int64_t busy_ms;
    uint64_t applied_scn;
    int64_t applied_us;
} ServerNotes;

typedef struct {
    const char *state; /* A constant. */
    int64_t records;
    int64_t received;
    int64_t ignored;
    int64_t spilled;
    size_t bytes_held;
    Tag last;        /* To be handed over... */
    int64_t last_us; /* ...and when it was. */
    Tag open;
    size_t open_changes;
} ReaderNotes;

typedef struct {
    ReaderNotes reader;
    unsigned server_count; /* 0 between sessions. */
    ServerNotes servers[SCHEDULER_MAX_SERVERS];
    size_t unassigned;
    Tag oldest; /* Unfinished. */
    Tag low;    /* The last to be committed with nothing unfinished before it. */
    Tag high;   /* The latest in source order to be committed. */
    int64_t low_us;
    int64_t high_us;
    int64_t parked;
    int64_t dependency_waits;
    int64_t commit_waits;
} Notes;

typedef struct {
    Vitals *vitals; /* Set it before the first session. */
    pthread_mutex_t lock;
    Notes notes;
} Board;

/* The coordinator: a server has connected, or all have gone. */
void board_note_server(Board *board, unsigned server, int backend_pid);
void board_note_end(Board *board);
/* The coordinator: before the scheduler hears of the report. */
void board_note_report(Board *board, const Event *report);
/* The coordinator: before it waits. */
void board_note_schedule(Board *board, const Scheduler *scheduler);

typedef struct {
    const char *state;
    int64_t records; /* These two are since the last note. */
    int64_t ignored;
    size_t bytes_held;
    const Txn *ready;
    const Txn *open;
} ReaderNews;

/* The reader: before it hands `ready` over. */
void board_note_reader(Board *board, const ReaderNews *news);
/* Any. */
void board_copy(Board *board, Notes *notes);
/* Any: the first table of the batch that this backend runs, in `arena`, or NULL. */
const char *board_table_of_server(Board *board, int backend_pid, Arena *arena);
