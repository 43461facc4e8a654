/* Finds out which transactions the target has durably, on a thread of its own. That takes a commit
 * on the target, which may wait for its disk or its standbys, and capture must not wait with it.
 * Thread: capture's. */
#pragma once
#include "common/transport/local/local_transport.h"

typedef struct TargetWatch TargetWatch;

/* Borrows all four. `metrics` may be NULL. */
TargetWatch *target_watch_start(const LocalTransport *local_transport, const char *stream,
                                const Cancel *cancel, Metrics *metrics);
/* Accepts NULL. */
void target_watch_stop(TargetWatch *watch);
/* Returns how far the target is known to be durable. The watch goes on asking until that has
 * reached `published`: now and then, or at once if the caller is waiting. */
Position target_watch_update(TargetWatch *watch, Position published, bool is_waiting);
