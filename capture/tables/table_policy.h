/* Finds the rules for a table as it was at some point of the stream, which may be before a rename
 * or a drop. publish/capture_rules.h applies them. Thread: capture's. */
#pragma once
#include "capture/source/source.h"
#include "capture/tables/table_decision.h"
#include "common/change/lcr.h"

/* How to treat the changes of a table, until the source describes the table again. */
typedef struct {
    Policy policy;
    LcrTable root;
    LcrNames key; /* From the present catalog. */
    KeyAddedAt key_added_at;
    LcrNames past_outputs;
    bool is_known;      /* It has a row in millrace.capture_table. */
    bool awaits_copy;   /* By its stored state, which may be newer than the TableSync's. */
    bool is_renamed;    /* Since the last decision about it. */
    bool is_swapped_in; /* Since that decision, and readers lack its rows; see swap.h. */
    bool is_gone;       /* It has been dropped. */
    bool is_orphaned;   /* See table_decision_is_orphaned(). `policy` then passes nothing. */
    bool copy_helps;    /* A copy would have the values that the rules need and a change lacks. */
} RelationPolicy;

/* `xid` is the transaction that `relation` comes from, or 0. The result is in `arena`. */
bool table_policy_load(Source *source, const Relation *relation, uint64_t xid, Arena *arena,
                       RelationPolicy *out, Error *err);
/* The same for DDL on a table that awaits a copy. If a hidden column was renamed and renamed back,
 * a resync skips the rows in between, but the two statements are still in the stream. The policy
 * therefore hides the column under its interim name too. */
bool table_policy_load_before_copy(Source *source, const Relation *relation, uint64_t xid,
                                   Arena *arena, RelationPolicy *out, Error *err);

/* Whether capture or apply has rules, which follow former names. */
bool table_policy_needs_history(const Source *source);
/* For an event that names only some of a table's columns, or a table without rows of its own. The
 * history is empty if `relid` is 0 or nothing needs it. */
bool table_policy_read_history(Source *source, uint32_t relid, Arena *arena, NameHistory *history,
                               Error *err);

DecisionInput table_policy_decision_input(const Source *source);
