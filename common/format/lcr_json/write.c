/* Writes the canonical form: no spaces, and the fields in the order that scan.c expects. */
#include "common/format/lcr_json/write.h"

#include "common/memory.h"
#include "common/text.h"

#include <jansson.h>

static void write_escape(Buffer *out, unsigned char c)
{
    static const char special[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    static const char hex[] = "0123456789ABCDEF";
    const char *found = c ? strchr(special, c) : NULL;
    if (found)
        buffer_add(out, (char[]){'\\', letters[found - special]}, 2);
    else
        buffer_add(out, (char[]){'\\', 'u', '0', '0', hex[c >> 4], hex[c & 15]}, 6);
}

void lcr_write_string(Buffer *out, const char *text, size_t length)
{
    size_t start = 0;
    buffer_add_char(out, '"');
    for (size_t i = 0; (i += text_plain_span(text + i, length - i)) < length; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c >= 0x20 && c != '"' && c != '\\')
            continue;
        buffer_add(out, text + start, i - start);
        write_escape(out, c);
        start = i + 1;
    }
    buffer_add(out, text + start, length - start);
    buffer_add_char(out, '"');
}

void json_write_names(Buffer *out, const char *lead, const LcrNames *list)
{
    if (!list->names)
        return;
    buffer_add_string(out, lead);
    for (size_t i = 0; i < list->count; i++)
        json_write_text(out, i ? "," : "", list->names[i]);
    buffer_add_char(out, ']');
}

void lcr_write_row(Buffer *out, const LcrRow *row)
{
    buffer_add_char(out, '{');
    for (size_t i = 0; i < row->count; i++) {
        json_write_text(out, i ? "," : "", row->values[i].name);
        json_write_value(out, ':', &row->values[i]);
    }
    buffer_add_char(out, '}');
}

static void write_root(Buffer *out, LcrTable root)
{
    if (!root.table)
        return;
    json_write_text(out, ",\"root\":{\"schema\":", root.schema);
    json_write_text(out, ",\"table\":", root.table);
    buffer_add_char(out, '}');
}

static void write_renamed(Buffer *out, LcrTable was)
{
    if (!was.schema)
        return;
    json_write_text(out, ",\"renamed_from\":{\"schema\":", was.schema);
    json_write_text(out, ",\"table\":", was.table);
    buffer_add_char(out, '}');
}

static void write_tables(Buffer *out, const char *lead, const LcrTableList *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const LcrTableEntry *entry = &list->entries[i];
        buffer_add_string(out, i ? "," : lead);
        json_write_text(out, "{\"schema\":", entry->name.schema);
        json_write_text(out, ",\"table\":", entry->name.table);
        write_root(out, entry->root);
        write_renamed(out, entry->renamed_from);
        buffer_add_string(out, i + 1 < list->count ? "}" : "}]");
    }
}

static void write_row(Buffer *out, const char *lead, const LcrRow *row)
{
    if (!row->values)
        return;
    buffer_add_string(out, lead);
    lcr_write_row(out, row);
}

void json_write_position(Buffer *out, const LcrHeader *header)
{
    json_write_number(out, "\"scn\":", header->position.scn);
    if (header->position.sub)
        json_write_number(out, ",\"sub\":", header->position.sub);
    json_write_number(out, ",\"seq\":", header->seq);
    if (header->step)
        json_write_number(out, ",\"step\":", header->step);
    if (header->has_prev) {
        json_write_number(out, ",\"prev\":[", header->prev.scn);
        json_write_number(out, ",", header->prev.sub);
        buffer_add_char(out, ']');
    }
    if (header->last_commit.scn) {
        json_write_number(out, ",\"last_commit\":[", header->last_commit.scn);
        json_write_number(out, ",", header->last_commit.time_us);
        buffer_add_char(out, ']');
    }
}

void json_write_origin(Buffer *out, const LcrHeader *header)
{
    if (header->xid)
        json_write_number(out, ",\"xid\":", header->xid);
    json_write_text(out, ",\"time\":", header->time);
    json_write_text(out, ",\"origin\":", header->origin);
    json_write_names(out, ",\"via\":[", &header->via);
    json_write_text(out, ",\"tag\":", header->tag);
}

void json_write_header(Buffer *out, const LcrHeader *header)
{
    json_write_number(out, "{\"v\":", LCR_VERSION);
    json_write_text(out, ",\"stream\":", header->stream);
    json_write_number(out, ",\"epoch\":", header->epoch);
    buffer_add_char(out, ',');
    json_write_position(out, header);
    json_write_text(out, ",\"source\":", header->source);
    json_write_origin(out, header);
}

