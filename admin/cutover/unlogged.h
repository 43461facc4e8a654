/* Copies an unlogged table's rows, which the WAL does not have. Thread: the session's. */
#pragma once

#include "admin/session.h"

/* Makes the target's table hold what the rules make of the source's rows, in one transaction, and
 * compares the two. It replaces only rows that the pipeline has written itself. If the table cannot
 * be carried, it fails with ERROR_DATA. */
bool unlogged_carry(AdminSession *session, const TableMapping *mapping,
                    const Destination *destination, Error *err);
