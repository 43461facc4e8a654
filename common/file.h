/* Reads a whole file that a person has named. Thread: any. */
#pragma once
#include "common/buffer.h"
#include "common/error.h"

/* Adds its bytes to `out`. */
bool file_read(const char *path, int limit_mb, Buffer *out, Error *err);
