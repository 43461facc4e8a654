/* Decides whether a snapshot can have a fast refresh, from the log, or needs a complete one. No
 * string in these structs is NULL: an absent one is empty. Pure. */
#pragma once

#include "common/change/lcr.h"

typedef struct {
    uint32_t oid;
    bool is_gone;      /* Its table was dropped by hand. */
    const char *label; /* Its table's name, quoted for SQL. */
    const char *id;
    const char *query;
    LcrNames columns;
    LcrNames key;         /* Its table's primary key. */
    const char *key_name; /* The name of that constraint. */
    /* These are from its last refresh. */
    const char *seen; /* The source's MVCC snapshot. Empty before the first refresh. */
    const char *epoch;
    const char *signature;
} Snapshot;

/* Whose code a statement may run, in increasing order of risk. */
typedef enum {
    CODE_TRUSTED,  /* Only the server's, an extension's or a superuser's. */
    CODE_UNKNOWN,  /* A superuser's function, which may use anything. */
    CODE_ORDINARY, /* An ordinary role's. */
} ReachedCode;

typedef struct {
    const char *sql; /* As the source prints it, with every name qualified. */
    LcrNames columns;
    LcrNames types;
    const char *locks;     /* The tables that it reads, as a list for SQL. */
    const char *signature; /* Changes whenever the meaning of the query may have. */
    /* Why the query is complex, or empty. The rest is set only for a simple query. */
    const char *complexity;
    uint32_t master_oid;
    const char *master;
    LcrNames master_key;
    /* The master's key by the query's column names, or empty if the query lacks part of it. */
    LcrNames key;
    /* An SQL condition: a logged update has changed a column that the query uses. */
    const char *touched;
    ReachedCode code;
} Query;

/* The state of the master's log in the refresh's MVCC snapshot. */
typedef struct {
    const char *log; /* The log table's name. */
    bool is_usable;  /* By this role. */
    /* Changes when the log is renewed. Empty if changes may have bypassed the triggers. */
    const char *epoch;
    bool is_renewed;
    bool is_held;       /* The log has kept all rows since the snapshot's last refresh. */
    const char *unseen; /* An SQL condition that selects those rows. */
    const char *marks;  /* Among them, T for a truncation and X for a gap. */
} LogStatus;

/* Why the refresh must be complete, or NULL. */
const char *refresh_method_obstacle(const Snapshot *snapshot, const Query *query,
                                    const LogStatus *log_status, Arena *arena);
/* Whether the primary key of the snapshot's table is the query's key. */
bool refresh_method_has_query_key(const Snapshot *snapshot, const Query *query);
