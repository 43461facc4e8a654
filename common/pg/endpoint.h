/* A process-wide cache of what earlier connections have shown about each connection string. Thread:
 * any; it locks itself. */
#pragma once
#include "common/pg/connect.h"

typedef struct {
    bool worked_before;
    size_t host;             /* The index of the host that answered last, which is tried first. */
    int64_t probed_until_ms; /* Until then, it need not be probed for a transaction pooler again. */
} Endpoint;

/* Returns a zeroed Endpoint at first. Replication connections, and those with a `user`, have an
 * entry of their own, as they need other rights. */
Endpoint endpoint_get(const PgOptions *options);
void endpoint_put(const PgOptions *options, Endpoint endpoint);
