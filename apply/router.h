/* An apply without a target: it only routes, and keeps its place in a consumer group. */
#pragma once

#include "common/stream/kafka/group.h"
#include "common/stream/transport.h"
#include "rules/reload.h"

/* As apply_run(). */
bool router_run(Rulebook *book, const Transport *transport, const Halt *stop, Error *err);

/* For another process: the router's group, named in `arena`... */
Group *router_open_group(const Config *config, const Halt *halt, Arena *arena, Error *err);
/* ...and whether all of `stream` up to `scn` is routed. */
bool router_has_reached(Group *group, const char *stream, uint64_t scn, bool *reached, Error *err);
