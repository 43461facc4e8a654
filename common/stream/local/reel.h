/* Records on their way from one thread to another, kept in an unnamed file under $TMPDIR until they
 * are released, so that the reader can go back. Thread: one writer and one reader; it locks itself.
 */
#pragma once

#include "common/buffer.h"
#include "common/halt.h"

#include <stdint.h>

typedef struct Reel Reel;

/* Counts from the start of the writer's turn. */
typedef struct {
    int64_t bytes;
    int64_t records;
} ReelPlace;

Reel *reel_new(Error *err);
void reel_free(Reel *reel);

/* The writer's. A new turn begins empty. */
void reel_begin_turn(Reel *reel);
void reel_end_turn(Reel *reel);
/* Takes whole records, and empties `data`. */
bool reel_write(Reel *reel, Buffer *data, int64_t records, Error *err);
int64_t reel_unread_bytes(Reel *reel);
void reel_release(Reel *reel, ReelPlace upto);

/* The reader's. Gives 0 if no turn is under way. */
uint64_t reel_turn(Reel *reel);
void reel_bounds(Reel *reel, ReelPlace *first, ReelPlace *end);
/* Goes back to the first record that is not released, and returns its number. */
int64_t reel_rewind(Reel *reel);
/* Adds at most `most` bytes. Fails with ERROR_AGAIN once `turn` is over. */
bool reel_read(Reel *reel, uint64_t turn, size_t most, Buffer *out, Error *err);
/* May return early. */
bool reel_await(Reel *reel, const Halt *halt, int timeout_ms, Error *err);
