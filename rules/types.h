/* DDL on types under rules. A type belongs to no table, so rules that list tables would pass none of
 * it. Instead it follows the tables in the LCR's `used_by`. Pure. */
#pragma once
#include "rules/policy.h"

/* As policy_decide_ddl(). A statement that this discards passes after all if DDL on a table that
 * uses its type would. The definitions of types that a statement brings follow a renamed schema. */
Ruling types_decide_ddl(const RuleFile *file, const Outline *subject, const Policy *rows,
                        const Lcr *lcr, Arena *arena);
