/* The value of a sequence that is sent by name, and that columns draw from. It passes if the
 * inserts of one of their tables do, unless a negative rule matches the sequence itself. Pure. */
#pragma once
#include "rules/policy.h"

/* `result` is what the rules for the sequence's own name have decided. Adds an output if it has
 * none, and leaves in each output's `used_by` the tables that pass, under their new names. */
void sequence_values_follow_users(const RuleFile *file, const Lcr *lcr, Arena *arena,
                                  RuleResult *result);
