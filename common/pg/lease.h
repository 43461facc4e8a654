/* Makes one process the only capture, or apply, of its name in a database. The lease is an advisory
 * lock on a session that the server ends unless it is pinged, so a frozen process loses it.
 * Thread: the one that acquired the lease. The pings have a thread of their own. */
#pragma once
#include "common/monitor/metrics.h"
#include "common/pg/connect.h"

typedef struct Lease Lease;

typedef enum {
    LEASE_EXCLUSIVE, /* Keeps the lease for as long as it can. */
    LEASE_YIELDING,  /* Releases it when a command preempts it. */
    LEASE_PREEMPT,   /* Makes a yielding holder release it, and goes before any standby. */
} LeasePolicy;

/* Waits, and logs why, while another process holds the lease. Requests `cancel` if the lease is
 * lost afterwards. `stage` is "capture" or "apply". Borrows all its arguments until
 * lease_release(). Reports the wait to `metrics`, which may be NULL. */
Lease *lease_acquire(const char *conninfo, const char *role, const char *stage, const char *name,
                     LeasePolicy policy, Cancel *cancel, Metrics *metrics, Error *err);
/* If `err` is ERROR_CANCELLED because the lease was lost, replaces it with the reason for that. */
void lease_release(Lease *lease, Error *err);

/* Whether a command is waiting for the lease. The call also promises that the holder will ask
 * again, or yield, within a few seconds. If a command is waiting and no such promise stands, the
 * lease counts as lost, with ERROR_STALE. */
bool lease_poll_preempted(Lease *lease);
/* Releases the lease but keeps its connection. Every other connection must have been closed or
 * passed to lease_detach(). Only lease_regain() and lease_release() may follow. */
bool lease_yield(Lease *lease, Error *err);
/* Waits about `timeout_ms` for the command to end, and takes the lease again. Fails with
 * ERROR_STALE if a standby has taken it instead. */
bool lease_regain(Lease *lease, int timeout_ms, bool *regained, Error *err);

typedef enum { LEASE_OWN_SQL, LEASE_USER_SQL, LEASE_REPLICATION } LeaseUse;

/* Opens a member connection: one that a successor can find and end. Thread: any. */
bool lease_connect(const Lease *lease, LeaseUse use, Pg *pg, Error *err);
/* Ends every member connection but `pg`, and waits until they are gone. Open more only after it. */
bool lease_fence(const Lease *lease, Pg *pg, Error *err);
/* Resets an idle member connection with pg_reset(), which also ends its membership. Closes it if
 * that fails. No fence can find a detached connection, so the server ends it if it runs no
 * statement for ten seconds. */
void lease_detach(const Lease *lease, LeaseUse use, Pg *pg);
/* Makes a detached connection a member again. If `pg` is closed or broken, it opens a new one. */
bool lease_attach(const Lease *lease, LeaseUse use, Pg *pg, Error *err);
/* For a caller that connects by other means: the options of a member connection, and what makes an
 * open connection a member. */
PgOptions lease_member_options(const Lease *lease, LeaseUse use);
bool lease_join(const Lease *lease, Pg *pg, Error *err);

/* The advisory lock that every member connection holds in shared mode. */
PgNumber lease_members_lock(const char *stage, const char *name);
/* For another process: whether some process holds that lease in the database of `pg`. */
bool lease_is_held(Pg *pg, const char *stage, const char *name, bool *held, Error *err);
/* Ends all the connections of the process that holds that lease, unless `pg` is one of them. */
bool lease_revoke(Pg *pg, const char *stage, const char *name, bool *was_held, Error *err);
