/* The statements that turn a table, as the source defines it, into what the rules fill. Pure. */
#pragma once

#include "cli/migration/journey.h"

/* Adds them to `statements`. */
void reshape_table(const Journey *journey, LcrNames *statements, Arena *arena);
