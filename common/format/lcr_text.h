/* A change as JSON, as docs/lcr.md defines it. Handlers, the target's routines and the commands get
 * this text whatever format the stream has. To read such text, see lcr_ref_of_text(). Pure. */
#pragma once
#include "common/buffer.h"
#include "common/change/lcr.h"

const char *lcr_text(const Lcr *lcr, Arena *arena);
/* Returns a row as a JSON object. */
const char *lcr_row_text(const LcrRow *row, Arena *arena);
/* Appends a row as a JSON object. */
void lcr_write_row(Buffer *out, const LcrRow *row);
/* Sets `json` in columns that many changes will have, so that they are encoded only once. */
void lcr_columns_prepare(LcrColumns *columns, Arena *arena);
/* Appends a JSON string. */
void lcr_write_string(Buffer *out, const char *text, size_t length);

/* Reads a change that has no place in a stream yet from a jansson object: all but the stream,
 * epoch, position and numbering. Does not check that it has all that its op requires. */
struct json_t;
bool lcr_from_json(const struct json_t *record, Arena *arena, Lcr *lcr, Error *err);
/* The reverse: returns a new jansson object without those fields. `arena` is for scratch. */
struct json_t *lcr_to_json(const Lcr *lcr, Arena *arena);
