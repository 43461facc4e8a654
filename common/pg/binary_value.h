/* Converts the text of common built-in types to the form that binary COPY takes, which saves the
 * server its general parsers. It takes only text as PostgreSQL itself writes it under Millrace's
 * settings, and declines anything else, so that the server decides what that means. Pure. */
#pragma once
#include "common/buffer.h"

#include <stdbool.h>

/* Appends the value, without its length. If it declines, `out` may have a part of the value. */
typedef bool BinaryWriter(Buffer *out, const char *text);

/* Returns NULL for a type that has none. A domain takes that of its base type. */
BinaryWriter *binary_writer_for(uint32_t type);
