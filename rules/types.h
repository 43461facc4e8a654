/* DDL on types under rules. A type belongs to no table, so rules that list tables would pass none
 * of it. Instead it follows the tables that use the type. Pure. */
#pragma once
#include "rules/policy.h"

/* As policy_decide_ddl(). A statement that this discards passes after all if DDL on one of `users`
 * would. Those become its `used_by`, under their new names. The definitions of types that a
 * statement brings follow a renamed schema. */
Ruling types_decide_ddl_for(const RuleFile *file, const Outline *subject, const Policy *rows,
                            const Lcr *lcr, Outlines users, Arena *arena);
/* The same, for the tables in the LCR's `used_by`. */
Ruling types_decide_ddl(const RuleFile *file, const Outline *subject, const Policy *rows,
                        const Lcr *lcr, Arena *arena);
/* Whether the rows of a table come out differently once a value in that column is spelled
 * otherwise, beyond that value itself. */
bool types_label_matters(const Policy *policy, const char *column);
