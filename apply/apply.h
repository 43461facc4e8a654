/* Apply: commits the topic's transactions on the target, whole and exactly once. */
#pragma once
#include "common/config/config.h"
#include "common/stream/transport.h"
#include "rules/reload.h"

/* Returns true once `stop` is raised or a limit is reached, and logs which. */
bool apply_run(Rulebook *book, const Transport *transport, const Halt *stop, Error *err);
