#include "apply/session.h"

#include "apply/error_queue/queue_store.h"
#include "apply/schedule/coordinator.h"
#include "apply/schedule/event.h"
#include "apply/schema/schema.h"
#include "apply/sql.h"
#include "common/clock.h"
#include "common/format/enqueued.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/text.h"
#include "common/thread.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEEPALIVE_MS = 500,
    PREEMPTION_POLL_MS = 100,
    /* Besides its lease, a command needs a control connection, one apply server and its LockWatch.
     */
    COMMAND_CONNECTIONS = 3,
};

struct ApplySession {
    ThreadOwner owner;
    ApplyJob *job;
    const ApplyConfig *config;
    const char *topic;
    const Cancel *cancel;
    Lease *lease;
    Pg control;
    Pg user_reads; /* Open only during a round that reads the topic through the restricted login. */
    Pg servers[CONFIG_MAX_PARALLELISM]; /* Those without a `conn` are closed. */
    Consumer *consumer;                 /* NULL until the first round, and for a command. */
    bool has_read_settings;
    uint64_t settings_hash; /* Of the role's and database's settings, at the last takeover. */

    /* Renewed for each round, in place, because the connections and the consumer point to them. */
    Cancel round_cancel;
    Cancel reader_cancel;
    bool has_taken_over;
    Progress progress;
};

void apply_job_clear_failures(ApplyJob *job)
{
    while (job->carried_failures) {
        CarriedFailure *next = job->carried_failures->next;
        free(job->carried_failures);
        job->carried_failures = next;
    }
}

static void init_round_state(ApplySession *s)
{
    cancel_init(&s->round_cancel, s->cancel);
    cancel_init(&s->reader_cancel, &s->round_cancel);
    s->has_taken_over = false;
    s->progress = (Progress){0};
}

static void free_round_state(ApplySession *s)
{
    progress_free(&s->progress);
    cancel_free(&s->reader_cancel);
    cancel_free(&s->round_cancel);
}

ApplySession *session_open(ApplyJob *job, Cancel *cancel, Error *err)
{
    const Config *config = job->config;
    LeasePolicy policy = job->transport ? LEASE_YIELDING : LEASE_PREEMPT;
    Lease *lease = lease_acquire(config->target, "target", "apply", config->apply.name, policy,
                                 cancel, job->metrics, err);
    if (!lease)
        return NULL;
    ApplySession *s = memory_new(sizeof *s);
    *s = (ApplySession){.job = job,
                        .config = &config->apply,
                        .topic = job->transport ? job->transport->topic : NULL,
                        .cancel = cancel,
                        .lease = lease};
    thread_owner_claim(&s->owner);
    init_round_state(s);
    return s;
}

static void close_connections(ApplySession *s)
{
    for (int64_t i = 0; i < s->config->parallelism; i++)
        pg_close(&s->servers[i]);
    pg_close(&s->user_reads);
    pg_close(&s->control);
}

void session_close(ApplySession *s, Error *err)
{
    ASSERT_OWNER(&s->owner);
    close_connections(s);
    lease_release(s->lease, err);
    if (s->consumer)
        s->consumer->close(s->consumer);
    free_round_state(s);
    free(s);
}

static void log_start(const ApplySession *s, int64_t queue_length)
{
    const ApplyConfig *config = s->config;
    char start[64] = "its start";
    if (s->progress.next_offset != OFFSET_OLDEST)
        snprintf(start, sizeof start, "offset %" PRId64, s->progress.next_offset);
    log_info("applying topic \"%s\" from %s (%" PRId64 " server%s, commit_serialization %s)",
             s->topic, start, config->parallelism, text_plural(config->parallelism),
             config->commit_serialization);
    if (queue_length)
        log_info("the error queue holds %" PRId64
                 " transaction%s; \"millrace errors summary\" says why",
                 queue_length, text_plural(queue_length));
}

static void skip_to_start(Progress *progress, int64_t start_scn)
{
    if (!sequencer_skip_to(&progress->watermark, (uint64_t)start_scn))
        return;
    log_info("skipping the transactions up to scn %" PRId64 ", as apply.start_scn says", start_scn);
    progress->next_offset = OFFSET_OLDEST;
}

