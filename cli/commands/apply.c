#include "apply/apply.h"
#include "cli/command.h"
#include "common/log.h"
#include "common/stream/kafka/kafka.h"

static Status run(const Invocation *invocation, Error *err)
{
    const Config *config = invocation->config;
    Transport transport = kafka_transport(&config->kafka);
    RuleFile rules;
    bool ok = rule_file_load(&rules, config->apply.rules, config->apply.allow_duplicate_rows, err);
    if (ok)
        log_show_time();
    ok = ok && apply_run(config, &rules, &transport, invocation->stop, err);
    rule_file_free(&rules);
    return ok ? STATUS_OK : command_failed(err);
}

const Command COMMAND_APPLY = {
    .name = "apply",
    .summary = "apply the topic's transactions to the target",
    .description = "Commits each source transaction on the target, whole and exactly once. The\n"
                   "target needs the tables, empty; the source is never contacted. It waits out\n"
                   "outages, and a second apply stands by. A transaction that the target refuses\n"
                   "goes to the error queue; see \"millrace errors --help\". SIGTERM stops it.",
    .example = "millrace apply -c shop.yml",
    .needs = NEEDS_TARGET | NEEDS_KAFKA,
    .run = run,
};
