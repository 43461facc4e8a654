/* What "rules explain" says, as JSON, and the same in words. */
#pragma once

#include "cli/rules/folio.h"

#include <jansson.h>

/* Which rules can decide the table's LCRs, and what each makes of it. Its columns may be unknown.
 */
json_t *account_of_table(Folio *folio, Stage stage, const Outline *table);
/* Adds an account to `list` for each wanted stage from `stage` on that the LCR reaches. */
bool account_of_lcr(Folio *folio, Stage stage, const Lcr *lcr, json_t *list, Arena *arena,
                    Error *err);
void account_print(const json_t *account, Arena *arena);
