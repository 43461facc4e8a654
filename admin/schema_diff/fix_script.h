/* Writes the SQL that fixes the differences, in an order in which it can run. Pure.
 *
 * First goes what the target must not have. Then each missing or different entry is dealt with
 * after all that it needs. An entry that cannot be altered is dropped and created again, together
 * with what depends on it, such as the views on a column whose type changes.
 *
 * No statement drops a table, a column with values of its own or anything that only the target has,
 * except for what copy-schema created and the source has dropped since. */
#pragma once

#include "admin/schema_diff/difference.h"
#include "admin/schema_diff/renaming.h"

/* Sets the findings' `script`, and the `sql` or else the `hint` of each difference.
 * matching_compare() must have run on `source`. */
void fix_script_write(const Renaming *renaming, const Catalog *source, const Catalog *target,
                      SchemaFindings *findings);
