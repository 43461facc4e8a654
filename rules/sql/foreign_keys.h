/* Rewrites the foreign keys in a CREATE TABLE, an ALTER TABLE or a COMMENT, for what the rules do
 * to the tables that they refer to. Pure. */
#pragma once
#include "common/change/lcr.h"

typedef struct {
    const char *name;
    LcrTable table;
    LcrTable new_table; /* NULLs if the target lacks the table, and so the foreign key. */
} ForeignKey;

/* Returns false if nothing is left of the statement. */
bool foreign_keys_rewrite(Lcr *lcr, const ForeignKey *keys, size_t count, Arena *arena);
/* Adds IF EXISTS to each DROP CONSTRAINT, which does not say what the constraint referred to. */
void foreign_keys_tolerate_absence(Lcr *lcr, Arena *arena);
