/* libpq honours connect_timeout only in its blocking call, which no signal or deadline of ours can
 * interrupt. Polled, it waits for a silent host for ever, and never tries the next. So libpq
 * resolves the parameters, from the string, a service file and the environment, and this module
 * goes through their hosts, one connection each. */
#include "common/pg/login.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pg/login_failure.h"
#include "common/text.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

enum {
    DEFAULT_TIMEOUT_MS = 15000,
    /* For the TCP handshake alone, where there is another host to try. */
    DEFAULT_HANDSHAKE_MS = 2000,
};

typedef struct {
    const PgOptions *options;
    bool worked_before;
    int timeout_ms;
    int handshake_ms;
} LoginAttempt;

static void log_notice(void *role, const PGresult *notice)
{
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
    if (severity && strcmp(severity, "WARNING") == 0)
        log_warning("the %s says: %s", (const char *)role,
                    PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
}

static bool fail_login(const Pg *pg, const LoginAttempt *attempt, Error *err)
{
    const char *reason = PQerrorMessage(pg->conn);
    return FAIL(err, login_failure_kind(reason, attempt->worked_before), "%.*s",
                (int)strcspn(reason, "\n"), reason);
}

static bool poll_to_end(Pg *pg, const LoginAttempt *attempt, Error *err)
{
    PQsetErrorVerbosity(pg->conn, PQERRORS_VERBOSE);
    PQsetNoticeReceiver(pg->conn, log_notice, (void *)pg->role);
    int64_t started_ms = clock_ms();
    for (PostgresPollingStatusType step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;) {
        if (PQstatus(pg->conn) == CONNECTION_BAD)
            return fail_login(pg, attempt, err);
        struct pollfd socket = {.fd = PQsocket(pg->conn),
                                .events = step == PGRES_POLLING_READING ? POLLIN : POLLOUT};
        bool in_handshake = PQstatus(pg->conn) == CONNECTION_STARTED;
        int64_t left_ms =
            started_ms + (in_handshake ? attempt->handshake_ms : attempt->timeout_ms) - clock_ms();
        if (left_ms > 0 && !cancel_poll(pg->cancel, socket.fd, socket.events, (int)left_ms, err))
            return false;
        if (poll(&socket, 1, 0) > 0) {
            step = PQconnectPoll(pg->conn);
        } else if (left_ms <= 0) {
            error_set(err, ERROR_OUTAGE, "no answer from %s port %s", PQhost(pg->conn),
                      PQport(pg->conn));
            /* An aborted handshake sends libpq on to the next address of the host's name. */
            if (!in_handshake || shutdown(socket.fd, SHUT_RDWR) != 0)
                return false;
            step = PQconnectPoll(pg->conn);
            if (step == PGRES_POLLING_FAILED)
                return false;
            started_ms = clock_ms();
        }
    }
    PQsetErrorVerbosity(pg->conn, PQERRORS_DEFAULT);
    PQsetnonblocking(pg->conn, true);
    return true;
}

static PGconn *start_as_configured(const PgOptions *options)
{
    /* The user's string overrides what comes before it, and not what comes after. */
    const char *const pairs[][2] = {
        {"fallback_application_name", options->application},
        {"keepalives_idle", "10"},
        {"keepalives_interval", "5"},
        {"keepalives_count", "4"},
        {"dbname", options->conninfo},
        {"user", options->user},
        {"password", options->password},
        {"client_encoding", "UTF8"},
        /* Poolers refuse the parameter, even if it is false. */
        {"replication", options->replication ? "database" : NULL},
    };
    const char *keywords[COUNT_OF(pairs) + 1] = {0};
    const char *values[COUNT_OF(pairs) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        keywords[i] = pairs[i][0];
        values[i] = pairs[i][1];
    }
    return PQconnectStartParams(keywords, values, true);
}

static const char *parameter(const PQconninfoOption *resolved, const char *keyword)
{
    while (resolved->keyword && strcmp(resolved->keyword, keyword) != 0)
        resolved++;
    return resolved->keyword && resolved->val ? resolved->val : "";
}

static size_t list_length(const char *list)
{
    size_t length = 1;
    for (; (list = strchr(list, ',')); list++)
        length++;
    return length;
}

/* A list of one, such as a single port, applies to all hosts. */
static const char *list_item(const char *list, size_t index, Arena *arena)
{
    for (; index && strchr(list, ','); index--)
        list = strchr(list, ',') + 1;
    return arena_text(arena, list, strcspn(list, ","));
}

static size_t count_hosts(const PQconninfoOption *resolved)
{
    size_t names = list_length(parameter(resolved, "host"));
    size_t addresses = list_length(parameter(resolved, "hostaddr"));
    return names > addresses ? names : addresses;
}

static const char *value_for_host(const PQconninfoOption *option, const PgOptions *options,
                                  size_t host, size_t host_count, Arena *arena)
{
    const char *keyword = option->keyword;
    if (!option->val || (strcmp(keyword, "replication") == 0 && !options->replication))
        return NULL;
    if (strcmp(keyword, "host") == 0 || strcmp(keyword, "hostaddr") == 0 ||
        strcmp(keyword, "port") == 0)
        return list_item(option->val, host, arena);
    /* After a failover the list's first host may be a standby, which is of no use to us. */
    if (strcmp(keyword, "target_session_attrs") == 0 && host_count > 1 &&
        strcmp(option->val, "any") == 0)
        return "primary";
    return option->val;
}

static PGconn *start_at_host(const PQconninfoOption *resolved, const PgOptions *options,
                             size_t host)
{
    Arena arena = {0};
    size_t count = 0;
    while (resolved[count].keyword)
        count++;
    const char **keywords = ARENA_NEW(&arena, const char *, count + 1);
    const char **values = ARENA_NEW(&arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        keywords[i] = resolved[i].keyword;
        values[i] = value_for_host(&resolved[i], options, host, count_hosts(resolved), &arena);
    }
    PGconn *conn = PQconnectStartParams(keywords, values, false);
    arena_free(&arena);
    return conn;
}

/* Like libpq, this stops at a wrong password or setting, and otherwise reports every host. */
static bool try_hosts(Pg *pg, const LoginAttempt *attempt, const PQconninfoOption *resolved,
                      Endpoint *endpoint, Error *err)
{
    size_t count = count_hosts(resolved);
    Buffer reasons = {0};
    bool ok = false;
    for (size_t tried = 0; tried < count; tried++) {
        size_t host = (endpoint->host + tried) % count;
        pg_close(pg);
        pg->conn = start_at_host(resolved, attempt->options, host);
        ok = poll_to_end(pg, attempt, err);
        if (ok)
            endpoint->host = host;
        if (ok || err->kind != ERROR_OUTAGE)
            break;
        buffer_format(&reasons, "%s%s", tried ? "; " : "", err->message);
    }
    if (!ok && err->kind == ERROR_OUTAGE)
        text_copy(err->message, sizeof err->message, buffer_string(&reasons));
    buffer_free(&reasons);
    return ok;
}

static LoginAttempt plan_attempt(const PQconninfoOption *resolved, const PgOptions *options,
                                 const Endpoint *endpoint)
{
    LoginAttempt attempt = {.options = options,
                            .worked_before = endpoint->worked_before,
                            .timeout_ms = DEFAULT_TIMEOUT_MS,
                            .handshake_ms = count_hosts(resolved) > 1 ? DEFAULT_HANDSHAKE_MS
                                                                      : DEFAULT_TIMEOUT_MS};
    int64_t seconds;
    if (text_to_integer(parameter(resolved, "connect_timeout"), 1, INT32_MAX / 1000, &seconds))
        attempt.timeout_ms = attempt.handshake_ms = (int)seconds * 1000;
    return attempt;
}

bool login_open(Pg *pg, const PgOptions *options, Endpoint *endpoint, Error *err)
{
    *pg = (Pg){
        .conn = start_as_configured(options), .cancel = options->cancel, .role = options->role};
    PQconninfoOption *resolved = PQconninfo(pg->conn);
    if (!resolved)
        abort(); /* Out of memory. */
    LoginAttempt attempt = plan_attempt(resolved, options, endpoint);
    bool can_continue = count_hosts(resolved) == 1 &&
                        (options->replication || !*parameter(resolved, "replication"));
    /* libpq has validated the parameters, such as the lengths of the lists, and its error is the
     * one to report. */
    bool is_invalid = PQstatus(pg->conn) == CONNECTION_BAD &&
                      login_failure_kind(PQerrorMessage(pg->conn), false) == ERROR_SETUP;
    bool ok = can_continue || is_invalid ? poll_to_end(pg, &attempt, err)
                                         : try_hosts(pg, &attempt, resolved, endpoint, err);
    PQconninfoFree(resolved);
    endpoint->worked_before |= ok;
    if (ok)
        return true;
    pg_close(pg);
    if (err->kind != ERROR_CANCELLED)
        error_context(err, "could not connect to the %s", pg->role);
    if (err->kind == ERROR_SETUP)
        error_hint(err, "Check \"%s\" in the configuration, and the role's rights on that server.",
                   pg->role);
    return false;
}
