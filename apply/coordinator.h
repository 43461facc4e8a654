/* The scheduler's shell: starts the reader and the servers, passes their events in and its orders
 * out, and stops them all. Thread: the session's main thread. */
#pragma once
#include "apply/session.h"

/* Runs until something fails. If that is the target refusing a transaction (ERROR_DATA), all before
 * it are committed, and `*failed` is its position. */
void coordinator_run(const Session *session, Position *failed, Error *err);
