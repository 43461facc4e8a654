/* The client's side of the replication protocol: reads the slot, and sends status updates. Thread:
 * capture's. */
#pragma once
#include "capture/source/source.h"
#include "capture/source/wal/pgoutput.h"
#include "capture/source/wal/read_pace.h"
#include "common/buffer.h"

typedef struct {
    Pg pg;
    char *lent;
    Buffer feedback;
    ReadPace pace;
} ReplicationConn;

/* Streams the commits after `scn`. Call replication_conn_close() in any case. */
bool replication_conn_open(ReplicationConn *conn, Source *source, uint64_t scn, Error *err);
/* Also takes a zeroed or closed ReplicationConn. */
void replication_conn_close(ReplicationConn *conn);
/* Sets `*found` if a message is at hand, and lends it until the next call. Never waits. */
bool replication_conn_read(ReplicationConn *conn, WalEnvelope *envelope, bool *found, Error *err);
bool replication_conn_await(ReplicationConn *conn, int timeout_ms, Error *err);
/* Call it after each stretch of a backlog; see read_pace.h. */
int replication_conn_next_pause_us(ReplicationConn *conn);
/* Sends a status update, which confirms the slot up to `scn`. Only slot_confirm.c passes anything
 * but 0, which just shows that we are alive. */
bool replication_conn_report(ReplicationConn *conn, uint64_t scn, bool reply_wanted, Error *err);
/* Whether reading has failed at a change from a time without the publication. It always will. */
bool replication_conn_lacks_publication(const Source *source, const Error *err);
