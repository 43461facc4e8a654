/* What a command declares, and what it is given. */
#pragma once
#include "common/config/config.h"
#include "common/halt.h"

typedef enum { STATUS_OK, STATUS_FAILED, STATUS_USAGE, STATUS_TIMED_OUT } Status;

enum { COMMAND_MAX_OPTIONS = 8 };

typedef struct {
    const char *name;
    char letter;       /* Or 0. */
    const char *value; /* What its value is called, or NULL if it takes none. */
    const char *help;
} Option;

typedef struct {
    const Config *config;
    const Halt *stop; /* Raised by SIGTERM and SIGINT. */
    /* By position in Command.options: NULL if absent, and "" for one that takes no value. */
    const char *const *options;
} Invocation;

typedef struct {
    const char *name;
    const char *summary;
    const char *description;
    const char *example;
    unsigned needs; /* Of the configuration. */
    Option options[COMMAND_MAX_OPTIONS];
    /* Unless the status is STATUS_OK, it fills `err`. */
    Status (*run)(const Invocation *invocation, Error *err);
} Command;

extern const Command COMMAND_CAPTURE, COMMAND_APPLY, COMMAND_WAIT, COMMAND_TAIL;
/* Both end with a NULL. */
extern const Command *const COMMANDS[];
extern const Option COMMON_OPTIONS[];

enum { OPTION_CONFIG, OPTION_YES, OPTION_HELP, OPTION_VERSION, COMMON_OPTION_COUNT };

/* The status for a command that ends with this error. */
Status command_failed(const Error *err);
