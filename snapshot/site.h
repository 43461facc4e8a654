/* The target's register of its snapshots. Thread: the connection's. */
#pragma once

#include "common/config/config.h"
#include "common/pg/schema.h"
#include "snapshot/choice.h"

extern const SchemaPart SNAPSHOT_SCHEMA;

typedef struct {
    const char *const *names; /* Ends with NULL. */
    const char *group;        /* Or NULL. */
    bool all;
} SnapshotChoice;

typedef struct {
    Snapshot *items;
    size_t count;
} Snapshots;

/* Connects, and changes nothing. `*has_snapshots` says whether there is a register. */
bool site_look(Pg *target, const Config *config, const Halt *halt, bool *has_snapshots, Error *err);
/* The same, and upgrades the register. With `installs`, it makes one if there is none. */
bool site_open(Pg *target, const Config *config, const Halt *halt, bool installs,
               bool *has_snapshots, Error *err);
/* How the source's list of readers describes this database. */
const char *site_describe(const Pg *target, Arena *arena);

/* Begins a transaction in which it makes the table, empty, and registers it. */
bool site_add(Pg *target, const Config *config, const char *name, const char *text,
              const char *group, const Query *query, Arena *arena, Error *err);
/* Locks those chosen until the open transaction ends. A name that is none of this pipeline's is an
 * error. */
bool site_lock(Pg *target, const Config *config, bool has_snapshots, const SnapshotChoice *choice,
               Arena *arena, Snapshots *snapshots, Error *err);
/* `reason` is NULL for a fast refresh. */
bool site_record(Pg *target, const Snapshot *snapshot, const char *point, const char *epoch,
                 const char *signature, const char *reason, Error *err);
/* An empty `group` is none. */
bool site_regroup(Pg *target, const Snapshot *snapshot, const char *group, Error *err);
bool site_remove(Pg *target, const Snapshot *snapshot, Arena *arena, Error *err);
/* Has name, group, method, refreshed, reason and json. */
PGresult *site_list(Pg *target, Error *err);
