/* How fast to read a backlog from the walsender. Pure.
 *
 * The walsender calls send() for every message. While the receiver's TCP window is open, each
 * becomes a packet of its own, and those cost the source more than the decoding does. While the
 * window is closed, its kernel only appends the message to a queue, which later leaves in full
 * packets. So capture reads a backlog just slowly enough that this queue is never empty.
 *
 * It cannot see the queue, but it can see the packets. After each stretch of reading it pauses for
 * a little longer if they were small, and a little less if they were full. A walsender that waits
 * for capture always has a queue, so the pause then shrinks until it no longer waits. No
 * constant here depends on how fast either machine is.
 *
 * Rejected: a tiny receive buffer and a fixed sleep. A window near the segment size stalls TCP for
 * hundreds of milliseconds, and a sleep that suits one machine fills the send buffer of another.
 * pg_logical_slot_peek_binary_changes(), which sends no packets at all: it returns nothing until it
 * has finished, and each call reads the WAL again from the slot's restart point. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { READ_PACE_STRETCH_BYTES = 64 * 1024 };

/* A connection's totals so far. */
typedef struct {
    uint64_t bytes;
    uint32_t segments;      /* It wraps around. */
    uint32_t segment_bytes; /* The most that a segment can hold. */
} Received;

/* A zeroed one does not pause. */
typedef struct {
    Received seen;
    int pause_us;
} ReadPace;

/* Call it after each stretch. Returns how long to pause. */
int read_pace_next(ReadPace *pace, Received received);
/* The receive buffer that keeps the queue's delay short and still fills the link, or 0 if the
 * source is so far away that the kernel must size it. */
int read_pace_buffer_bytes(uint32_t round_trip_us);
