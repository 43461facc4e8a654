/* Checks a rule file against the source's tables, and stores the part of it that the event trigger
 * needs. Thread: the Source's. */
#pragma once
#include "capture/source/source.h"

typedef enum {
    RULES_AT_START,  /* Logs a warning for what may be a mistake. */
    RULES_AT_RELOAD, /* Stricter, since the running rules can stay in force. */
} RuleOccasion;

/* Fails at a mistake in `rules`. */
bool rule_install_check(Source *source, const RuleFile *rules, RuleOccasion occasion, Error *err);
/* Fails if the current rules give two tables one name, which a new table can cause. */
bool rule_install_check_names(Source *source, Error *err);
/* Tells the event trigger which new tables to publish. */
bool rule_install_write_patterns(Source *source, Error *err);
