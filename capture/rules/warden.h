/* Holds capture's rules against the source. Thread: capture's. */
#pragma once
#include "capture/relation.h"
#include "capture/rules/judge.h"
#include "capture/source.h"

/* Fails at a mistake in `rules`. With `warns`, logs what may be one. */
bool warden_audit(Source *source, const RuleFile *rules, bool warns, Error *err);
/* The one check that a new table can make fail for the others. */
bool warden_audit_names(Source *source, Error *err);
/* Tells the event trigger which new tables to publish. */
bool warden_write_patterns(Source *source, Error *err);

Court warden_court(const Source *source);
bool warden_record(Source *source, const Dossier *dossier, const Judgement *judgement, Error *err);

/* Transaction `xid` can be in the stream before queries see what it has done. */
bool warden_await_commit(Source *source, uint64_t xid, Error *err);
/* Waits so only if the table is not known yet. */
bool warden_await_dossier(Source *source, uint32_t relid, uint64_t xid, Arena *arena, Dossier **d,
                          Error *err);

/* Replaces the policy for a column's sequence, if its table keeps a former name's rules. */
bool warden_follow_owner(Source *source, uint32_t relid, const Outline *table, Arena *arena,
                         Policy *policy, Error *err);

/* How the LCRs of a table are to be treated, as long as it stays as it was described. */
typedef struct {
    Policy policy;
    LcrTable root;
    LcrNames key; /* Today's. */
    KeyBirth key_birth;
    LcrNames past_outputs;
    bool is_renamed;    /* Since it was last judged. */
    bool is_known;      /* Else it has never been judged. */
    bool is_swapped_in; /* Since it was last judged, and readers lack its rows. */
    bool is_gone;
    bool is_orphaned; /* So are the rules that it had. */

    bool copy_helps; /* Today's table may have what the rules miss in a change. */
} Charter;

/* `xid` is of the transaction that the description comes from, or 0. */
bool warden_charter(Source *source, const Relation *relation, uint64_t xid, Arena *arena,
                    Charter *charter, Error *err);
