#include "apply/apply.h"
#include "cli/command.h"
#include "common/log.h"
#include "common/stream/kafka/kafka.h"

static Status run(const Invocation *invocation, Error *err)
{
    Transport transport = kafka_transport(&invocation->config->kafka);
    log_show_time();
    if (!apply_run(invocation->config, &transport, invocation->stop, err))
        return command_failed(err);
    log_info("apply stopped");
    return STATUS_OK;
}

const Command COMMAND_APPLY = {
    .name = "apply",
    .summary = "apply the topic's transactions to the target",
    .description = "Commits each source transaction on the target, whole and exactly once. The\n"
                   "target needs the tables, empty; the source is never contacted. It waits out\n"
                   "outages, and a second apply stands by. A transaction that the target refuses\n"
                   "stops it, and it resumes there. SIGTERM stops it.",
    .example = "millrace apply -c shop.yml",
    .needs = NEEDS_TARGET | NEEDS_KAFKA,
    .run = run,
};
