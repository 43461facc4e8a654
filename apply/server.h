/* An apply server: a thread with one connection, which carries out the scheduler's orders and
 * reports on each. Thread: these calls are the coordinator's. */
#pragma once
#include "apply/scheduler.h"
#include "common/pg/lease.h"
#include "common/queue.h"

typedef struct Server Server;

/* All borrowed, and read-only while any server runs. */
typedef struct {
    const Lease *lease;
    const char *apply;
    const char *topic;
    uint64_t generation;
    Queue *events;
} ServerContext;

Server *server_start(const ServerContext *context, Error *err);
/* Raise the session's Halt first, so that it gives up what it is doing. Its open work rolls back.
 */
void server_stop(Server *server);
void server_send(Server *server, const Order *order);
int server_backend_pid(const Server *server);
