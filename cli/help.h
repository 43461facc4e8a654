/* The text of --help and --version. */
#pragma once
#include "cli/command.h"

#include <stdio.h>

/* On the command, else the group, else the program as a whole. */
void help_print(FILE *out, const Command *command, const char *group);
void help_print_version(FILE *out);
