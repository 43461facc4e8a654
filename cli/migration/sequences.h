/* Capture and apply only warn of a sequence that they cannot keep up. Thread: the main one. */
#pragma once

#include "cli/migration/migration.h"

/* Fails with ERROR_FOUND unless the target's are known to be past those of the source, which
 * `used` lists as cutover_sequences.sql does. */
bool sequences_confirm(Migration *m, const PGresult *used, Error *err);
/* Has the target judge again the values that its sequences have not followed, now that the rows are
 * there. It does nothing for a role that may only look. */
bool sequences_review(Pg *target, const char *apply, Error *err);
