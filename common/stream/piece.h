/* Cuts a record that is too large for the topic into pieces, and joins them again. Each piece
 * repeats the record's header and carries a stretch of its text. Pure. */
#pragma once
#include "common/stream/lcr.h"

typedef struct {
    const char *text; /* Borrowed: the whole record. */
    size_t length;
    size_t header_length;
    bool last;
    size_t room; /* For each piece's data, once escaped. */
    size_t taken;
    uint64_t index;
    uint64_t count;
} Cutter;

/* Fails if `limit` leaves no room beside the header. */
bool cutter_start(Cutter *cutter, const Buffer *record, size_t header_length, bool last,
                  size_t limit);
/* Replaces `out` with the next piece. Returns false when there is none. */
bool cutter_next(Cutter *cutter, Buffer *out);

typedef struct {
    Buffer text;
    uint64_t next;
} Joiner;

/* Whether the record can still end within LCR_LARGEST_BYTES. */
bool joiner_has_room(const Joiner *joiner, const Lcr *piece);
/* Takes pieces in order, from the first; any other is passed over. Returns true when `text` holds a
 * whole record, which it does until the next call. */
bool joiner_add(Joiner *joiner, const Lcr *piece);
