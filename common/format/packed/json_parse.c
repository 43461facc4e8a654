/* The reference reader of format 2. It uses jansson, takes any order of fields and any spacing, and
 * leaves the fields themselves to format 1's reference reader. */
#include "common/format/lcr_json/record.h"
#include "common/format/lcr_text.h"
#include "common/format/packed/message.h"
#include "common/memory.h"

#include <jansson.h>
#include <stdlib.h>

typedef struct {
    const json_t *message;
    Lcr *templates;
    size_t template_count;
    Arena *arena;
    Error *err;
} MessageParser;

/* Replaces a list of names in `object` with the row that has NULL for each of them. */
static bool names_to_row(json_t *object, const char *field, Error *err)
{
    const json_t *names = json_object_get(object, field);
    if (!names || json_is_null(names))
        return true;
    json_t *row = json_object();
    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_set_new(row, json_string_value(json_array_get(names, i)), json_null());
    bool ok = json_is_array(names) && json_object_size(row) == json_array_size(names);
    json_object_set_new(object, field, row);
    return ok || FAIL(err, ERROR_SETUP, "field \"%s\" must be an array of different names", field);
}

static bool parse_template(const MessageParser *p, json_t *object, Lcr *template)
{
    if (!json_is_object(object))
        return FAIL(p->err, ERROR_SETUP, "it must be an object");
    json_t *record = json_copy(object);
    bool ok = names_to_row(record, "old", p->err) && names_to_row(record, "new", p->err) &&
              lcr_from_json(record, p->arena, template, p->err);
    json_decref(record);
    if (!ok)
        return false;
    if (!lcr_op_is_row(template->op))
        return FAIL(p->err, ERROR_SETUP, "field \"op\" must be insert, update, delete or copy");
    template->as_read = NULL;
    return lcr_check(template, p->err);
}

static bool parse_templates(MessageParser *p)
{
    const json_t *list = json_object_get(p->message, "templates");
    if (!json_is_array(list))
        return FAIL(p->err, ERROR_SETUP, "field \"templates\" must be an array");
    p->template_count = json_array_size(list);
    p->templates = ARENA_NEW(p->arena, Lcr, p->template_count);
    for (size_t i = 0; i < p->template_count; i++)
        if (!parse_template(p, json_array_get(list, i), &p->templates[i]))
            return FAIL_CONTEXT(p->err, "template %zu", i);
    return true;
}

static bool parse_row(const MessageParser *p, const json_t *row, PackedChange *change)
{
    const json_t *first = json_array_get(row, 0);
    json_int_t number = json_integer_value(first);
    if (!json_is_integer(first) || number < 0 || (size_t)number >= p->template_count)
        return FAIL(p->err, ERROR_SETUP, "a row must begin with the number of a template");
    change->template = &p->templates[number];
    size_t count = packed_value_count(change->template);
    if (json_array_size(row) != 1 + count)
        return FAIL(p->err, ERROR_SETUP, "its template has %zu columns, and it has %zu values",
                    count, json_array_size(row) - 1);
    change->values = packed_values_new(change->template, p->arena);
    for (size_t i = 0; i < count; i++)
        if (!json_record_parse_value(json_array_get(row, 1 + i), p->arena, &change->values[i],
                                     p->err))
            return false;
    return true;
}

static bool parse_change(const MessageParser *p, const json_t *json, PackedChange *change)
{
    if (json_is_array(json))
        return parse_row(p, json, change);
    if (!json_object_get(json, "op"))
        return FAIL(p->err, ERROR_SETUP, "it must be a row, or an object with \"op\"");
    char *text = json_dumps(json, JSON_COMPACT);
    change->text = arena_string(p->arena, text);
    free(text);
    return true;
}

static bool parse_header(const MessageParser *p, json_t *object, LcrHeader *header)
{
    static const char *const shared[] = {"stream", "epoch", "source"};
    json_t *record = json_copy(object);
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        json_t *value = json_object_get(p->message, shared[i]);
        json_object_set(record, shared[i], value ? value : json_null());
    }
    bool ok = json_record_parse_header(record, p->arena, header, p->err);
    json_decref(record);
    return ok;
}

static bool parse_transaction(const MessageParser *p, json_t *object,
                              PackedTransaction *transaction)
{
    const json_t *changes = json_object_get(object, "changes");
    transaction->change_count = json_array_size(changes);
    if (!transaction->change_count)
        return FAIL(p->err, ERROR_SETUP, "field \"changes\" must be an array that is not empty");
    if (!parse_header(p, object, &transaction->header))
        return false;
    transaction->changes = ARENA_NEW(p->arena, PackedChange, transaction->change_count);
    for (size_t i = 0; i < transaction->change_count; i++)
        if (!parse_change(p, json_array_get(changes, i), &transaction->changes[i]))
            return FAIL_CONTEXT(p->err, "change %zu", i);
    return true;
}

bool packed_json_parse(const json_t *object, PackedMessage *message, Error *err)
{
    MessageParser p = {.message = object, .arena = packed_message_arena(message), .err = err};
    const json_t *list = json_object_get(object, "transactions");
    if (!parse_templates(&p))
        return false;
    message->transaction_count = json_array_size(list);
    if (!message->transaction_count)
        return FAIL(err, ERROR_SETUP, "field \"transactions\" must be an array that is not empty");
    message->transactions = ARENA_NEW(p.arena, PackedTransaction, message->transaction_count);
    for (size_t i = 0; i < message->transaction_count; i++)
        if (!parse_transaction(&p, json_array_get(list, i), &message->transactions[i]))
            return FAIL_CONTEXT(err, "transaction %zu", i);
    return packed_message_finish(message, err);
}
