/* Copies large objects, which logical decoding does not carry. Thread: the session's. */
#pragma once

#include "admin/schema_diff/schema_diff.h"

/* Gives the target the source's large objects under their OIDs, with their owners, privileges and
 * comments, and compares them. Unless the whole database is replicated, only those travel that a
 * column of type oid in the target's replicated rows refers to. It replaces or removes only what an
 * earlier call has written. If one cannot be carried, it fails with ERROR_DATA. */
bool large_objects_carry(AdminSession *session, const SchemaDiff *diff, int64_t *count, Error *err);
