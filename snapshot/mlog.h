/* What a master's owner does with its snapshot log. Thread: the connection's. */
#pragma once

#include "common/pg/pg.h"

typedef struct {
    uint32_t master_oid;
    const char *master;
    const char *log;
    bool is_orphan;       /* The master has been dropped. */
    const char *captures; /* Those that read it, or empty. */
} Mlog;

typedef struct {
    const char *tablespace; /* Or empty. */
    const char *settings;   /* A text[] literal of such as fillfactor=90. */
} MlogStorage;

/* Which readers are to lose their hold. */
typedef struct {
    int64_t oldest;
    int64_t max_age_ms; /* Or 0. */
    const char *name;   /* Or empty. */
} MlogRelease;

/* `table` is as the user typed it. `*is_new` is false if it had one. */
bool mlog_create(Pg *source, const char *table, const MlogStorage *storage, bool *is_new,
                 Error *err);
/* Fails unless the log is there, and this role owns it. */
bool mlog_find(Pg *source, bool has_logs, const char *table, Arena *arena, Mlog *mlog, Error *err);
/* Also renews a log that DDL has outdated. */
bool mlog_alter(Pg *source, const Mlog *mlog, const MlogStorage *storage, Error *err);
bool mlog_drop(Pg *source, const Mlog *mlog, Error *err);
/* Has id, kind, name and site. */
PGresult *mlog_choose_readers(Pg *source, const Mlog *mlog, const MlogRelease *release, Error *err);
/* Releases those readers, and deletes the rows that no other needs. */
bool mlog_purge(Pg *source, const Mlog *mlog, const PGresult *readers, int64_t *rows, Error *err);
bool mlog_shrink(Pg *source, const Mlog *mlog, Arena *arena, Error *err);
/* Has master, rows, size, readers, held_by and json. A `master_oid` of 0 is for all. */
PGresult *mlog_list(Pg *source, uint32_t master_oid, Error *err);
