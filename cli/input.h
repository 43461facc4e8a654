/* Reads the records that a user gives a command: JSON values, one after another. */
#pragma once

#include "common/stream/enqueued.h"
#include "common/stream/transport.h"

/* Starts zeroed. */
typedef struct {
    const char *name;
    Buffer text;
    size_t taken;
    int line; /* Where `taken` is. */
} Input;

/* Reads it all. A NULL `path` is standard input. */
bool input_read(Input *input, const char *path, const Halt *halt, Error *err);
/* These lend the next record's text, or no data at the end. Its offset is its line. */
bool input_next(Input *input, Arena *arena, Record *record, Enqueued *enqueued, Error *err);
void input_next_line(Input *input, Record *record);
void input_free(Input *input);
