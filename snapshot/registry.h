/* The target's registry of its snapshots, table millrace.snapshot. Results are allocated in the
 * arena that is passed. Thread: the connection's. */
#pragma once

#include "common/config/config.h"
#include "common/pg/connect.h"
#include "common/pg/schema.h"
#include "snapshot/refresh_method.h"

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

PgOptions registry_options(const Config *config, const Cancel *cancel);
/* An ordinary role may have overloaded a built-in function or operator in a schema of the role's
 * search path. So the functions here expect a path without any such schema, and leave it so. */
bool registry_use_own_path(Pg *target, Error *err);
bool registry_use_users_path(Pg *target, Error *err);
/* Connects, and changes nothing. `*has_snapshots` says whether there is a registry. */
bool registry_connect(Pg *target, const Config *config, const Cancel *cancel, bool *has_snapshots,
                      Error *err);
/* As registry_connect(), and upgrades the registry. With `installs`, creates it if it is missing.
 */
bool registry_open(Pg *target, const Config *config, const Cancel *cancel, bool installs,
                   bool *has_snapshots, Error *err);
/* The name under which the source lists this database among a log's readers. */
const char *registry_describe(const Pg *target, Arena *arena);

/* Begins a transaction, and in it creates the snapshot's empty table and registers it. */
bool registry_add(Pg *target, const Config *config, const char *name, const char *text,
                  const char *group, const Query *query, Arena *arena, Error *err);
/* Locks the chosen snapshots until the open transaction ends. A name that is not a snapshot of this
 * pipeline is an error. */
bool registry_lock(Pg *target, const Config *config, bool has_snapshots,
                   const SnapshotChoice *choice, Arena *arena, Snapshots *snapshots, Error *err);
/* Records a refresh. `reason` is NULL for a fast one. */
bool registry_record(Pg *target, const Snapshot *snapshot, const char *mvcc_snapshot,
                     const char *epoch, const char *signature, const char *reason, Error *err);
/* An empty `group` is none. */
bool registry_regroup(Pg *target, const Snapshot *snapshot, const char *group, Error *err);
bool registry_remove(Pg *target, const Snapshot *snapshot, Arena *arena, Error *err);
/* Returns the columns name, group, method, refreshed, reason and json, for the caller to clear. */
PGresult *registry_list(Pg *target, Error *err);
