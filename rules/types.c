#include "rules/types.h"

Ruling types_decide_ddl(const RuleFile *file, const Outline *subject, const Policy *rows,
                        const Lcr *lcr, Arena *arena)
{
    return policy_decide_ddl(file, subject, rows, lcr, arena);
}
