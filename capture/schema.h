/* Capture's part of schema "millrace", on the source. */
#pragma once
#include "common/pg/schema.h"

extern const SchemaPart CAPTURE_SCHEMA;
