/* Sends a step's inserts with COPY: in binary as far as their values can be converted, and
 * otherwise as text. Thread: the connection's. */
#pragma once
#include "apply/execute/plan.h"
#include "common/buffer.h"
#include "common/pg/pg.h"

/* The connection must not be in pipeline mode. `data` is for scratch. Sets `*rows` to the number
 * that the server took. */
bool copy_step_send(Pg *pg, const PlanStep *step, Buffer *data, long *rows, Error *err);
