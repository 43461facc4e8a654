/* Reads the command line. Options may stand before or after the command. Pure. */
#pragma once
#include "cli/command.h"

typedef struct {
    const Command *command; /* NULL if none was named. */
    const char *group;      /* The first word of several commands, if no more was given. */
    const char *common[COMMON_OPTION_COUNT];
    const char *options[COMMAND_MAX_OPTIONS];
    Given *given;
    const char **operands;
    Arena arena;
} Arguments;

/* `words` lacks the program's name and ends with NULL. The result borrows from it. Free its
 * arena in any case. */
bool arguments_parse(const char *const *words, Arguments *arguments, Error *err);
