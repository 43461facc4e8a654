/* Confirms that the target's sequences are past the source's. Capture and apply only warn of a
 * sequence that they cannot advance, so cutover has to check. It sets those that the stream does
 * not keep up: unlogged and cycling ones, and those of extensions. Thread: the session's. */
#pragma once

#include "admin/cutover/cutover.h"

typedef struct SourceSequence SourceSequence;

/* Reads the source's sequences that the target must have. Call it before the last drain, so that
 * the stream has brought those values. The list is in the session's arena, and borrows from `diff`.
 */
bool sequences_read(AdminSession *session, const SchemaDiff *diff, SourceSequence **list,
                    Error *err);
/* Sets the verdict of `result` for the first one that is not safe. */
bool sequences_confirm(AdminSession *session, const SourceSequence *list, CutoverResult *result,
                       Error *err);
