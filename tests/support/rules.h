#pragma once
#include "rules/rule_file.h"

/* Loads `text` as a rule file, freeing the one before. Returns "ok", or the error from its line on.
 */
const char *rules_load(RuleFile *file, const char *text, Error *err);