static void write_subject(Buffer *out, const char *lead, const Lcr *lcr)
{
    json_write_text(out, lead, lcr_op_name(lcr->op));
    json_write_text(out, ",\"schema\":", lcr->schema);
    json_write_text(out, ",\"table\":", lcr->table);
}

void json_record_write_head(Buffer *out, const Lcr *lcr)
{
    json_write_header(out, &lcr->header);
    write_subject(out, ",\"op\":", lcr);
}

static void write_column_types(Buffer *out, const LcrColumns *columns)
{
    if (!columns)
        return;
    if (columns->json) {
        buffer_add(out, columns->json, columns->json_length);
        return;
    }
    buffer_add_string(out, ",\"column_types\":{");
    for (size_t i = 0; i < columns->count; i++) {
        json_write_text(out, i ? "," : "", columns->items[i].name);
        json_write_text(out, ":", columns->items[i].type);
    }
    buffer_add_string(out, "},\"not_null\":[");
    const char *separator = "";
    for (size_t i = 0; i < columns->count; i++) {
        if (!columns->items[i].not_null)
            continue;
        json_write_text(out, separator, columns->items[i].name);
        separator = ",";
    }
    buffer_add_char(out, ']');
}

void lcr_columns_prepare(LcrColumns *columns, Arena *arena)
{
    Buffer json = {0};
    write_column_types(&json, columns);
    columns->json = arena_text(arena, json.data, json.length);
    columns->json_length = json.length;
    buffer_free(&json);
}

static void write_definition(Buffer *out, const LcrAsRead *fields)
{
    json_write_text(out, ",\"value\":", fields->value);
    json_write_text(out, ",\"command\":", fields->command);
    json_write_text(out, ",\"sql\":", fields->sql);
    json_write_text(out, ",\"current_schema\":", fields->current_schema);
    json_write_text(out, ",\"user\":", fields->user);
    write_row(out, ",\"settings\":", &fields->settings);
    if (fields->skipped)
        buffer_add_string(out, ",\"skipped\":true");
    write_tables(out, ",\"used_by\":[", &fields->used_by);
    json_write_names(out, ",\"types\":[", &fields->types);
    json_write_names(out, ",\"definitions\":[", &fields->definitions);
    if (fields->concurrently)
        buffer_add_string(out, ",\"concurrently\":true");
    write_tables(out, ",\"references\":[", &fields->references);
    if (fields->foreign_keys.count)
        json_write_names(out, ",\"foreign_keys\":[", &fields->foreign_keys);
    write_tables(out, ",\"requires\":[", &fields->required);
    json_write_text(out, ",\"inner_sql\":", fields->inner_sql);
}

static bool has_definition_fields(LcrOp op)
{
    switch (op) {
    case LCR_DDL:
    case LCR_SEQUENCE:
    case LCR_OTHER:
        return true;
    case LCR_INSERT:
    case LCR_UPDATE:
    case LCR_DELETE:
    case LCR_TRUNCATE:
    case LCR_COPY_BEGIN:
    case LCR_COPY:
    case LCR_COPY_END:
    case LCR_HEARTBEAT:
    case LCR_MESSAGE:
    case LCR_INVALID:
        break;
    }
    return false;
}

static void write_money(Buffer *out, const LcrRowChange *row)
{
    json_write_number(out, ",\"money_places\":", (unsigned)(LCR_MONEY_PLACES + row->money_shift));
    if (!row->lists_money)
        return;
    const char *separator = "";
    buffer_add_string(out, ",\"money\":{");
    for (size_t i = 0; i < row->new.count + row->old.count; i++) {
        bool is_old = i >= row->new.count;
        const LcrValue *value = is_old ? &row->old.values[i - row->new.count] : &row->new.values[i];
        const LcrValue *twin = is_old && value->money ? lcr_find(&row->new, value->name) : NULL;
        if (!value->money || (twin && twin->money))
            continue;
        json_write_text(out, separator, value->name);
        json_write_text(out, ":", value->money);
        separator = ",";
    }
    buffer_add_char(out, '}');
}

/* Writes a row, or in a template the names of its columns. */
typedef void RowWriter(Buffer *out, const char *lead, const LcrRow *row);

