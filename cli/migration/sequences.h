/* Capture and apply only warn of a sequence that they cannot keep up. Thread: the main one. */
#pragma once

#include "cli/migration/migration.h"

/* Fails with ERROR_FOUND unless the target's are known to be past those of the source, which
 * `used` lists as cutover_sequences.sql does. */
bool sequences_confirm(Migration *m, const PGresult *used, Error *err);
