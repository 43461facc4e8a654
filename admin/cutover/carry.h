/* Carries the items of a CarryList; sequences.h does the sequences. If one cannot be carried, these
 * fail with ERROR_DATA and name it. Thread: the session's. */
#pragma once

#include "admin/cutover/carry_list.h"

/* Unlogged tables, large objects, and then the materialized views, which may read those. */
bool carry_contents(AdminSession *session, const SchemaDiff *diff, const CarryList *list,
                    int64_t *large_object_count, Error *err);
/* In one transaction. From then on the triggers fire for the stream's changes too. */
bool carry_trigger_states(AdminSession *session, const CarryList *list, Error *err);
