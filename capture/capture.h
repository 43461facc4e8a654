/* Capture: sets the source up, copies its tables and streams their changes as LCRs. */
#pragma once
#include "common/stream/transport.h"
#include "rules/reload.h"

/* Waits out outages. Returns true once `stop` is raised. */
bool capture_run(Rulebook *book, const Transport *transport, const Halt *stop, Error *err);
