/* Sets the source up for a target that is filled by other means, from a snapshot that is exactly
 * where the stream will begin. */
#pragma once

#include "common/halt.h"
#include "rules/reload.h"

/* The snapshot can be imported until this returns. */
typedef bool ExportUser(void *context, const char *snapshot, Error *err);

/* It may be done again, until capture has published something. */
bool export_snapshot(Rulebook *book, const Halt *stop, ExportUser *use, void *context, Error *err);
