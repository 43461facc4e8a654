#include "cli/command.h"

const Command *const COMMANDS[] = {&COMMAND_CAPTURE, &COMMAND_APPLY, &COMMAND_WAIT, &COMMAND_TAIL,
                                   NULL};

const Option COMMON_OPTIONS[] = {
    [OPTION_CONFIG] = {"config", 'c', "FILE", "instead of $MILLRACE_CONFIG or ./millrace.yml"},
    [OPTION_YES] = {"yes", 'y', NULL, "never ask for confirmation"},
    [OPTION_HELP] = {"help", 'h', NULL, "show this help"},
    [OPTION_VERSION] = {"version", 'V', NULL, "show the version"},
    {0},
};

Status command_failed(const Error *err)
{
    return err->kind == ERROR_USAGE ? STATUS_USAGE : STATUS_FAILED;
}
