/* The parts of format 1's canonical form, of which format 2 is made too. `lead` is the text before
 * a value, such as ,"op": and nothing is written for a value that is absent. Pure. */
#pragma once
#include "common/format/lcr_json/record.h"
#include "common/format/lcr_text.h"

static inline void json_write_text(Buffer *out, const char *lead, const char *text)
{
    if (!text)
        return;
    buffer_add_string(out, lead);
    lcr_write_string(out, text, strlen(text));
}

static inline void json_write_number(Buffer *out, const char *lead, uint64_t number)
{
    buffer_add_string(out, lead);
    buffer_add_decimal(out, number);
}

static inline void json_write_value(Buffer *out, char lead, const LcrValue *value)
{
    buffer_add_char(out, lead);
    if (value->kind == VALUE_NULL)
        buffer_add_string(out, "null");
    else if (value->kind == VALUE_STRING)
        lcr_write_string(out, value->text, value->length);
    else
        buffer_add(out, value->text, value->length);
}

/* `lead` ends with the opening bracket. */
void json_write_names(Buffer *out, const char *lead, const LcrNames *list);

/* Writes the fields from "scn" to "last_commit", with no comma before the first. */
void json_write_position(Buffer *out, const LcrHeader *header);
/* Writes the fields from "xid" to "tag", each after a comma. */
void json_write_origin(Buffer *out, const LcrHeader *header);
/* Opens a record, and writes all of its header but "last". */
void json_write_header(Buffer *out, const LcrHeader *header);
/* Writes a record without its header. */
void json_write_change(Buffer *out, const Lcr *lcr);
/* The same for a row, with only the names of the columns in "old" and "new". */
void json_write_template(Buffer *out, const Lcr *lcr);
