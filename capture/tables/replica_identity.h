/* Restores replica identities that capture has changed, and keeps the application's updates working
 * when an identity's index is dropped; see identity_routines.sql. Thread: the Source's. */
#pragma once
#include "capture/source/source.h"
#include "common/map.h"

/* Undoes each REPLICA IDENTITY FULL that Millrace set and nothing needs any more, and gives another
 * identity to the tables whose index is being dropped concurrently. A table that is locked is left
 * for a later call. `retries` has, by table, when that is due; start it empty. It looks for a FULL
 * to undo only if `has_changes` or a retry is left. */
bool replica_identity_adjust(Source *source, bool has_changes, Map *retries, Error *err);
