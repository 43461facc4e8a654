/* The reference reader, which uses jansson and takes any order of fields and any spacing. */
#include "common/format/lcr_json/record.h"
#include "common/format/lcr_text.h"

#include <jansson.h>

typedef struct {
    const json_t *record;
    Arena *arena;
    Error *err;
} Parser;

static bool wrong(const Parser *p, const char *field, const char *expected)
{
    return FAIL(p->err, ERROR_SETUP, "field \"%s\" must be %s", field, expected);
}

/* An optional field that is null counts as absent. */
static json_t *get(const Parser *p, const char *field)
{
    json_t *value = json_object_get(p->record, field);
    return json_is_null(value) ? NULL : value;
}

static bool to_number(const json_t *value, uint64_t *number)
{
    *number = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool to_text(const Parser *p, const json_t *value, const char **text)
{
    if (!json_is_string(value))
        return false;
    *text = arena_text(p->arena, json_string_value(value), json_string_length(value));
    return true;
}

static bool parse_number(const Parser *p, const char *field, uint64_t *number)
{
    return !get(p, field) || to_number(get(p, field), number) || wrong(p, field, "a whole number");
}

static bool parse_text(const Parser *p, const char *field, const char **text)
{
    return !get(p, field) || to_text(p, get(p, field), text) || wrong(p, field, "a string");
}

static bool parse_pair(const Parser *p, const char *field, uint64_t *first, uint64_t *second)
{
    const json_t *pair = get(p, field);
    return !pair ||
           (json_array_size(pair) == 2 && to_number(json_array_get(pair, 0), first) &&
            to_number(json_array_get(pair, 1), second)) ||
           wrong(p, field, "a pair of whole numbers");
}

static bool parse_names(const Parser *p, const char *field, LcrNames *list)
{
    const json_t *array = get(p, field);
    if (!array)
        return true;
    list->count = json_array_size(array);
    list->names = ARENA_NEW(p->arena, const char *, list->count);
    bool ok = json_is_array(array);
    for (size_t i = 0; ok && i < list->count; i++)
        ok = to_text(p, json_array_get(array, i), &list->names[i]);
    return ok || wrong(p, field, "an array of names");
}

static bool to_value(const Parser *p, const json_t *json, LcrValue *value)
{
    if (json_is_null(json))
        return true;
    if (json_is_boolean(json)) {
        value->kind = VALUE_BOOLEAN;
        value->text = json_is_true(json) ? "true" : "false";
    } else if (json_is_integer(json)) {
        value->kind = VALUE_NUMBER;
        value->text = arena_format(p->arena, "%" JSON_INTEGER_FORMAT, json_integer_value(json));
    } else if (to_text(p, json, &value->text)) {
        value->kind = VALUE_STRING;
    } else {
        /* jansson has already rounded a fraction, or dropped the spacing of an object. */
        return FAIL(p->err, ERROR_SETUP,
                    "column \"%s\" must be a string, a whole number, a boolean or null",
                    value->name);
    }
    value->length = strlen(value->text);
    return true;
}

static bool parse_row(const Parser *p, const char *field, LcrRow *row)
{
    json_t *object = get(p, field);
    if (!object)
        return true;
    if (!json_is_object(object))
        return wrong(p, field, "an object");
    row->values = ARENA_NEW(p->arena, LcrValue, json_object_size(object));
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        LcrValue *value = &row->values[row->count++];
        value->name = arena_string(p->arena, json_object_iter_key(at));
        if (!to_value(p, json_object_iter_value(at), value))
            return false;
    }
    return true;
}

static bool parse_flag(const Parser *p, const char *field, bool *flag)
{
    *flag = json_is_true(get(p, field));
    return !get(p, field) || json_is_boolean(get(p, field)) || wrong(p, field, "a boolean");
}

static bool to_table(const Parser *p, const json_t *object, LcrTable *name)
{
    return to_text(p, json_object_get(object, "schema"), &name->schema) &&
           to_text(p, json_object_get(object, "table"), &name->table);
}

