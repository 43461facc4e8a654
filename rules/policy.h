/* How a rule set decides an LCR. Pure; results borrow from the rule file and from the LCR.
 *
 * A rule file has a negative set and a positive set. The negative rules are tried first, then the
 * positive ones, each set in the order written, and the first rule that matches decides. A negative
 * rule discards the LCR, and a positive rule passes it through its transformation (transform.h;
 * masks are in mask.h). An LCR that matches no rule is discarded, unless there is no positive set.
 *
 *     negative:
 *       - {table: person, ops: [delete]}                           # A
 *     positive:
 *       - table: person                                            # B
 *         subset: region = 'EU'
 *         transform: [mask: {column: email, with: null}]
 *       - table: orders                                            # C
 *
 * policy_for() runs once for each table, and keeps the rules that can match it: the Policy of
 * `person` is [A, B]. policy_decide() then runs for each LCR:
 *
 *     DELETE of any row                 A discards it.
 *     INSERT with region 'EU'           B passes it, with email set to NULL.
 *     INSERT with region 'US'           It is outside B's subset, and is discarded.
 *     UPDATE of region, 'US' to 'EU'    The row enters the subset, so B passes an INSERT.
 *     UPDATE of region, 'EU' to 'US'    The row leaves the subset, so B passes a DELETE.
 *
 * A TRUNCATE, the start and the end of a copy, and DDL concern all the rows of a table, so they go
 * through each rule that some row may have gone through. renames.h says whose rules apply to a
 * table that was renamed. */
#pragma once
#include "common/pg/table_def.h"
#include "rules/rule_file.h"

/* The rules that can match one table, in the order in which they are tried. */
typedef struct {
    const RuleFile *file;
    const Rule **rules;
    size_t count;
    unsigned ops; /* The OP_ bits for which some LCR may pass. 0 if the table is not replicated. */
    bool hides_interim_names; /* See rename_guard.h. It then follows former names already. */
} Policy;

/* An LCR that has passed, after its rule's transformation. */
typedef struct RuleOutput {
    struct RuleOutput *next;
    const Rule *rule;
    bool changed; /* `lcr` may differ from the input. */
    Lcr lcr;
} RuleOutput;

typedef struct {
    const Rule *rule; /* The rule that decided, or NULL if none matched. */
    /* NULL if the LCR is discarded. There are several if a row moves from one subset to another, or
     * if the LCR concerns a whole table whose rows go through several rules. */
    RuleOutput *outputs;
} RuleResult;

/* Uses only the table's name and ancestors; a table without a name gives the policy for messages.
 * `source` is the source that all the LCRs will have, or NULL if it may vary. */
Policy policy_for(const RuleFile *file, const TableDef *table, const char *source, Arena *arena);

/* Decides any LCR but DDL. A TRUNCATE comes one table at a time, from lcr_truncate_one(). Fails if
 * a condition or a transformation cannot be evaluated, as when the LCR lacks a column. */
bool policy_decide(const Policy *policy, const Lcr *lcr, Arena *arena, RuleResult *result,
                   Error *err);

/* Returns the first rule that matches DDL, which decides whether it passes, or NULL. */
const Rule *policy_find_ddl_rule(const RuleFile *file, const TableDef *subject, const Lcr *lcr);
/* Decides DDL. A statement that passes is rewritten for each transformation in `rows`, the policy
 * for its table's rows. The table's former names, in the LCR's `former`, count too. */
RuleResult policy_decide_ddl(const RuleFile *file, const TableDef *subject, const Policy *rows,
                             const Lcr *lcr, Arena *arena);
/* Whether `output` concerns a whole table, and an earlier output in the list from `first` already
 * executes the same on that table. */
bool rule_output_is_repeat(const RuleOutput *first, const RuleOutput *output);

/* Whether some rule hides the column, which means that it removes or masks it. */
bool policy_hides(const Policy *policy, const char *column);
/* Returns a copy_begin for the table. Transform it to learn the table's resulting name, columns and
 * key. */
Lcr policy_sample(const TableDef *table, const char *source, Arena *arena);
/* Whether updates and deletes need old values beyond the key, and so REPLICA IDENTITY FULL. */
bool policy_needs_old(const Policy *policy, const TableDef *table);
bool rule_needs_old(const Rule *rule, LcrNames key);
bool policy_has_rule(const Policy *policy, const Rule *rule);
