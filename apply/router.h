/* An apply without a target: it only routes, and keeps its place in a consumer group. */
#pragma once

#include "common/stream/kafka/group.h"
#include "common/stream/lcr.h"
#include "common/stream/transport.h"
#include "rules/reload.h"

/* Past the last whole transaction that is routed. */
typedef struct {
    int64_t offset; /* Or FEED_OLDEST. */
    char stream[LCR_LONGEST_STREAM + 1];
    uint64_t epoch;
    Position finished;
    int64_t progress_us; /* When the router last got further, or 0. */
    char version[32];    /* Of the program that stored this, or empty. */
} RouterPlace;

/* As apply_run(). */
bool router_run(Rulebook *book, const Transport *transport, const Halt *stop, Error *err);

/* For another process: the router's group, named in `arena`... */
Group *router_open_group(const Config *config, const Halt *halt, Arena *arena, Error *err);
/* ...its place there... */
bool router_read_place(Group *group, RouterPlace *place, Error *err);
/* ...and whether all of `stream` up to `scn` is routed. */
bool router_has_reached(Group *group, const char *stream, uint64_t scn, bool *reached, Error *err);
