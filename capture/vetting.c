#include "capture/vetting.h"

#include "common/pg/quote.h"
#include "common/text.h"

#include <string.h>

static const LcrValue *value_at(const Lcr *lcr, size_t index)
{
    if (index < lcr->new.count)
        return &lcr->new.values[index];
    return index - lcr->new.count < lcr->old.count ? &lcr->old.values[index - lcr->new.count]
                                                   : NULL;
}

/* The change stays in the WAL whatever becomes of the row, and only a copy passes over it. */
static bool blame(const Lcr *lcr, const LcrValue *value, Error *err)
{
    if (!value)
        return FAIL_HINT(err, "Take its prefix out of capture.messages.");
    Arena arena = {0};
    error_context(err, "column \"%s\" of table %s", value->name,
                  quote_table_label(&arena, lcr->schema, lcr->table));
    arena_free(&arena);
    return FAIL_HINT(
        err, "Correct the row, run SELECT millrace.copy_again(CAPTURE, TABLE) on the source, and "
             "start capture again. Or leave the column out with a capture rule.");
}

bool vetting_check_size(const Lcr *lcr, size_t text_bytes, Error *err)
{
    const LcrValue *largest = value_at(lcr, 0);
    size_t bytes = lcr->content ? strlen(lcr->content) : 0;
    for (size_t i = 0; i < lcr->new.count + lcr->old.count; i++) {
        const LcrValue *value = value_at(lcr, i);
        bytes += value->length;
        largest = value->length > largest->length ? value : largest;
    }
    bytes = text_bytes > bytes ? text_bytes : bytes;
    if (bytes <= LCR_LARGEST_BYTES)
        return true;
    error_set(err, ERROR_SETUP, "a %s of %zu MB is past the limit of %d MB",
              largest ? "change" : "message", (bytes >> 20) + 1, LCR_LARGEST_MB);
    return blame(lcr, largest, err);
}

bool vetting_check_text(const Lcr *lcr, Error *err)
{
    const LcrValue *value = value_at(lcr, 0);
    for (size_t i = 1; value && (!value->text || text_is_valid(value->text, value->length)); i++)
        value = value_at(lcr, i);
    if (!value && (!lcr->prefix || text_is_valid(lcr->prefix, strlen(lcr->prefix))))
        return true;
    error_set(err, ERROR_SETUP,
              "a %s is not UTF-8, and the source's encoding, SQL_ASCII, does not say what it is",
              value ? "value" : "message's prefix");
    return blame(lcr, value, err);
}