static bool check_kind_of_topic(const ApplySession *s, Error *err)
{
    const char *stream = s->progress.watermark.stream;
    if (!*stream || (strcmp(stream, ENQUEUED_STREAM) != 0) == s->config->captured)
        return true;
    error_set(err, ERROR_SETUP, "apply \"%s\" on this target has run with apply.captured: %s",
              s->config->name, s->config->captured ? "false" : "true");
    return FAIL_HINT(
        err, "Captured and enqueued records each need a topic and an apply.name of their own.");
}

static bool grant_apply_user(Pg *control, const char *user, Error *err)
{
    if (!user || pg_run(control, "SELECT millrace.grant_apply_user($1)", PG_ARGS(user), err))
        return true;
    if (err->kind == ERROR_DATA)
        error_hint(err, "apply.user must name a role on the target, without quotes.");
    return FAIL_CONTEXT(err, "could not admit the apply user");
}

static bool detect_changed_settings(ApplySession *s, bool *has_changed, Error *err)
{
    Arena arena = {0};
    const char *settings =
        pg_query_text(&s->control, sql_session_stored_settings, NULL, &arena, err);
    if (!settings)
        return false;
    uint64_t hash = hash_string(settings, 0);
    arena_free(&arena);
    *has_changed = s->has_read_settings && hash != s->settings_hash;
    s->has_read_settings = true;
    s->settings_hash = hash;
    return true;
}

/* ALTER ROLE ... SET and ALTER DATABASE ... SET reach only new connections. After one, the kept
 * connections would repeat an error that the setting has fixed. They would also disagree with any
 * that is opened later, and money that is printed for one lc_monetary is another amount under
 * another. So all of them are replaced. They are also replaced if the database has a login event
 * trigger, because DISCARD ALL has undone whatever that had set. */
static bool attach_control(ApplySession *s, Error *err)
{
    bool is_first_round = !s->has_read_settings;
    bool has_changed;
    bool has_login_trigger;
    if (!lease_attach(s->lease, LEASE_OWN_SQL, &s->control, err))
        return false;
    if (!detect_changed_settings(s, &has_changed, err))
        return false;
    if (is_first_round)
        return true;
    if (!pg_query_bool(&s->control, sql_session_has_login_trigger, NULL, &has_login_trigger, err))
        return false;
    if (!has_changed && !has_login_trigger)
        return true;
    if (has_changed)
        log_info(
            "reconnecting, because the settings of the target's role or database have changed");
    close_connections(s);
    return lease_connect(s->lease, LEASE_OWN_SQL, &s->control, err);
}

Pg *session_take_over(ApplySession *s, Error *err)
{
    ASSERT_OWNER(&s->owner);
    assert(!s->has_taken_over);
    Metrics *metrics = s->job->metrics;
    if (!attach_control(s, err))
        return NULL;
    s->control.cancel = &s->round_cancel;
    /* A command must not upgrade the schema under a running apply. */
    if (!s->job->transport && !schema_require(&s->control, &APPLY_SCHEMA, err))
        return NULL;
    if (!progress_take_over(&s->progress, &s->control, s->lease, s->config->name, s->topic, metrics,
                            err))
        return NULL;
    if (!check_kind_of_topic(s, err))
        return NULL;
    metrics_set(metrics, METRIC_APPLIED_OFFSET, s->progress.next_offset);
    metrics_set(metrics, METRIC_READ_OFFSET, s->progress.next_offset);
    s->has_taken_over = true;
    return &s->control;
}

/* The server ends a detached connection that stays idle. */
static void keep_alive(Pg *pg)
{
    Error ignored;
    if (pg->conn && !pg_run(pg, "SELECT", NULL, &ignored))
        pg_close(pg);
}

static void keep_servers_alive(ApplySession *s)
{
    for (int64_t i = 0; i < s->config->parallelism; i++)
        keep_alive(&s->servers[i]);
}

bool session_pause(ApplySession *s, int duration_ms, bool *is_preempted, Error *err)
{
    ASSERT_OWNER(&s->owner);
    assert(s->has_taken_over);
    keep_servers_alive(s);
    for (int64_t due_ms = clock_ms() + duration_ms;;) {
        *is_preempted = lease_poll_preempted(s->lease);
        if (*is_preempted || clock_ms() >= due_ms)
            return true;
        if (!cancel_sleep(s->cancel, PREEMPTION_POLL_MS, err))
            return false;
    }
}

