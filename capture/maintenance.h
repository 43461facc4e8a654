/* Capture's periodic work, on a thread and a connection of its own, so that the streaming thread
 * waits for none of it. It verifies the slot, repairs the publication, applies the rules to new and
 * altered tables, finds missed DDL, sends the values of sequences and purges snapshot logs.
 *
 * DDL and sequences reach the stream through the source. The only result that passes between the
 * threads is which tables await a copy. The streaming thread skips the changes of those, and keeps
 * their states in its TableSync.
 *
 * Invariants:
 * 1. A table that awaits a copy is published only after the stream has taken that state over. So no
 *    change or DDL of a table that readers lack is handled as if they had it.
 * 2. The stream takes states over between transactions, and keeps each request of its own that may
 *    be newer than they are. It stores a request before it goes on, so later states have it.
 * 3. To learn late that a streaming table awaits a copy is harmless, since the copy replaces what
 *    was published meanwhile. A swapped-in table is the exception, and storing its decision erases
 *    the sign by which the stream would notice the swap. So the stream also takes a table's state
 *    from the query that gives it the table's policy.
 * 4. Only this thread calls for a copy. From the states that list the tables until the copy has
 *    ended, it leaves all tables alone. So they were published before the snapshot was taken, and
 *    the end of a copy cannot overwrite a repair's request for another.
 * 5. Decisions under new rules are stored before the stream moves, and so before this thread
 * starts.
 * 6. The mutex is never held across a query, and the stream never waits for this thread.
 *
 * The case that forces the first invariant: a table is created with rows, and is updated just after
 * this thread has published it. A stream that knew nothing of it would send an update of a row that
 * the target lacks.
 *
 * Rejected: doing the work between transactions, under short lock timeouts. The timeouts add up,
 * and reading the catalog takes seconds if it is large.
 *
 * The connection is a member of the lease, so the next epoch ends a statement that is left running.
 * Thread: the streaming thread calls all of these. */
#pragma once
#include "capture/tables/table_setup.h"
#include "capture/tables/table_sync.h"

typedef struct Maintenance Maintenance;

/* Takes the contents of `setup`, which must just have run, and leaves it empty. `sync` must have
 * been loaded after that. Returns NULL if it cannot connect. */
Maintenance *maintenance_start(TableSetup *setup, TableSync *sync, Error *err);
/* Interrupts whatever the thread is doing. Takes NULL. */
void maintenance_stop(Maintenance *maintenance);

/* Call it between transactions. Updates `sync`, or fails with the error that has ended the thread.
 * If it sets `*copies`, copy `sync->uncopied`, and then call maintenance_end_copy(). */
bool maintenance_take_news(Maintenance *maintenance, TableSync *sync, bool *copies, Error *err);
void maintenance_end_copy(Maintenance *maintenance, TableSync *sync);
/* How long to stream before the next maintenance_take_news(). */
int maintenance_ms_until_news(const Maintenance *maintenance);
