/* Readings in Prometheus's text format. Pure. */
#pragma once
#include "common/buffer.h"
#include "common/monitor/vitals.h"

void metrics_write(Buffer *out, const Reading *readings, size_t count);
