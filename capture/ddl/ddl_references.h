/* Decides what to send for a statement that needs a relation which the target may lack.
 * reference_routines.sql lists those relations, and rules/references.h has the rules' part. Pure.
 *
 *     The statement                      If the target may lack the other relation
 *     CREATE TABLE, LIKE or INHERITS     The table's definition is sent instead.
 *     A foreign key                      The rules take it out.
 *     Any DDL on a view; ATTACH, DETACH  The rules skip it. A foreign table is `required`.
 *     INHERIT, NO INHERIT                The parent is `required`.
 *
 * A definition suits every reader of the topic, so apply's rules count for that choice where
 * capture knows them. Nothing is taken out of the stream for their sake. */
#pragma once
#include "capture/ddl/ddl_event.h"
#include "rules/rule_file.h"

typedef struct {
    const RuleFile *capture;
    const RuleFile *apply; /* NULL if capture does not know them. */
    const LcrHeader *header;
} PipelineRules;

/* Whether the rules of either stage keep the table from the target. */
bool ddl_references_lacks(const PipelineRules *rules, const TableDef *table, Arena *arena);
/* Whether the event's `definition` must be sent. It then replaces the statement, if there is one.
 */
bool ddl_references_needs_definition(const PipelineRules *rules, const DdlEvent *event,
                                     Arena *arena);
/* Fills in the LCR's `references`, `foreign_keys` and `requires`, and applies capture's rules to
 * them. For a GRANT or a REVOKE on one relation, also sets the event's `users`. */
void ddl_references_follow(const PipelineRules *rules, DdlEvent *event, Arena *arena);
