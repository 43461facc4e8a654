#include "capture/export.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cli/page.h"
#include "common/log.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum { JSON, RUN };

static bool use(void *context, const char *snapshot, Error *err)
{
    const Invocation *invocation = context;
    const char *command = invocation->options[RUN];
    if (command) {
        setenv("MILLRACE_SNAPSHOT", snapshot, true);
        return child_run((const char *const[]){"/bin/sh", "-c", command, NULL}, invocation->stop,
                         NULL, err) ||
               FAIL_HINT(err,
                         "Empty the target, and export a snapshot again before capture starts.");
    }
    if (invocation->options[JSON])
        page_value(json_pack("{ss}", "snapshot", snapshot));
    else
        puts(snapshot);
    fflush(stdout);
    log_info("holding the snapshot until this process is stopped; give it to pg_dump --snapshot");
    while (halt_sleep(invocation->stop, -1, err))
        continue;
    return true;
}

static Status run(const Invocation *invocation, Error *err)
{
    Rulebook book;
    if (invocation->config->capture.copy) {
        error_set(err, ERROR_USAGE, "capture would copy the rows itself");
        error_hint(err, "Set capture.copy to false, for a target that is filled by other means.");
        return STATUS_USAGE;
    }
    bool ok = rulebook_open(&book, invocation->config, STAGE_CAPTURE, invocation->reload, err) &&
              export_snapshot(&book, invocation->stop, use, (void *)invocation, err);
    rulebook_close(&book);
    return ok ? STATUS_OK : command_failed(err);
}

const Command COMMAND_EXPORT_SNAPSHOT = {
    .name = "export-snapshot",
    .summary = "let pg_dump fill the target, where the stream begins",
    .description =
        "Sets the source up, and exports a snapshot. Capture, with capture.copy: false,\n"
        "later sends exactly the transactions that this does not see. It prints the\n"
        "snapshot's name and holds it until stopped, or for as long as --run takes.",
    .example = "millrace export-snapshot --run \\\n"
               "    'pg_dump -a -N millrace --snapshot $MILLRACE_SNAPSHOT -f rows.sql shop'",
    .needs = NEEDS_SOURCE,
    .options = {[JSON] = JSON_OPTION,
                [RUN] = {"run", 0, "COMMAND", "a shell command, which gets $MILLRACE_SNAPSHOT"}},
    .run = run,
};
