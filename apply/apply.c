#include "apply/apply.h"

#include "apply/coordinator.h"
#include "apply/event.h"
#include "common/log.h"
#include "common/pg/connect.h"
#include "common/service.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    const Config *config;
    const Transport *transport;
    Position refused; /* The transaction that the target last refused. */
} Job;

static void announce(const Job *job, const Progress *progress)
{
    const ApplyConfig *config = &job->config->apply;
    char place[64] = "its start";
    if (progress->next_offset != FEED_OLDEST)
        snprintf(place, sizeof place, "offset %" PRId64, progress->next_offset);
    log_info("applying topic \"%s\" from %s (%" PRId64 " server%s, commit_serialization %s)",
             job->transport->topic, place, config->parallelism, config->parallelism == 1 ? "" : "s",
             config->commit_serialization);
}

/* The target's tables may have been altered since we read their definitions, so a refusal counts
 * only when a fresh session meets it again. */
static void forgive_first_refusal(Job *job, Position failed, Error *err)
{
    if (err->kind != ERROR_DATA || !failed.scn || position_equal(failed, job->refused))
        return;
    job->refused = failed;
    error_set(err, ERROR_CONTENTION,
              "the transaction with scn %" PRIu64 " does not fit the target's tables as last read",
              failed.scn);
}

static void run_session(void *context, Halt *halt, Error *err)
{
    Job *job = context;
    const Config *config = job->config;
    Lease *lease = lease_acquire(config->target, "target", "apply", config->apply.name, halt, err);
    if (!lease)
        return;
    Pg control = {0};
    Progress progress = {0};
    Feed *feed = NULL;
    if (lease_connect(lease, LEASE_OWN_SQL, &control, err) &&
        progress_take_over(&progress, &control, lease, config->apply.name, job->transport->topic,
                           err))
        feed = job->transport->open_feed(job->transport, halt, err);
    if (feed) {
        Position failed = {0};
        announce(job, &progress);
        Session session = {
            config,   job->transport->topic, lease, halt, queue_new(sizeof(Event)), &control, feed,
            &progress};
        coordinator_run(&session, &failed, err);
        queue_free(session.events);
        forgive_first_refusal(job, failed, err);
        feed->close(feed);
    }
    progress_free(&progress);
    pg_close(&control);
    lease_release(lease, err);
}

bool apply_run(const Config *config, const Transport *transport, const Halt *stop, Error *err)
{
    return service_run(run_session, &(Job){.config = config, .transport = transport}, stop, err);
}
