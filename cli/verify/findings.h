/* What `verify` says of one table, as JSON and for people. Thread: the main one. */
#pragma once

#include "cli/verify/comparison.h"

#include <jansson.h>

/* `state` is equal, different, skipped or failed. */
json_t *findings_without_rows(const Pairing *pairing, const char *state, const char *reason);
/* Names at most `limit` keys. */
json_t *findings_of(const Comparison *comparison, size_t limit);
void findings_print(const json_t *findings);