static bool parse_root(const Parser *p, const json_t *owner, LcrTable *root)
{
    const json_t *object = json_object_get(owner, "root");
    return !object || json_is_null(object) || to_table(p, object, root) ||
           wrong(p, "root", "an object with \"schema\" and \"table\"");
}

static bool parse_renamed(const Parser *p, const json_t *owner, LcrTable *was)
{
    const json_t *object = json_object_get(owner, "renamed_from");
    const json_t *table = json_object_get(object, "table");
    return !object || json_is_null(object) ||
           (to_text(p, json_object_get(object, "schema"), &was->schema) &&
            (!table || to_text(p, table, &was->table))) ||
           wrong(p, "renamed_from", "an object with \"schema\" and perhaps \"table\"");
}

static bool parse_tables(const Parser *p, const char *field, bool has_renamed, LcrTableList *list)
{
    const json_t *array = get(p, field);
    if (!array)
        return true;
    list->count = json_array_size(array);
    list->entries = ARENA_NEW(p->arena, LcrTableEntry, list->count);
    bool ok = json_is_array(array);
    for (size_t i = 0; ok && i < list->count; i++) {
        const json_t *item = json_array_get(array, i);
        LcrTableEntry *entry = &list->entries[i];
        ok = to_table(p, item, &entry->name) && parse_root(p, item, &entry->root) &&
             (!has_renamed || parse_renamed(p, item, &entry->renamed_from));
    }
    return ok || wrong(p, field, "an array of objects with \"schema\" and \"table\"");
}

static bool parse_types(const Parser *p, LcrAsRead *fields)
{
    return parse_tables(p, "used_by", false, &fields->used_by) &&
           parse_names(p, "types", &fields->types) &&
           parse_names(p, "definitions", &fields->definitions) &&
           (fields->types.count == fields->definitions.count ||
            wrong(p, "definitions", "as long as \"types\""));
}

static bool parse_references(const Parser *p, LcrAsRead *fields)
{
    return parse_tables(p, "references", false, &fields->references) &&
           parse_names(p, "foreign_keys", &fields->foreign_keys) &&
           parse_tables(p, "requires", false, &fields->required) &&
           parse_text(p, "inner_sql", &fields->inner_sql) &&
           (!fields->foreign_keys.count || fields->foreign_keys.count == fields->references.count ||
            wrong(p, "foreign_keys", "as long as \"references\""));
}

static bool parse_version(const Parser *p)
{
    uint64_t version = 0;
    if (!parse_number(p, "v", &version))
        return false;
    if (get(p, "v") && version != LCR_VERSION) {
        error_set(p->err, ERROR_SETUP,
                  "it has format version %llu, and this program knows only 1 and 2",
                  (unsigned long long)version);
        return FAIL_HINT(p->err, "Upgrade Millrace here to the version that capture runs.");
    }
    return get(p, "v") || FAIL(p->err, ERROR_SETUP, "field \"v\" is missing");
}

static bool parse_position(const Parser *p, LcrHeader *header)
{
    static const char *const required[] = {"stream", "epoch", "scn", "seq", NULL};
    for (const char *const *field = required; *field; field++)
        if (!get(p, *field))
            return FAIL(p->err, ERROR_SETUP, "field \"%s\" is missing", *field);

    header->has_prev = get(p, "prev") != NULL;

    return parse_text(p, "stream", &header->stream) && parse_number(p, "epoch", &header->epoch) &&
           parse_number(p, "scn", &header->position.scn) &&
           parse_number(p, "sub", &header->position.sub) && parse_number(p, "seq", &header->seq) &&
           parse_pair(p, "prev", &header->prev.scn, &header->prev.sub) &&
           parse_pair(p, "last_commit", &header->last_commit.scn, &header->last_commit.time_us) &&
           parse_flag(p, "last", &header->last) && parse_number(p, "step", &header->step);
}

