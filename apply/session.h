/* The life of an apply session.
 *
 * A session holds what is expensive to get and stays valid: the lease, the control connection, a
 * connection for each apply server, and the topic's consumer. It works in rounds. A round holds all
 * that is derived from the rules, the target's catalog and the error queue: the threads, the table
 * cache, the scheduler and the blocked keys.
 *
 *   session_open          acquire the lease
 *   session_take_over     fence predecessors, raise the generation, read the progress   <--+
 *   session_run_round     apply the error queue's free entries, and then the topic         |
 *   session_reset         reset the connections, and let a waiting command have its turn --+
 *   session_close
 *
 * A round ends with SESSION_RESTART when its derived state is out of date: the rules were reloaded,
 * a command wants the error queue, a table's definition changed, or the statement cache is full.
 * Any failure ends the whole session, and service_run() starts another.
 *
 * Invariants:
 *  - Every round begins with the same takeover as a new process does. It trusts nothing that an
 *    earlier round has read, so it does not matter who held the lease in between.
 *  - Between rounds no connection has a transaction, a prepared statement, a role or a lock. One
 *    that cannot be brought into that state is closed, and the next fence ends its backend.
 *  - A round starts with the settings that a new connection would get. If those of the role or the
 *    database have changed, or a login event trigger may set some, the takeover replaces every
 *    connection but the lease's.
 *  - The error queue has one writer, the holder of the lease. A command runs a session of its own
 *    while apply has yielded the lease. Apply's connections are not members then, so the command's
 *    fence leaves them alone.
 *
 * Rejected: invalidating the derived state in place. Blocked keys and prepared statements depend on
 * the rules and the catalog in too many ways, and rebuilding them is what a restart does anyway.
 * Also rejected: having the running apply do a command's work. That needs a protocol between
 * versions, and commands must still work while no apply runs.
 *
 * Thread: the caller's, which is also the coordinator's. */
#pragma once
#include "apply/execute/progress.h"
#include "apply/index_build/index_builder.h"
#include "apply/login/apply_login.h"
#include "apply/monitor/apply_stats.h"
#include "apply/read/assembler.h"
#include "common/map.h"
#include "common/queue.h"
#include "common/service.h"
#include "common/transport/transport.h"
#include "rules/file/rule_loader.h"

/* Hears of each transaction once the target has committed it, applied or parked. It may end the
 * session by failing. */
typedef bool CommitObserver(void *context, const Txn *txn, Error *err);

/* What the sessions are to do, and what they carry over from one round to the next. It borrows all
 * its pointers but `carried_failures`. Owner: the coordinator's thread. */
typedef struct {
    const Config *config;
    const RuleFile *rules;
    const Transport *transport; /* NULL for a command, which finishes with the error queue. */
    RuleLoader *loader;      /* Of `rules`, or NULL for a command. Owner: the reader, if it runs. */
    Metrics *metrics;        /* Or NULL. Locks itself. */
    ApplyStats *apply_stats; /* Or NULL. Locks itself. */
    IndexBuilder *index_builder; /* NULL for a command. Locks itself. */
    CommitObserver *observe_commit;
    void *observer_context;

    const Map *retried;   /* The ids of the failed entries to try again, or NULL. */
    int64_t retried_upto; /* Entries up to this id have had their retry. */
    bool dry_run;
    int64_t deadline_ms; /* From apply.time_limit, or 0. */
    int64_t txns_left;   /* Until apply.transaction_limit. */

    CarriedFailure *carried_failures;
    /* A large transaction that was refused in a part without a savepoint. When it is read again,
     * every part gets one. */
    Position needs_savepoints;
} ApplyJob;

/* Frees `carried_failures`. Call it after the last session. */
void apply_job_clear_failures(ApplyJob *job);

/* What the threads of one round share. The struct itself is read-only while they run. */
typedef struct {
    ApplyJob job; /* A copy, as it stood when the round began. */
    const ApplyConfig *config;
    const char *topic; /* NULL for a command. */
    int64_t queue_length;
    Cancel *cancel;         /* Ends every wait, and leaves a busy connection unusable. */
    Cancel *reader_cancel;  /* Below `cancel`. Ends only the reader's waits outside the target. */
    Metrics *metrics;       /* Or NULL. Locks itself. */
    Queue *events;          /* Of Event, to the coordinator. Locks itself. */
    Lease *lease;           /* Owner: the coordinator. */
    Pg *server_connections; /* An array. Owner of each: its apply server. */
    Pg *control;            /* Owner: the reader. Until that starts, the coordinator. */
    /* For the reader's queries on users' tables, which can run their code. Owner: the reader. */
    Pg *user_reads;
    RestrictedLogin login; /* Of the servers and `user_reads`, if it has a name. */
    Consumer *consumer;    /* Owner: the reader. NULL for a command. */
    Progress *progress;    /* Owner: the reader. Apply servers read only its `generation`. */
} ApplyRound;

typedef struct ApplySession ApplySession;

/* Waits for the lease. Borrows `job` and `cancel`. */
ApplySession *session_open(ApplyJob *job, Cancel *cancel, Error *err);
/* If `err` is ERROR_CANCELLED because the lease was lost, replaces it with the reason for that. */
void session_close(ApplySession *session, Error *err);

/* Returns the control connection, which the caller may use until its next session_run_round() or
 * session_reset(). Returns NULL if it fails. */
Pg *session_take_over(ApplySession *session, Error *err);
/* Waits after a takeover, without losing connections. It returns early, and sets `*is_preempted`,
 * if a command wants the lease. */
bool session_pause(ApplySession *session, int duration_ms, bool *is_preempted, Error *err);
SessionEnd session_run_round(ApplySession *session, Error *err);
/* Prepares for the next takeover. If a command is waiting, it returns when that has ended. */
bool session_reset(ApplySession *session, Error *err);
