/* The application queues up behind DDL that waits for a long reader of ours, so that reader must
 * give way. Thread: the reader's; the watching has a thread of its own. */
#pragma once

#include "common/pg/connect.h"

typedef struct Courtesy Courtesy;

/* Whether someone waits for a lock that the backend of `reader` holds. */
bool courtesy_is_awaited(Pg *pg, int reader_pid, bool *awaited, Error *err);
/* Until courtesy_end(), ends the session of `reader` if it keeps someone waiting. */
Courtesy *courtesy_start(const PgOptions *options, const Pg *reader);
/* Returns whether it has. */
bool courtesy_end(Courtesy *courtesy);
