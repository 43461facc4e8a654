/* Passes records from capture's thread to apply's. A record is kept until the writer releases it,
 * so that the reader can rewind after a failure. The latest 16 MB are in memory, which is normally
 * all of them. Older ones, as of a huge transaction, spill to an unnamed file under $TMPDIR.
 *
 * Each session of capture is one generation of the file. A generation starts empty, and positions
 * count from its start.
 *
 * Invariant: released <= written, and read <= written.
 * Thread: one writer and one reader; it locks itself. */
#pragma once
#include "common/buffer.h"
#include "common/cancel.h"

#include <stdint.h>

typedef struct SpillFile SpillFile;

typedef struct {
    int64_t bytes;
    int64_t records;
} SpillPosition;

SpillFile *spill_file_new(Error *err);
void spill_file_free(SpillFile *spill_file);

/* For the writer. */

void spill_file_begin_generation(SpillFile *spill_file);
void spill_file_end_generation(SpillFile *spill_file);
/* Appends a record, which must not be empty, and sets `*end` to the position after it. */
bool spill_file_write(SpillFile *spill_file, const char *data, size_t length, SpillPosition *end,
                      Error *err);
int64_t spill_file_unread_bytes(SpillFile *spill_file);
/* Says that the records before `upto` are no longer needed. */
void spill_file_release(SpillFile *spill_file, SpillPosition upto);

/* For the reader. */

/* The current generation, or 0 between two. */
uint64_t spill_file_generation(SpillFile *spill_file);
void spill_file_bounds(SpillFile *spill_file, SpillPosition *first, SpillPosition *end);
/* Goes back to the first record that is not released, and returns its number. */
int64_t spill_file_rewind(SpillFile *spill_file);
/* Replaces `out` with the next record, or empties it if there is none. Fails with ERROR_STALE once
 * `generation` has ended. */
bool spill_file_read(SpillFile *spill_file, uint64_t generation, Buffer *out, Error *err);
/* Waits for a write or a change of generation. May return early. */
bool spill_file_await(SpillFile *spill_file, const Cancel *cancel, int timeout_ms, Error *err);
