/* Compares the target's schema with what the rules make of the source's. Thread: the session's.
 *
 *   catalog.c      reads each side's catalog into a tree of entries (entry.h);
 *   selection.c    marks the source's entries that the target must have, and gives them its names;
 *   matching.c     pairs the entries, and lists the differences;
 *   fix_script.c   writes the SQL that fixes those.
 *
 * Invariants:
 * - The comparison changes nothing but the restricted login, and locks no table for longer than a
 * query takes.
 * - A difference is reported only if the source's schema stood still while the target caught up.
 *
 * The case that forces probes: the source prints a CHECK as `state::text = ANY (ARRAY['a'::varchar]
 * ::text[])`, and a target that has restored this text prints it with the cast inside the array. So
 * texts that differ are parsed and printed again by the target, in a temporary view.
 *
 * Rejected: comparing the output of pg_dump. It has the same false differences and more between
 * versions, knows nothing of the rules, and does not say how to alter what exists. */
#pragma once

#include "admin/schema_diff/difference.h"
#include "admin/session.h"

typedef struct {
    const bool *chosen; /* If set, only these of the session's mappings, and what they need. */
    bool wants_interim_states; /* These two are as in matching.h. */
    const Map *copied;
    bool skips_probes;   /* Texts that only a probe could tell apart count as equal. */
    bool sets_sequences; /* The script gives a sequence that it creates the source's value. */
    /* If set, it is called between reading the source and the target, to let the target catch up.
     */
    bool (*catch_up)(void *context, Error *err);
    void *context;
} SchemaDiffRequest;

typedef struct {
    Catalog source; /* Its entries are marked and matched. */
    Catalog target;
    SchemaFindings findings;
    bool is_whole_database; /* The database's own settings and grants were compared. */
    bool is_pair;
    Arena arena;
} SchemaDiff;

/* The session must be open. `diff` is zeroed, or holds an earlier result, which is freed. It must
 * not move afterwards. Call schema_diff_free() whether or not this succeeds. */
bool schema_diff_run(AdminSession *session, const SchemaDiffRequest *request, SchemaDiff *diff,
                     Error *err);
bool schema_diff_source_digest(AdminSession *session, uint64_t *digest, Error *err);
/* Whether the source's schema is no longer the one that `diff` has compared. */
bool schema_diff_source_has_changed(AdminSession *session, const SchemaDiff *diff,
                                    bool *has_changed, Error *err);
void schema_diff_free(SchemaDiff *diff);
