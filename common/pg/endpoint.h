/* What this process has learned of each connection string from its earlier connections.
 * Thread: any. */
#pragma once
#include "common/pg/connect.h"

typedef struct {
    bool worked_before;
    size_t host;             /* The last one of its list that answered, which is tried first. */
    int64_t probed_until_ms; /* Until then, it counts as no transaction pooler. */
} Endpoint;

/* All zeroes at first. Replication connections count apart, as they need rights of their own. */
Endpoint endpoint_recall(const PgOptions *options);
void endpoint_remember(const PgOptions *options, Endpoint endpoint);
