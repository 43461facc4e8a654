#include "capture/publish/lcr_validate.h"

#include "common/pg/quote.h"
#include "common/text.h"

#include <string.h>

/* Counts through the new values and then the old ones. Returns NULL past their end. */
static const LcrValue *value_at(const Lcr *lcr, size_t index)
{
    const LcrRowChange *row = lcr_row_or_empty(lcr);
    const LcrRow *new_values = lcr->op == LCR_DDL ? &lcr_ddl(lcr)->fill_values : &row->new;
    if (index < new_values->count)
        return &new_values->values[index];
    index -= new_values->count;
    return index < row->old.count ? &row->old.values[index] : NULL;
}

/* The change stays in the WAL even after the row is corrected. Only a resync skips it. */
static bool add_location_and_hint(const Lcr *lcr, const LcrValue *value, Error *err)
{
    if (lcr->op == LCR_MESSAGE)
        return FAIL_HINT(err, "Take its prefix out of capture.messages.");
    Arena arena = {0};
    if (lcr->table)
        error_context(err, "%stable %s",
                      value ? arena_format(&arena, "column \"%s\" of ", value->name) : "",
                      quote_table_label(&arena, lcr->schema, lcr->table));
    arena_free(&arena);
    return FAIL_HINT(err, "Correct the row, run \"millrace resync TABLE\", and start capture "
                          "again. Or leave the column out with a capture rule.");
}

bool lcr_validate_size(const Lcr *lcr, size_t text_bytes, Error *err)
{
    const LcrValue *largest = NULL;
    const LcrValue *value;
    size_t bytes = lcr->op == LCR_MESSAGE ? strlen(lcr_message(lcr)->content.text) : 0;
    for (size_t i = 0; (value = value_at(lcr, i)); i++) {
        bytes += value->length;
        largest = !largest || value->length > largest->length ? value : largest;
    }
    bytes = text_bytes > bytes ? text_bytes : bytes;
    if (bytes <= LCR_LARGEST_BYTES)
        return true;
    error_set(err, ERROR_SETUP, "a %s of %zu MB is past the limit of %d MB",
              largest ? "change" : "message", (bytes >> 20) + 1, LCR_LARGEST_MB);
    return add_location_and_hint(lcr, largest, err);
}

static bool is_text(const char *text)
{
    return !text || text_is_valid(text, strlen(text));
}

static bool are_text(LcrNames list)
{
    for (size_t i = 0; i < list.count; i++)
        if (!is_text(list.names[i]))
            return false;
    return true;
}

static bool tables_are_text(LcrTableList list)
{
    for (size_t i = 0; i < list.count; i++)
        if (!is_text(list.entries[i].name.schema) || !is_text(list.entries[i].name.table))
            return false;
    return true;
}

static bool names_are_text(const Lcr *lcr)
{
    if (!is_text(lcr->schema) || !is_text(lcr->table))
        return false;
    for (size_t i = 0; lcr->column_types && i < lcr->column_types->count; i++)
        if (!is_text(lcr->column_types->items[i].name))
            return false;
    switch (lcr->op) {
    case LCR_INSERT:
    case LCR_UPDATE:
    case LCR_DELETE:
    case LCR_COPY:
        return are_text(lcr_row(lcr)->unchanged);
    case LCR_TRUNCATE:
        return tables_are_text(lcr_truncate(lcr)->tables);
    case LCR_COPY_BEGIN:
        return are_text(lcr_copy_begin(lcr)->columns);
    case LCR_HEARTBEAT:
        return tables_are_text(lcr_heartbeat(lcr)->truncated);
    case LCR_MESSAGE:
        return is_text(lcr_message(lcr)->prefix);
    case LCR_DDL:
        return are_text(lcr_ddl(lcr)->columns) && tables_are_text(lcr_ddl(lcr)->awaiting_copy);
    case LCR_SEQUENCE:
        return are_text(lcr_sequence(lcr)->owner);
    case LCR_COPY_END:
    case LCR_INVALID:
    case LCR_OTHER:
        break;
    }
    return true;
}

bool lcr_validate_text(const Lcr *lcr, Error *err)
{
    const LcrValue *value = value_at(lcr, 0);
    for (size_t i = 1; value && is_text(value->name) &&
                       (!value->text || text_is_valid(value->text, value->length));
         i++)
        value = value_at(lcr, i);
    if (!value && names_are_text(lcr))
        return true;
    error_set(err, ERROR_SETUP, "a %s is not UTF-8, and the source does not say what it is",
              value && is_text(value->name) ? "value" : "name");
    return add_location_and_hint(lcr, value, err);
}
