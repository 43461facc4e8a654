#include "capture/source/wal/replication_conn.h"

#include "capture/source/slot.h"
#include "common/clock.h"
#include "common/pg/quote.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>

#define NOT_DECODED "the source could not decode its WAL"

/* All zeros for a Unix socket. */
static struct tcp_info tcp_state(const ReplicationConn *conn)
{
    struct tcp_info info = {0};
    getsockopt(PQsocket(conn->pg.conn), IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

static void size_receive_buffer(const ReplicationConn *conn)
{
    int bytes = read_pace_buffer_bytes(tcp_state(conn).tcpi_min_rtt);
    if (bytes)
        setsockopt(PQsocket(conn->pg.conn), SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes);
}

int replication_conn_next_pause_us(ReplicationConn *conn)
{
    struct tcp_info info = tcp_state(conn);
    return read_pace_next(&conn->pace, (Received){.bytes = info.tcpi_bytes_received,
                                                  .segments = info.tcpi_data_segs_in,
                                                  .segment_bytes = info.tcpi_advmss});
}

bool replication_conn_open(ReplicationConn *conn, Source *source, uint64_t scn, Error *err)
{
    char command[256];
    snprintf(command, sizeof command,
             "START_REPLICATION SLOT %s LOGICAL " LSN_FORMAT
             " (proto_version '1', publication_names '%s', messages 'true')",
             source->slot, LSN_PARTS(scn), source->slot);
    /* The lease is what finds a dead capture, so a strict timeout could only cause reconnects. */
    if (!lease_connect(source->lease, LEASE_REPLICATION, &conn->pg, err))
        return false;
    if (!pg_run(&conn->pg, "SET wal_sender_timeout = '60s'", NULL, err))
        return false;
    if (!pg_take_any_bytes(&conn->pg, err))
        return false;
    size_receive_buffer(conn);
    if (!slot_run_when_free(source, &conn->pg, command, NULL, err))
        return FAIL_CONTEXT(err, "could not read replication slot \"%s\"", source->slot);
    return true;
}

void replication_conn_close(ReplicationConn *conn)
{
    PQfreemem(conn->lent);
    buffer_free(&conn->feedback);
    pg_close(&conn->pg);
    *conn = (ReplicationConn){0};
}

bool replication_conn_lacks_publication(const Source *source, const Error *err)
{
    return strcmp(err->sqlstate, "42704") == 0 &&
           strncmp(err->message, NOT_DECODED, strlen(NOT_DECODED)) == 0 &&
           strstr(err->message, source->slot);
}

static bool stream_ended(ReplicationConn *conn, Error *err)
{
    PGresult *result = pg_finish(&conn->pg, err);
    if (result)
        error_set(err, ERROR_OUTAGE, "the source ended the replication stream");
    else if (err->kind == ERROR_DATA)
        error_context(err, NOT_DECODED);
    PQclear(result);
    return false;
}

bool replication_conn_read(ReplicationConn *conn, WalEnvelope *envelope, bool *found, Error *err)
{
    PQfreemem(conn->lent);
    conn->lent = NULL;
    int length = PQgetCopyData(conn->pg.conn, &conn->lent, true);
    /* Only an empty socket means that the source has nothing more. */
    if (length == 0 && PQconsumeInput(conn->pg.conn))
        length = PQgetCopyData(conn->pg.conn, &conn->lent, true);
    *found = length > 0;
    if (length == -1)
        return stream_ended(conn, err);
    if (length < 0)
        return pg_fail(&conn->pg, NULL, err);
    if (!*found)
        return true;
    return pgoutput_unwrap(conn->lent, (size_t)length, envelope, err);
}

bool replication_conn_await(ReplicationConn *conn, int timeout_ms, Error *err)
{
    return pg_await(&conn->pg, timeout_ms, err);
}

bool replication_conn_report(ReplicationConn *conn, uint64_t scn, bool reply_wanted, Error *err)
{
    buffer_clear(&conn->feedback);
    pgoutput_write_feedback(&conn->feedback, scn, clock_wall_us(), reply_wanted);
    /* Never waiting, since libpq would meanwhile take in all that the source sends. What does not
     * fit now goes out with the next report. */
    if (PQputCopyData(conn->pg.conn, conn->feedback.data, (int)conn->feedback.length) < 0)
        return pg_fail(&conn->pg, NULL, err);
    if (PQflush(conn->pg.conn) < 0)
        return pg_fail(&conn->pg, NULL, err);
    return true;
}
