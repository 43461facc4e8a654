#include "common/format/lcr_edit.h"

#include "common/format/codec.h"
#include "common/format/lcr_json/record.h"
#include "common/memory.h"
#include "common/text.h"

#include <stdlib.h>

struct LcrEdit {
    const char *before;
    json_t *json;
};

static const char *const EDITABLE[] = {"op",  "schema", "table",   "tables", "key",      "old",
                                       "new", "prefix", "content", "sql",    "settings", "problem"};

LcrEdit *lcr_edit_new(const char *text)
{
    LcrEdit *edit = memory_new(sizeof *edit);
    *edit = (LcrEdit){.before = text, .json = json_loads(text, 0, NULL)};
    return edit;
}

void lcr_edit_free(LcrEdit *edit)
{
    json_decref(edit->json);
    free(edit);
}

bool lcr_edit_has_column(const LcrEdit *edit, const char *column)
{
    return json_object_get(json_object_get(edit->json, "new"), column) ||
           json_object_get(json_object_get(edit->json, "old"), column);
}

/* A number stays a number, as consumers of an export would expect. */
static json_t *value_like(const json_t *previous, const char *text)
{
    int64_t number;
    if (!text)
        return json_null();
    if (json_is_integer(previous) && *text != '0' && text_to_integer(text, 0, INT32_MAX, &number))
        return json_integer(number);
    return json_string(text);
}

/* An update without `old` has kept its key, so its old row starts with the new key. */
static json_t *add_old_row(json_t *lcr)
{
    const json_t *key = json_object_get(lcr, "key");
    json_t *old = json_object();
    for (size_t i = 0; i < json_array_size(key); i++) {
        const char *name = json_string_value(json_array_get(key, i));
        json_object_set(old, name, json_object_get(json_object_get(lcr, "new"), name));
    }
    json_object_set_new(lcr, "old", old);
    return old;
}

bool lcr_edit_set_column(LcrEdit *edit, LcrEditKind kind, const char *column, const char *value,
                         Error *err)
{
    json_t *new_row = json_object_get(edit->json, "new");
    json_t *old_row = json_object_get(edit->json, "old");
    if (kind == LCR_EDIT_UNSET) {
        json_object_del(new_row, column);
        json_object_del(old_row, column);
        return true;
    }
    if (kind == LCR_EDIT_SET_OLD && !old_row) {
        if (!text_same(json_string_value(json_object_get(edit->json, "op")), "update"))
            return FAIL(err, ERROR_USAGE, "an insert has no old values; use --set");
        old_row = add_old_row(edit->json);
    }
    json_t *row = kind == LCR_EDIT_SET_OLD || !new_row ? old_row : new_row;
    if (json_object_set_new(row, column, value_like(json_object_get(row, column), value)) != 0)
        return FAIL(err, ERROR_USAGE, "the value for column \"%s\" is not UTF-8 text", column);
    return true;
}

bool lcr_edit_set_statement(LcrEdit *edit, const char *sql, Error *err)
{
    json_t *text = json_string(sql);
    if (!text)
        return FAIL(err, ERROR_USAGE, "the statement is not UTF-8 text");
    json_object_set_new(edit->json, "sql", text);
    json_object_del(edit->json, "problem");
    json_object_del(edit->json, "columns");
    json_object_del(json_object_get(edit->json, "settings"), "default_tablespace");
    return true;
}

bool lcr_edit_is_editable(const char *field)
{
    for (size_t i = 0; i < COUNT_OF(EDITABLE); i++)
        if (strcmp(field, EDITABLE[i]) == 0)
            return true;
    return false;
}

static void copy_editable(json_t *to, const json_t *from)
{
    for (size_t i = 0; i < COUNT_OF(EDITABLE); i++) {
        json_t *value = json_object_get(from, EDITABLE[i]);
        if (value)
            json_object_set(to, EDITABLE[i], value);
        else
            json_object_del(to, EDITABLE[i]);
    }
}

void lcr_edit_export(const LcrEdit *edit, json_t *object)
{
    copy_editable(object, edit->json);
}

void lcr_edit_import(LcrEdit *edit, const json_t *object)
{
    copy_editable(edit->json, object);
}

static bool may_become(LcrOp before, LcrOp after)
{
    if (before == LCR_INVALID && json_record_op_is_user_writable(after))
        return true;
    return before == after || (lcr_op_is_dml(before) && lcr_op_is_dml(after));
}

/* Readers rely on never finding a NULL in a column of `not_null`. */
static void admit_nulls(json_t *lcr)
{
    json_t *not_null = json_object_get(lcr, "not_null");
    for (size_t i = json_array_size(not_null); i-- > 0;) {
        const char *name = json_string_value(json_array_get(not_null, i));
        if (json_is_null(json_object_get(json_object_get(lcr, "new"), name)) ||
            json_is_null(json_object_get(json_object_get(lcr, "old"), name)))
            json_array_remove(not_null, i);
    }
}

bool lcr_edit_result(const LcrEdit *edit, Arena *arena, const char **after, Error *err)
{
    admit_nulls(edit->json);
    json_t *untouched = json_loads(edit->before, 0, NULL);
    char *text = json_dumps(edit->json, JSON_COMPACT);
    *after = json_equal(edit->json, untouched) ? edit->before : arena_string(arena, text);
    free(text);
    json_decref(untouched);

    Lcr was;
    Lcr is;
    if (!lcr_ref_decode(lcr_ref_of_text(edit->before, strlen(edit->before)), arena, &was, err))
        return false;
    if (!lcr_ref_decode(lcr_ref_of_text(*after, strlen(*after)), arena, &is, err))
        return false;
    if (!may_become(was.op, is.op))
        return FAIL(err, ERROR_USAGE, "\"op\" cannot change from %s to %s", lcr_name_of_op(&was),
                    lcr_name_of_op(&is));
    return true;
}
