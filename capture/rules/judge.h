/* Decides by the rules whether a table is captured, and whether it needs a copy. Pure. */
#pragma once
#include "capture/rules/dossier.h"
#include "rules/policy.h"

typedef struct {
    const RuleFile *rules;
    const char *source;
    const char *replica_identity;
    bool copies;       /* Whether a table that enters needs a copy. */
    bool has_old_rows; /* Whatever the replica identity. */
} Court;

typedef struct {
    TableState state; /* TABLE_UNKNOWN to leave it as it is. */
    bool wanted;
    bool identified; /* Its replica identity will do. */
    bool needs_old;
    bool guarded;
    uint64_t shape;
    LcrNames outputs;
    LcrTable follows; /* The former name whose rules decide it, if any. */
} Judgement;

/* Fails if the table does not suit its rules, or something that they hide would show. */
bool judge_table(const Court *court, const Dossier *dossier, Arena *arena, Judgement *judgement,
                 Error *err);
/* Finds the policy for the table under the name and the columns that it had at some point of the
 * stream, and fails for the same reasons. */
bool judge_relation(const Court *court, const Dossier *dossier, LcrTable name, LcrNames columns,
                    Arena *arena, Policy *policy, Error *err);
/* Whether the table is gone, and with it rules that may have hidden something of its last changes.
 */
bool judge_is_orphaned(const Court *court, const Dossier *dossier, Arena *arena);
