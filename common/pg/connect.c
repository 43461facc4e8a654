#include "common/pg/connect.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"

#include "common/sql.h"

#include <poll.h>

enum { CONNECT_TIMEOUT_MS = 15000, OLDEST_SERVER = 140000, SQLSTATE_LENGTH = 5 };

bool pg_check_conninfo(const char *conninfo, Error *err)
{
    if (!strpbrk(conninfo, "=:/@"))
        return true; /* A database's bare name. */
    PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
    bool ok = options != NULL;
    /* A / or @ in a password ends it early, and errors would print the rest as host or port. */
    for (const PQconninfoOption *option = options; ok && option->keyword; option++) {
        /* After an empty value, libpq takes the next pair for the value. */
        if (option->val && *option->dispchar != '*' && strncmp(option->val, "password=", 9) == 0)
            ok = false;
        else if (option->val && strcmp(option->keyword, "port") == 0)
            ok = option->val[strspn(option->val, "0123456789, ")] == '\0';
        else if (option->val && *option->val && strcmp(option->keyword, "host") == 0)
            ok = *option->val == '/' || !strchr(option->val + 1, '@');
        else if (option->val && strcmp(option->keyword, "dbname") == 0 && strstr(conninfo, "://"))
            ok = !strchr(option->val, '@') || strstr(conninfo, "%40");
    }
    PQconninfoFree(options);
    if (ok)
        return true;
    error_set(err, ERROR_USAGE, "not a connection string that libpq understands");
    return FAIL_HINT(
        err, "Write postgresql://user:password@host:5432/database, with any / @ %% in the password "
             "percent-encoded, or host=... dbname=... user=...");
}

static void log_notice(void *role, const PGresult *notice)
{
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
    if (severity && strcmp(severity, "WARNING") == 0)
        log_warning("the %s says: %s", (const char *)role,
                    PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
}

/* libpq gives a failed connection's SQLSTATE only inside its verbose text: "FATAL:  28P01: ...". */
static ErrorKind failure_kind(const PGconn *conn)
{
    static const char *const lasting[] = {"certificate", "does not support SSL", "invalid ",
                                          "definition of service", "authentication method"};
    const char *text = PQerrorMessage(conn);
    const char *code = strstr(text, ":  ");
    if (code && strspn(code + 3, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == SQLSTATE_LENGTH)
        return pg_error_kind(code + 3) == ERROR_OUTAGE ? ERROR_OUTAGE : ERROR_SETUP;
    for (size_t i = 0; i < COUNT_OF(lasting); i++)
        if (strstr(text, lasting[i]))
            return ERROR_SETUP;
    return PQconnectionNeedsPassword(conn) ? ERROR_SETUP : ERROR_OUTAGE;
}

static bool connection_failed(const Pg *pg, Error *err)
{
    const char *reason = PQerrorMessage(pg->conn);
    error_set(err, failure_kind(pg->conn), "could not connect to the %s: %.*s", pg->role,
              (int)strcspn(reason, "\n"), reason);
    if (err->kind == ERROR_SETUP)
        error_hint(err, "Check \"%s\" in the configuration, and the role's rights on that server.",
                   pg->role);
    return false;
}

static bool establish(Pg *pg, Error *err)
{
    int64_t deadline_ms = clock_ms() + CONNECT_TIMEOUT_MS;
    PostgresPollingStatusType step = PGRES_POLLING_WRITING;
    while (step != PGRES_POLLING_OK) {
        if (PQstatus(pg->conn) == CONNECTION_BAD)
            return connection_failed(pg, err);
        struct pollfd socket = {PQsocket(pg->conn),
                                step == PGRES_POLLING_READING ? POLLIN : POLLOUT, 0};
        int64_t left_ms = deadline_ms - clock_ms();
        if (left_ms <= 0)
            return FAIL(err, ERROR_OUTAGE, "could not connect to the %s: no answer from %s port %s",
                        pg->role, PQhost(pg->conn), PQport(pg->conn));
        if (!halt_poll(pg->halt, socket.fd, socket.events, (int)left_ms, err))
            return false;
        if (poll(&socket, 1, 0) > 0)
            step = PQconnectPoll(pg->conn);
    }
    return true;
}

static bool pin_settings(Pg *pg, const PgOptions *options, Error *err)
{
    int version = PQserverVersion(pg->conn);
    if (version < OLDEST_SERVER)
        return FAIL(err, ERROR_SETUP, "the %s runs PostgreSQL %d; Millrace needs 14 or later",
                    pg->role, version / 10000);
    Buffer sql = {0};
    if (version >= 170000)
        buffer_add_string(&sql, "SET transaction_timeout = 0;");
    buffer_add_string(&sql, sql_session_settings);
    if (!options->keep_search_path)
        buffer_add_string(&sql, "SET search_path = ''; SET millrace.internal = on;");
    buffer_add_string(&sql, "SELECT pg_catalog.pg_backend_pid()");
    int64_t pid;
    bool ok = pg_count(pg, buffer_string(&sql), NULL, &pid, err);
    pg->backend_pid = (int)pid;
    buffer_free(&sql);
    return ok;
}

bool pg_connect(Pg *pg, const PgOptions *options, Error *err)
{
    /* The user's string overrides what comes before it, and not what comes after. */
    const char *const pairs[][2] = {
        {"fallback_application_name", options->application},
        {"keepalives_idle", "10"},
        {"keepalives_interval", "5"},
        {"keepalives_count", "4"},
        {"dbname", options->conninfo},
        {"client_encoding", "UTF8"},
        {"replication", options->replication ? "database" : "false"},
    };
    const char *keywords[COUNT_OF(pairs) + 1] = {0};
    const char *values[COUNT_OF(pairs) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        keywords[i] = pairs[i][0];
        values[i] = pairs[i][1];
    }
    *pg = (Pg){PQconnectStartParams(keywords, values, true), options->halt, options->role};
    PQsetErrorVerbosity(pg->conn, PQERRORS_VERBOSE);
    PQsetNoticeReceiver(pg->conn, log_notice, (void *)options->role);
    bool ok = establish(pg, err);
    if (ok) {
        PQsetErrorVerbosity(pg->conn, PQERRORS_DEFAULT);
        PQsetnonblocking(pg->conn, true);
        ok = pin_settings(pg, options, err);
    }
    if (!ok)
        pg_close(pg);
    return ok;
}

void pg_close(Pg *pg)
{
    PQfinish(pg->conn);
    pg->conn = NULL;
    map_free(&pg->prepared);
}