static inline void write_row_change(Buffer *out, const LcrRowChange *row, RowWriter *write)
{
    json_write_names(out, ",\"key\":[", &row->key);
    write(out, ",\"old\":", &row->old);
    write(out, ",\"new\":", &row->new);
    json_write_names(out, ",\"unchanged\":[", &row->unchanged);
    if (row->money_shift || row->lists_money)
        write_money(out, row);
}

static void write_fields(Buffer *out, LcrOp op, const LcrAsRead *fields)
{
    write_row_change(out, &fields->row, write_row);
    json_write_names(out, ",\"upstream\":[", &fields->upstream);
    json_write_names(out, ",\"columns\":[", &fields->columns);
    write_tables(out, ",\"tables\":[", &fields->tables);
    if (op == LCR_COPY_END)
        json_write_number(out, ",\"rows\":", fields->rows);
    if (fields->again)
        buffer_add_string(out, ",\"again\":true");
    if (lcr_op_is_table_wide(op)) {
        json_write_names(out, ",\"omits\":[", &fields->omissions.omits);
        json_write_names(out, ",\"omits_some\":[", &fields->omissions.omits_some);
        json_write_text(out, ",\"kept_when\":", fields->omissions.kept_when);
        json_write_names(out, ",\"missed\":[", &fields->missed);
    }
    json_write_text(out, ",\"prefix\":", fields->prefix);
    json_write_text(out, ",\"content\":", fields->content.text);
    if (fields->content.is_binary)
        buffer_add_string(out, ",\"binary\":true");
    json_write_text(out, ",\"problem\":", fields->problem);
    if (has_definition_fields(op))
        write_definition(out, fields);
}

static void write_other_names(Buffer *out, const Lcr *lcr)
{
    write_root(out, lcr->root);
    write_renamed(out, lcr->renamed_from);
    json_write_names(out, ",\"former\":[", &lcr->former);
}

void json_record_write_body(Buffer *out, const Lcr *lcr)
{
    write_other_names(out, lcr);
    /* Nearly all records are plain rows, which skip the general path for speed. */
    if (lcr_op_is_row(lcr->op) && !lcr->as_read && !lcr_row(lcr)->awaits_copy) {
        write_row_change(out, lcr_row(lcr), write_row);
    } else {
        LcrAsRead fields = json_record_fields(lcr);
        write_fields(out, lcr->op, &fields);
    }
    write_column_types(out, lcr->column_types);
}

void json_write_change(Buffer *out, const Lcr *lcr)
{
    write_subject(out, "{\"op\":", lcr);
    json_record_write_body(out, lcr);
    buffer_add_char(out, '}');
}

static void write_column_names(Buffer *out, const char *lead, const LcrRow *row)
{
    if (!row->values)
        return;
    buffer_add_string(out, lead);
    buffer_add_char(out, '[');
    for (size_t i = 0; i < row->count; i++)
        json_write_text(out, i ? "," : "", row->values[i].name);
    buffer_add_char(out, ']');
}

void json_write_template(Buffer *out, const Lcr *lcr)
{
    write_subject(out, "{\"op\":", lcr);
    write_other_names(out, lcr);
    write_row_change(out, lcr_row(lcr), write_column_names);
    if (lcr_row(lcr)->awaits_copy)
        buffer_add_string(out, ",\"again\":true");
    write_column_types(out, lcr->column_types);
    buffer_add_char(out, '}');
}

void json_record_write_end(Buffer *out, bool last)
{
    buffer_add_string(out, last ? ",\"last\":true}" : "}");
}

void json_record_write(Buffer *out, const Lcr *lcr)
{
    json_record_write_head(out, lcr);
    json_record_write_body(out, lcr);
    json_record_write_end(out, lcr->header.last);
}

static const char *move_to(Arena *arena, Buffer *json)
{
    const char *text = arena_text(arena, json->data, json->length);
    buffer_free(json);
    return text;
}

const char *lcr_text(const Lcr *lcr, Arena *arena)
{
    Buffer json = {0};
    json_record_write(&json, lcr);
    return move_to(arena, &json);
}

json_t *lcr_to_json(const Lcr *lcr, Arena *arena)
{
    static const char *const position[] = {"v", "stream", "epoch", "scn", "seq", "step", "last"};
    json_t *json = json_loads(lcr_text(lcr, arena), 0, NULL);
    for (size_t i = 0; i < COUNT_OF(position); i++)
        json_object_del(json, position[i]);
    return json;
}

const char *lcr_row_text(const LcrRow *row, Arena *arena)
{
    Buffer json = {0};
    lcr_write_row(&json, row);
    return move_to(arena, &json);
}
