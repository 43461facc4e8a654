/* Apply: reads the topic and commits its transactions on the target, each exactly once. */
#pragma once
#include "common/config/config.h"
#include "common/stream/transport.h"

/* Waits out outages. Returns true once `stop` is raised. */
bool apply_run(const Config *config, const Transport *transport, const Halt *stop, Error *err);
