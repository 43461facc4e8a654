/* What `check` looks at. Each fails only if it could not look. Thread: the main one. */
#pragma once

#include "cli/check/report.h"
#include "cli/migration/migration.h"

/* Also plans the journeys, which the others need. */
bool inspect_source(Migration *m, Report *report, Error *err);
bool inspect_kafka(Migration *m, Report *report, Error *err);
bool inspect_target(Migration *m, Report *report, Error *err);
