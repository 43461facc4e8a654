/* Applies a mask, which replaces a column's values with a constant, with NULL, or with their
 * HMAC-SHA-256. transform_step() calls mask_value() for the old and the new values of each row, in
 * capture before the LCR is published and in apply before it is bound. Literals in DDL that names a
 * masked column are redacted by sql/ddl_rewrite.c. Pure. */
#pragma once
#include "rules/rule.h"

/* Whether the step is a mask of that column. */
bool mask_covers(const TransformStep *step, const char *column);
/* Whether the mask is an HMAC. Only that keeps distinct values distinct, so that a key stays one.
 */
bool mask_is_hmac(const TransformStep *mask);
/* Returns the masked value, which borrows from the step or is in `arena`. An HMAC is in hex, and
 * the HMAC of NULL is NULL. `type` is the column's, or NULL if that is not known. */
LcrValue mask_value(const TransformStep *mask, const LcrValue *value, const char *type,
                    Arena *arena);