static bool parse_piece(const Parser *p, Piece *piece)
{
    return parse_text(p, "data", &piece->data) &&
           parse_pair(p, "piece", &piece->index, &piece->count) &&
           (!get(p, "piece") || piece->index < piece->count ||
            wrong(p, "piece", "[i, n] with i below n"));
}

static bool parse_money(const Parser *p, LcrRowChange *row)
{
    uint64_t places = LCR_MONEY_PLACES;
    LcrRow layouts = {0};
    if (!parse_row(p, "money", &layouts))
        return false;
    json_record_set_money_layouts(row, &layouts);
    return parse_number(p, "money_places", &places) &&
           (json_record_set_money_places(row, places) || wrong(p, "money_places", "at most 10"));
}

static bool parse_origin(const Parser *p, LcrHeader *header)
{
    return parse_text(p, "source", &header->source) && parse_number(p, "xid", &header->xid) &&
           parse_text(p, "time", &header->time) && parse_text(p, "origin", &header->origin) &&
           parse_names(p, "via", &header->via) && parse_text(p, "tag", &header->tag);
}

static bool parse_column_types(const Parser *p, const LcrColumns **out)
{
    json_t *types = get(p, "column_types");
    LcrNames not_null = {0};
    if (!parse_names(p, "not_null", &not_null))
        return false;
    if (!types)
        return true;
    LcrColumn *items = ARENA_NEW(p->arena, LcrColumn, json_object_size(types));
    LcrColumns columns = {.items = items};
    bool ok = json_is_object(types);
    for (void *at = json_object_iter(types); ok && at; at = json_object_iter_next(types, at)) {
        LcrColumn *column = &items[columns.count++];
        column->name = arena_string(p->arena, json_object_iter_key(at));
        column->not_null = lcr_names_include(not_null, column->name);
        ok = to_text(p, json_object_iter_value(at), &column->type);
    }
    *out = arena_copy(p->arena, &columns, sizeof columns);
    return ok || wrong(p, "column_types", "an object whose values are strings");
}

static bool parse_subject(const Parser *p, Lcr *lcr)
{
    return parse_text(p, "schema", &lcr->schema) && parse_text(p, "table", &lcr->table) &&
           parse_root(p, p->record, &lcr->root) &&
           parse_renamed(p, p->record, &lcr->renamed_from) &&
           parse_names(p, "former", &lcr->former) && parse_column_types(p, &lcr->column_types);
}

static bool parse_row_change(const Parser *p, LcrRowChange *row)
{
    return parse_names(p, "key", &row->key) && parse_row(p, "old", &row->old) &&
           parse_row(p, "new", &row->new) && parse_names(p, "unchanged", &row->unchanged) &&
           parse_money(p, row);
}

static bool parse_table_fields(const Parser *p, LcrAsRead *fields)
{
    return parse_names(p, "columns", &fields->columns) &&
           parse_tables(p, "tables", true, &fields->tables) &&
           parse_number(p, "rows", &fields->rows) && parse_flag(p, "again", &fields->again) &&
           parse_names(p, "omits", &fields->omissions.omits) &&
           parse_names(p, "omits_some", &fields->omissions.omits_some) &&
           parse_text(p, "kept_when", &fields->omissions.kept_when) &&
           parse_names(p, "missed", &fields->missed);
}

static bool parse_tableless_fields(const Parser *p, LcrAsRead *fields)
{
    return parse_names(p, "upstream", &fields->upstream) &&
           parse_text(p, "prefix", &fields->prefix) &&
           parse_text(p, "content", &fields->content.text) &&
           parse_flag(p, "binary", &fields->content.is_binary);
}

