/* Apply's rule file, as capture's own configuration names it. Apply cannot ask the source for
 * anything, so capture reads its rules to see what it will need. Thread: the Source's. */
#pragma once
#include "common/config/config.h"
#include "rules/rule_file.h"

/* A cache. A zeroed one is empty. */
typedef struct {
    RuleFile file;
    bool is_read;
    int64_t due_ms;
} ApplyRules;

/* The result lasts until the next call. NULL if the file cannot be read, which is apply's to
 * report. */
const RuleFile *apply_rules_get(ApplyRules *rules, const Config *config);
/* The same, but bypasses the cache, which can be a second old. */
const RuleFile *apply_rules_read(ApplyRules *rules, const Config *config);
void apply_rules_free(ApplyRules *rules);
