/* Finds the values that PostgreSQL would round or cut to fit a column without raising an error.
 * Pure. */
#pragma once
#include "apply/rows/table.h"

/* `text` is not NULL. */
bool fit_check(const Column *column, const char *text, Error *err);
