#include "capture/capture.h"
#include "admin/run.h"
#include "cli/command.h"
#include "common/log.h"
#include "common/transport/kafka/kafka.h"

static Status run(const Invocation *invocation, Error *err)
{
    KafkaOptions kafka = kafka_options(invocation->config);
    Transport transport = kafka_transport(&kafka);
    run_link_target(&transport);
    RuleLoader loader;
    bool ok = rule_loader_open(&loader, invocation->config, STAGE_CAPTURE, invocation->reload, err);
    if (ok) {
        log_show_time();
        HttpServer *http_server = http_server_new();
        ok = capture_run(&loader, &transport, http_server, invocation->stop, err);
        http_server_free(http_server);
    }
    rule_loader_close(&loader);
    if (!ok)
        return command_failed(err);
    log_info("capture stopped");
    return STATUS_OK;
}

const Command COMMAND_CAPTURE = {
    .name = "capture",
    .summary = "publish the source's rows and changes to the topic",
    .description =
        "On its first start, sets up the source and the topic, and does the initial load\n"
        "while the application keeps writing. Then streams every committed change. It\n"
        "reconnects after an outage, and a second capture waits as a standby. SIGTERM\n"
        "stops it, and SIGHUP reloads its rule file.",
    .example = "millrace capture -c shop.yml",
    .needs = NEEDS_SOURCE | NEEDS_KAFKA,
    .reloads = true,
    .run = run,
};