static bool parse_definition(const Parser *p, LcrAsRead *fields)
{
    return parse_text(p, "problem", &fields->problem) && parse_text(p, "value", &fields->value) &&
           parse_text(p, "command", &fields->command) && parse_text(p, "sql", &fields->sql) &&
           parse_text(p, "current_schema", &fields->current_schema) &&
           parse_text(p, "user", &fields->user) && parse_row(p, "settings", &fields->settings) &&
           parse_flag(p, "skipped", &fields->skipped) &&
           parse_flag(p, "concurrently", &fields->concurrently) && parse_types(p, fields) &&
           parse_references(p, fields);
}

/* Every known field must have its type, even one that does not belong to the op. */
static bool parse_change(const Parser *p, Lcr *lcr)
{
    const char *op_name = NULL;
    LcrAsRead *fields = ARENA_NEW(p->arena, LcrAsRead, 1);
    if (!parse_origin(p, &lcr->header) || !parse_text(p, "op", &op_name) || !parse_subject(p, lcr))
        return false;
    if (!parse_row_change(p, &fields->row) || !parse_table_fields(p, fields))
        return false;
    if (!parse_tableless_fields(p, fields) || !parse_definition(p, fields))
        return false;
    if (!op_name)
        return FAIL(p->err, ERROR_SETUP, "field \"op\" is missing");
    lcr->op = lcr_op_named(op_name);
    json_record_take_fields(lcr, op_name, fields);
    return true;
}

bool lcr_from_json(const json_t *record, Arena *arena, Lcr *lcr, Error *err)
{
    *lcr = (Lcr){0};
    return parse_change(&(Parser){.record = record, .arena = arena, .err = err}, lcr);
}

bool json_record_parse_header(const json_t *record, Arena *arena, LcrHeader *header, Error *err)
{
    Parser parser = {.record = record, .arena = arena, .err = err};
    *header = (LcrHeader){0};
    return parse_position(&parser, header) && parse_origin(&parser, header);
}

bool json_record_parse_value(const json_t *json, Arena *arena, LcrValue *value, Error *err)
{
    return to_value(&(Parser){.arena = arena, .err = err}, json, value);
}

json_t *json_record_load(const char *json, size_t length, Error *err)
{
    json_error_t problem;
    /* jansson takes a NUL byte after a number for the end of that number, and skips it. */
    if (memchr(json, '\0', length)) {
        error_set(err, ERROR_SETUP, "it is not JSON: it holds a NUL byte");
        return NULL;
    }
    json_t *record = json_loadb(json, length, JSON_REJECT_DUPLICATES, &problem);
    if (!record)
        error_set(err, ERROR_SETUP, "it is not JSON: %s", problem.text);
    return record;
}

bool json_record_parse(const char *json, size_t length, Arena *arena, Lcr *lcr, Piece *piece,
                       Error *err)
{
    *lcr = (Lcr){0};
    *piece = (Piece){0};
    json_t *record = json_record_load(json, length, err);
    if (!record)
        return false;
    Parser parser = {.record = record, .arena = arena, .err = err};
    bool ok = parse_version(&parser) && parse_position(&parser, &lcr->header) &&
              parse_piece(&parser, piece) && parse_change(&parser, lcr);
    json_decref(record);
    return ok;
}

bool json_record_check_stream(const LcrHeader *header, Error *err)
{
    if (!*header->stream || strlen(header->stream) > LCR_LONGEST_STREAM)
        return FAIL(err, ERROR_SETUP, "field \"stream\" must have 1 to %d bytes",
                    LCR_LONGEST_STREAM);
    return true;
}

bool json_record_read(const char *json, size_t length, ColumnTypeCache *cache, Arena *arena,
                      Lcr *lcr, Piece *piece, Error *err)
{
    if (!json_record_scan(json, length, cache, arena, lcr, piece) &&
        !json_record_parse(json, length, arena, lcr, piece, err))
        return false;
    if (!json_record_check_stream(&lcr->header, err))
        return false;
    if (!piece->count)
        return lcr_check(lcr, err);
    if (!piece->data)
        return FAIL(err, ERROR_SETUP, "field \"data\" is missing");
    return true;
}
