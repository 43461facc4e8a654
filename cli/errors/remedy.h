/* The likely way out for a failed entry. Pure. */
#pragma once
#include "common/arena.h"

typedef struct {
    const char *advice;
    const char *commands[4]; /* Ends with NULL. */
} Remedy;

/* The fields of the entry, each empty if it has none. */
typedef struct {
    const char *id, *held_by, *sqlstate, *conflict, *hint, *seq;
} Symptoms;

Remedy remedy_for(const Symptoms *symptoms, Arena *arena);
