/* Runs another program to its end. Thread: the main one. */
#pragma once

#include "common/buffer.h"
#include "common/halt.h"

/* `words` ends with NULL, and goes through no shell. Its output is added to `output`, unless that
 * is NULL. */
bool child_run(const char *const *words, const Halt *halt, Buffer *output, Error *err);
