/* The record of what copy-schema has left on the target. Thread: the session's.
 *
 * Invariant: copy-schema alters or drops only what it has created itself, and nobody has changed
 * since.
 *
 * The case that forces it: after copy-schema, the administrator widens a column on the target, and
 * the application adds an index on the source. Both show as differences. The record tells them
 * apart: the target's column is no longer what was recorded, and the index has never been. */
#pragma once

#include "admin/schema_diff/schema_diff.h"

/* A zeroed one is empty. */
typedef struct {
    Map states; /* From the hash of an entry's title to its matching_state(). */
    bool is_stored;
} CopyRecord;

/* Leaves it empty if this pipeline has none, or this role may not read it. */
bool copy_record_load(AdminSession *session, CopyRecord *record, Error *err);
/* Warns if this role may not store it. */
bool copy_record_store(AdminSession *session, const CopyRecord *record, Error *err);
void copy_record_free(CopyRecord *record);

/* Claims what the target lacks, before it is created: all of it may be altered until
 * copy_record_update(). With `only_new`, not what the record has, which somebody has dropped. */
void copy_record_claim(CopyRecord *record, const SchemaDiff *diff, bool only_new);
/* Whether the difference is copy-schema's to fix. `only_new` is as above. */
bool copy_record_allows(const CopyRecord *record, const SchemaDifference *difference,
                        bool only_new);
/* Whether the object that the difference is about, or a part of, has been claimed. */
bool copy_record_has_claimed(const CopyRecord *record, const SchemaDifference *difference);
/* Records the present state of all that is copy-schema's and equal, and ends the claims. */
void copy_record_update(CopyRecord *record, const SchemaDiff *diff);
