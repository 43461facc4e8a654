/* Lets another process ask capture to carry the stream past the present moment. */
#pragma once
#include "common/pg/pg.h"
#include "common/stream/lcr.h"

/* Logical messages whose prefix starts thus are never captured. */
#define OWN_PREFIX "millrace."
/* A logical message with this prefix makes capture send a heartbeat at once, and nothing more. */
#define MARKER_PREFIX OWN_PREFIX "wait"
/* So does a notification with its name on this channel, if it reads snapshot logs. */
#define MARKER_CHANNEL "millrace_wait"

typedef struct {
    char stream[LCR_LONGEST_STREAM + 1];
    uint64_t scn;
    int64_t version;
} Marker;

/* Sets `marker` to a position after every copy and every commit so far. While capture `name` has
 * not got that far, leaves its scn 0 and puts what is being waited for in `reason`. */
bool marker_place(Pg *source, const char *name, Marker *marker, Buffer *reason, Error *err);
/* Whether capture has since met DDL that calls for another copy, or started again, perhaps with
 * rules that do. */
bool marker_is_outdated(Pg *source, const char *name, const Marker *marker, bool *outdated,
                        Error *err);
