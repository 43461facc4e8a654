/* The failing row of an entry: what the LCR expects and brings, beside what the target has now. */
#pragma once
#include "apply/target/probe.h"

typedef struct {
    const Lcr *lcr;
    Sighting seen;
    const char *unknown; /* Why the target's row could not be looked up, or NULL. */
} Sides;

/* Fails only if the target cannot be reached. */
bool sides_look(Pg *pg, const Table *table, const Lcr *lcr, Arena *arena, Sides *sides, Error *err);
void sides_print(const Sides *sides, Arena *arena);
void sides_add_json(Buffer *out, const Sides *sides);
