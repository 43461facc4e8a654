/* DDL on types under rules. A type belongs to no table, so rules that list tables would pass none
 * of it. Instead it follows the tables that use the type. DDL on a sequence does the same. Pure. */
#pragma once
#include "rules/policy.h"

/* As policy_decide_ddl(), but a statement that it discards still passes if DDL on one of `users`,
 * the tables that use the type, would pass. Those tables become its `used_by`, under their new
 * names. The type definitions that a statement carries follow a renamed schema. Each output
 * has been through references_guard(). */
RuleResult type_ddl_decide_for(const RuleFile *file, const TableDef *subject, const Policy *rows,
                               const Lcr *lcr, TableDefs users, Arena *arena);
/* The same at apply, for the tables in the LCR's `used_by`. It first follows its `references`. */
RuleResult type_ddl_decide(const RuleFile *file, const TableDef *subject, const Policy *rows,
                           const Lcr *lcr, Arena *arena);
/* Whether renaming an enum label in that column changes more than the label: the row's subset, or
 * an HMAC. */
bool type_ddl_label_affects_rows(const Policy *policy, const char *column);
