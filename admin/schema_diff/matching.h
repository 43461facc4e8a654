/* Pairs the source's entries with the target's, and lists how they differ. Pure, apart from the
 * caller's function that runs probes. */
#pragma once

#include "admin/schema_diff/difference.h"
#include "admin/schema_diff/renaming.h"

/* In place of a matching_state(): copy-schema is creating the object, or was interrupted in that.
 */
enum { MATCHING_CLAIMED = 2 };

typedef struct {
    /* Sets `*agree` if the probe `expected` and that of `actual` give the same text on the target.
     */
    bool (*probes_agree)(void *context, const char *expected, const CatalogEntry *actual,
                         bool *agree, Error *err);
    void *context;
    /* The roles that apply works as, as SQL writes them. The target may grant them more. */
    LcrNames apply_roles;
    bool is_shared;   /* Other sources feed the target too, so its sequences may have their own
                         ranges. */
    bool only_chosen; /* Some tables were chosen, so others of the target are not listed. */
    /* Triggers must have their interim state, and not yet the source's. */
    bool wants_interim_states;
    /* The matching_state() of each entry that copy-schema has left, by the hash of its title, or
     * NULL. One that only the target has now is a difference, since the source has dropped it. */
    const Map *copied;
} MatchOptions;

/* selection_apply() must have run on `source`. Sets `match` in the entries of both. */
bool matching_compare(const MatchOptions *options, const Renaming *renaming, Catalog *source,
                      Catalog *target, SchemaFindings *findings, Error *err);
/* Returns an odd hash of the value of a target's entry. */
uint64_t matching_state(const CatalogEntry *actual);
