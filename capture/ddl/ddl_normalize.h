/* Rewrites a recovered statement so that it has the same effect on the target, and answers
 * questions about it. Rewritten text goes in `arena`. Pure. */
#pragma once
#include "common/change/lcr.h"
#include "rules/sql/tokens.h"

/* A relation that the target does not get. */
typedef struct {
    LcrTable name;
    bool is_temporary;
    bool is_visible; /* It is in the search path. */
    bool is_named;   /* Set by ddl_leave_out(). */
} SkippedRelation;

/* A partition that the source has just created or attached, or NULLs. */
typedef struct {
    const char *table;
    const char *bounds; /* FOR VALUES and the rest, in constants. */
} Partition;

/* Takes the skipped relations out of a GRANT or a REVOKE. Returns false if it names nothing else.
 */
bool ddl_leave_out(Lcr *lcr, SkippedRelation *skipped_relations, size_t count, Arena *arena);
/* Puts its schema before each relation of a GRANT or a REVOKE that `schemas` has by name, since the
 * rules would take it to be in the current one. */
void ddl_qualify(Lcr *lcr, const LcrRow *schemas, Arena *arena);
/* Takes CONCURRENTLY out, which cannot run in a transaction. Gives what the statement renames the
 * name that it had, and a GRANT the table that it names. `is_own` says that the statement's object
 * is the LCR's table itself. */
void ddl_prepare(Lcr *lcr, bool is_own, Arena *arena);
/* Makes a CREATE MATERIALIZED VIEW end in WITH NO DATA. Its query could hold up the stream for
 * hours, or read tables that await a copy. */
void ddl_leave_unpopulated(Lcr *lcr, Arena *arena);
/* Turns ENABLE ALWAYS into ENABLE, and ENABLE REPLICA into DISABLE, for triggers and rules. They
 * then fire for the target's own writers as for the source's, and never for apply. */
void ddl_fire_at_origin_only(Lcr *lcr, Arena *arena);
/* Replaces bounds that the target would evaluate anew by the source's, or else sets `problem`. */
void ddl_pin_bounds(Lcr *lcr, Partition partition, Arena *arena);
/* Whether an action of the ALTER TABLE adds a column. */
bool ddl_adds_column(const Lcr *lcr, Arena *arena);
/* Whether it fills a column with values that the target cannot reproduce, such as a serial's or the
 * time. Function calls are not considered. */
bool ddl_generates_values(const Lcr *lcr, Arena *arena);
/* The words that may name functions which it calls. */
LcrNames ddl_calls(const Lcr *lcr, Arena *arena);
/* Whether it holds a literal, other than the length or precision of a type. */
bool ddl_has_values(const Lcr *lcr, Arena *arena);
/* Whether it is an ALTER TYPE that renames an enum's label. */
bool ddl_renames_label(const Lcr *lcr, Arena *arena);
/* Whether it is a string with a word that a date or a time takes from the clock. */
bool ddl_may_read_clock(const SqlToken *word, Arena *arena);
/* Whether it has a sequence's OWNED BY with a column. */
bool ddl_gives_owner_column(const Lcr *lcr, Arena *arena);
/* Whether it sets the bounds of a partition. */
bool ddl_has_bounds(const Lcr *lcr, Arena *arena);

typedef struct {
    Lcr *items;
    size_t count;
} DdlStatements;

/* Returns a statement for each table that a GRANT or a REVOKE names, since the rules may treat each
 * differently. Any other statement stays one. */
DdlStatements ddl_split_grant(const Lcr *lcr, Arena *arena);
