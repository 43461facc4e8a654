/* The text of --help and --version. */
#pragma once
#include "cli/command.h"

#include <stdio.h>

/* `command` is NULL for the program as a whole. */
void help_print(FILE *out, const Command *command);
void help_print_version(FILE *out);