static bool prepare_topic(ApplySession *s, int64_t queue_length, Error *err)
{
    const Transport *transport = s->job->transport;
    if (!s->consumer)
        s->consumer = transport->open_consumer(transport, &s->reader_cancel, err);
    if (!s->consumer)
        return false;
    /* Without a broker, capture discards its records and confirms the slot up to the position from
     * progress_read_last(). That can be past the watermark, and nothing before it can be read
     * again. */
    bool has_broker = s->job->config->kafka.brokers != NULL;
    if (!has_broker && !progress_merge_adjoining_ranges(&s->progress, &s->control, err))
        return false;
    skip_to_start(&s->progress, s->config->start_scn);
    log_start(s, queue_length);
    return true;
}

static bool open_user_reads(ApplySession *s, const RestrictedLogin *login, Error *err)
{
    if (!apply_login_attach(&s->control, login, s->lease, LEASE_OWN_SQL, &s->user_reads, err))
        return false;
    s->user_reads.cancel = &s->round_cancel;
    return true;
}

SessionEnd session_run_round(ApplySession *s, Error *err)
{
    ASSERT_OWNER(&s->owner);
    assert(s->has_taken_over);
    int64_t queue_length;
    if (!grant_apply_user(&s->control, s->config->user, err))
        return session_failed();
    RestrictedLogin login;
    if (!apply_login_prepare(&s->control, s->config, s->job->rules, &login, err))
        return session_failed();
    if (*login.name && s->job->transport && !open_user_reads(s, &login, err))
        return session_failed();
    if (!queue_store_count(&s->control, s->config->name, &queue_length, err))
        return session_failed();
    if (s->job->transport && !prepare_topic(s, queue_length, err))
        return session_failed();
    const ApplyRound round = {.job = *s->job,
                              .config = s->config,
                              .topic = s->topic,
                              .queue_length = queue_length,
                              .cancel = &s->round_cancel,
                              .reader_cancel = &s->reader_cancel,
                              .metrics = s->job->metrics,
                              .events = queue_new(sizeof(Event)),
                              .lease = s->lease,
                              .server_connections = s->servers,
                              .control = &s->control,
                              .user_reads = s->user_reads.conn ? &s->user_reads : &s->control,
                              .login = login,
                              .consumer = s->consumer,
                              .progress = &s->progress};
    SessionEnd end = coordinator_run(&round, s->job, err);
    queue_free(round.events);
    pg_close(&s->user_reads);
    return end;
}

/* How many connections to close, so that the command gets those that it needs. Where the limit is
 * unknown, as the size of a pooler's pool is, that is all of them. */
static int64_t count_connections_to_close(ApplySession *s)
{
    Pg *control = &s->control;
    int64_t free_count;
    Error ignored;
    if (!control->conn || control->backend_pid != PQbackendPID(control->conn))
        return INT64_MAX;
    if (!pg_query_integer(control, sql_session_free_connections, NULL, &free_count, &ignored))
        return INT64_MAX;
    return COMMAND_CONNECTIONS - free_count;
}

static void make_room_for_command(ApplySession *s)
{
    int64_t count = count_connections_to_close(s);
    for (int64_t i = 0; i < s->config->parallelism && count > 0; i++) {
        if (s->servers[i].conn)
            count--;
        pg_close(&s->servers[i]);
    }
    if (count > 0)
        pg_close(&s->control);
}

static bool yield_to_command(ApplySession *s, Error *err)
{
    make_room_for_command(s);
    if (!lease_yield(s->lease, err))
        return false;
    for (;;) {
        bool regained;
        if (!lease_regain(s->lease, KEEPALIVE_MS, &regained, err))
            return false;
        if (regained)
            return true;
        keep_alive(&s->control);
        keep_servers_alive(s);
    }
}

bool session_reset(ApplySession *s, Error *err)
{
    ASSERT_OWNER(&s->owner);
    free_round_state(s);
    init_round_state(s);
    if (!cancel_check(s->cancel, err))
        return false;
    lease_detach(s->lease, LEASE_OWN_SQL, &s->control);
    for (int64_t i = 0; i < s->config->parallelism; i++)
        lease_detach(s->lease, LEASE_USER_SQL, &s->servers[i]);
    if (lease_poll_preempted(s->lease))
        return yield_to_command(s, err);
    return true;
}
