/* Builds the indexes that apply has postponed, with CREATE INDEX CONCURRENTLY.
 * schema/routines_ddl_index_build.sql has the design. Thread: the index builder's. */
#pragma once
#include "common/cancel.h"
#include "common/config/config.h"

/* Connects, and tries each of the apply's postponed builds once. Sets `*has_failed_builds` if the
 * target refused one, which stays postponed. It waits while another process is building. */
bool index_build_all(const Config *config, const Cancel *cancel, bool *has_failed_builds,
                     Error *err);
