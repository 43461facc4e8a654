/* Applies the rules to new and altered tables, and makes the publication and the replica identities
 * agree with the decisions. A round is table_setup_decide() and then table_setup_publish().
 *
 * Invariants:
 * - Once table_setup_decide() has succeeded, no table has a decision of earlier rules. Any other
 *   work may be postponed by a lock, and the next round tries it again.
 * - A round reads every table only if the catalog has changed, or if work has been postponed.
 * - Once the slot exists, a round waits out only a few lock timeouts, however many tables are
 * locked.
 *
 * Thread: one at a time. It is the streaming thread's until the maintenance thread starts. */
#pragma once
#include "capture/tables/table_decision.h"
#include "common/map.h"

/* Set `source`, and leave the rest zero. */
typedef struct {
    Source *source;
    /* Results of table_setup_decide(). */
    bool adds_tables; /* Some table that awaits a copy is to be published. */
    /* How long it took to read the catalog's version, and every table. 0 if there was no need. */
    int64_t version_ms;
    int64_t scan_ms;

    /* The rest is private. */
    Arena arena; /* For the current round, as are the next six. */
    TableStates outdated;
    TableDecision *decisions;
    bool *is_stored;    /* By index in `outdated`. */
    int timeouts_left;  /* How many more tables may use up a whole lock_timeout. */
    uint32_t next_turn; /* The first locked table that has not had its retry. */
    bool has_stalled;

    bool is_complete; /* The last round has postponed nothing. */
    int64_t snapshot; /* These two are hashes, of what that round started from. */
    int64_t catalog_version;
    int64_t scan_due_ms;
    Map locked;           /* The tables that have run into a lock. */
    uint32_t turn;        /* Those with a lower relid are not retried in this round. */
    Map warning_due_ms;   /* By relid, for tables that could not be set up. */
    bool identities_due;  /* Tables have changed since the last table_setup_tidy(). */
    Map identity_retries; /* See replica_identity_adjust(). */
    int64_t purge_due_ms;
} TableSetup;

void table_setup_free(TableSetup *setup);
/* Sets the planner up for the queries about tables. */
bool table_setup_prepare_connection(Pg *pg, Error *err);

/* Repairs what others have altered of the setup, and stores a decision for each outdated table. */
bool table_setup_decide(TableSetup *setup, Error *err);
/* Sets those tables up. Without `may_add`, it postpones the ones that `adds_tables` is about. */
bool table_setup_publish(TableSetup *setup, bool may_add, Error *err);
/* A round for when nothing streams. Before the slot exists, it waits until every table is set up.
 */
bool table_setup_run(TableSetup *setup, Error *err);
/* Does what the stream does not depend on: adjusts replica identities, and purges old DDL state. */
bool table_setup_tidy(TableSetup *setup, Error *err);
