/* Durability without a broker.
 *
 * Invariant: the source's slot is confirmed only up to a transaction that the target has on its
 * disk and on its synchronous standbys.
 *
 * Apply commits asynchronously, which is safe with Kafka: after a crash of the target it reads the
 * topic again. Without a broker the slot holds the only other copy, so capture reads the target's
 * position through read_durable_position(), which flushes the target before it answers. */
#include "admin/run.h"

#include "admin/copy_schema/copy_schema.h"
#include "apply/apply.h"
#include "apply/execute/progress.h"
#include "apply/router.h"
#include "capture/capture.h"
#include "common/log.h"
#include "common/pg/connect.h"
#include "common/pg/durable.h"
#include "common/service.h"
#include "common/transport/kafka/kafka.h"
#include "common/transport/local/local_transport.h"

enum { RELOAD_POLL_MS = 250 };

/* Owner: the stage's thread while it runs, except that the main thread sets `reload`. */
typedef struct {
    const char *name;
    bool (*run)(RuleLoader *loader, const Transport *transport, HttpServer *http_server,
                const Cancel *stop, Error *err);
    Cancel *stop;
    HttpServer *http_server; /* Shared by both stages. Locks itself. */
    Transport transport;
    RuleLoader loader;
    atomic_bool reload;
    bool ok;
    Error err;
} StageThread;

/* Owner: the thread of the TargetWatch, of which there is one at a time. */
typedef struct {
    const Config *config;
    Pg target;
} PositionReader;

static void *run_stage(void *context)
{
    StageThread *stage = context;
    stage->ok =
        stage->run(&stage->loader, &stage->transport, stage->http_server, stage->stop, &stage->err);
    cancel_request(stage->stop);
    return NULL;
}

void run_link_target(Transport *transport)
{
    transport->read_applied = progress_read_furthest;
    transport->catch_up_schema = copy_schema_catch_up;
    transport->read_schema_digest = copy_schema_read_digest;
}

static bool run_stages(const RunRequest *request, StageThread *stages, Error *err)
{
    Cancel stop;
    pthread_t threads[STAGE_APPLY + 1];
    run_link_target(&stages[STAGE_CAPTURE].transport);
    HttpServer *http_server = http_server_new();
    cancel_init(&stop, request->cancel);
    log_show_time();
    for (RuleStage stage = STAGE_CAPTURE; stage <= STAGE_APPLY; stage++) {
        stages[stage].stop = &stop;
        stages[stage].http_server = http_server;
        threads[stage] = service_thread(stages[stage].name, run_stage, &stages[stage]);
    }
    while (cancel_sleep(&stop, RELOAD_POLL_MS, err))
        if (atomic_exchange(request->reload, false))
            stages[STAGE_CAPTURE].reload = stages[STAGE_APPLY].reload = true;
    for (RuleStage stage = STAGE_CAPTURE; stage <= STAGE_APPLY; stage++)
        pthread_join(threads[stage], NULL);
    cancel_free(&stop);
    http_server_free(http_server);
    *err = stages[stages[STAGE_CAPTURE].ok ? STAGE_APPLY : STAGE_CAPTURE].err;
    return stages[STAGE_CAPTURE].ok && stages[STAGE_APPLY].ok;
}

static bool flush_target(PositionReader *reader, Arena *arena, Error *err)
{
    const char *purpose = arena_format(arena, "run %s", reader->config->apply.name);
    bool is_durable = false;
    if (!durable_flush(&reader->target, purpose, &is_durable, err)) {
        pg_close(&reader->target);
        if (err->kind != ERROR_CANCELLED)
            return false;
    }
    if (!is_durable)
        return FAIL(err, ERROR_OUTAGE,
                    "the target's disk or synchronous standbys have not confirmed its commits");
    return true;
}

static bool read_durable_position(void *context, const Cancel *cancel, Position known, Arena *arena,
                                  LcrHeader *last, Error *err)
{
    PositionReader *reader = context;
    const Config *config = reader->config;
    PgOptions options = {.conninfo = config->target,
                         .role = "target",
                         .application = "millrace run",
                         .cancel = cancel};
    reader->target.cancel = cancel;
    if (!reader->target.conn && !pg_connect(&reader->target, &options, err))
        goto failed;
    if (!progress_read_last(&reader->target, config->apply.name, arena, last, err))
        goto failed;
    if (!position_before(known, last->position))
        return true;
    return flush_target(reader, arena, err);
failed:
    pg_close(&reader->target);
    return false;
}

static bool run_without_broker(const RunRequest *request, StageThread *stages, Error *err)
{
    PositionReader reader = {.config = request->config};
    LocalTransport local = {.spill_file = spill_file_new(err),
                            .read_position = read_durable_position,
                            .context = &reader};
    if (!local.spill_file)
        return false;
    stages[STAGE_CAPTURE].transport = local_transport_for_capture(&local);
    stages[STAGE_APPLY].transport = local_transport_for_apply(&local);
    bool ok = run_stages(request, stages, err);
    pg_close(&reader.target);
    spill_file_free(local.spill_file);
    return ok;
}

bool run_pipeline(const RunRequest *request, Error *err)
{
    const Config *config = request->config;
    if (!config->apply.captured)
        return FAIL(
            err, ERROR_USAGE,
            "with apply.captured: false there is nothing to capture; use \"millrace apply\"");
    KafkaOptions options = kafka_options(config);
    Transport kafka = kafka_transport(&options);
    StageThread stages[] = {
        [STAGE_CAPTURE] = {.name = "capture", .run = capture_run, .transport = kafka},
        [STAGE_APPLY] = {.name = "apply",
                         .run = config->target ? apply_run : router_run,
                         .transport = kafka},
    };
    bool ok = false;
    for (RuleStage stage = STAGE_CAPTURE; stage <= STAGE_APPLY; stage++)
        if (!rule_loader_open(&stages[stage].loader, config, stage, &stages[stage].reload, err))
            goto done;
    ok = config->kafka.brokers ? run_stages(request, stages, err)
                               : run_without_broker(request, stages, err);
done:
    for (RuleStage stage = STAGE_CAPTURE; stage <= STAGE_APPLY; stage++)
        rule_loader_close(&stages[stage].loader);
    return ok;
}
