#include "cli/render.h"

#include "common/pg/quote.h"
#include "common/text.h"

#include <inttypes.h>

enum { SHOWN_BYTES = 48 };

void render_value(Buffer *out, const LcrValue *value)
{
    if (value->kind != VALUE_STRING) {
        buffer_add_string(out, value->text ? value->text : "NULL");
        return;
    }
    size_t shown = text_cut(value->text, value->length, SHOWN_BYTES);
    buffer_add_char(out, '\'');
    for (size_t i = 0; i < shown; i++)
        buffer_add(out, value->text[i] == '\'' ? "''" : &value->text[i],
                   value->text[i] == '\'' ? 2 : 1);
    buffer_add_char(out, '\'');
    if (shown < value->length)
        buffer_format(out, "...(%zu bytes)", value->length);
}

static void add_row(Buffer *out, const char *lead, const LcrRow *row)
{
    for (size_t i = 0; i < row->count; i++) {
        buffer_format(out, "%s %s=", i ? "" : lead, row->values[i].name);
        render_value(out, &row->values[i]);
    }
}

void render_change(Buffer *out, const Lcr *lcr, Arena *arena)
{
    buffer_format(out, "%-6s", lcr->op_name);
    size_t listed = lcr->op == LCR_DDL ? 0 : lcr->table_count;
    if (lcr->schema && lcr->table && !listed)
        buffer_format(out, " %s", quote_table_label(arena, lcr->schema, lcr->table));
    for (size_t i = 0; i < listed; i++)
        buffer_format(out, "%s %s", i ? "," : "",
                      quote_table_label(arena, lcr->tables[i].schema, lcr->tables[i].table));
    if (lcr->op == LCR_DDL) {
        buffer_format(out, " %s%s", *lcr->sql ? lcr->sql : lcr->command,
                      lcr->skipped ? " (not replicated)" : "");
        return;
    }
    if (lcr->value)
        buffer_format(out, "%s%s %s", lcr->columns.count ? "." : "",
                      lcr->columns.count ? lcr->columns.names[0] : "", lcr->value);
    add_row(out, "", &lcr->old);
    add_row(out, lcr->old.count ? " ->" : "", &lcr->new);
    if (lcr->content) {
        buffer_format(out, " %s%s", lcr->prefix ? lcr->prefix : "", lcr->prefix ? " " : "");
        render_value(out, &(LcrValue){NULL, lcr->content, strlen(lcr->content), VALUE_STRING});
    }
    if (lcr->op == LCR_COPY_END)
        buffer_format(out, " (%" PRIu64 " rows)", lcr->rows);
}

void render_lcr(Buffer *out, int64_t offset, const Lcr *lcr, Arena *arena)
{
    Buffer line = {0};
    const char *time = lcr->time ? strchr(lcr->time, 'T') : NULL;
    buffer_format(&line, "%6" PRId64 " %-8.8s " LSN_FORMAT " ", offset, time ? time + 1 : "",
                  LSN_PARTS(lcr->position.scn));
    render_change(&line, lcr, arena);
    if (lcr->origin)
        buffer_format(&line, "  (from %s, tag %s)", lcr->origin, lcr->tag ? lcr->tag : "none");
    if (lcr->last && lcr->xid)
        buffer_format(&line, "  COMMIT %" PRIu64, lcr->xid);
    text_add_printable(out, buffer_string(&line));
    buffer_free(&line);
}

void render_json(Buffer *out, const char *json, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)json;
    for (size_t i = 0; i < length; i++) {
        /* Valid JSON has low controls only as white space, and high ones only in strings. */
        if (bytes[i] < 0x20)
            buffer_add_char(out, ' ');
        else if (bytes[i] == 0x7F)
            buffer_add_string(out, "\\u007f");
        else if (bytes[i] == 0xC2 && i + 1 < length && bytes[i + 1] < 0xA0)
            buffer_format(out, "\\u%04x", bytes[++i]);
        else if (length - i >= 3 && text_reordering(json + i)) {
            buffer_format(out, "\\u%04x", text_reordering(json + i));
            i += 2;
        } else
            buffer_add_char(out, json[i]);
    }
}

void render_invalid(Buffer *out, int64_t offset, const char *problem, bool json)
{
    Buffer safe = {0};
    text_add_printable(&safe, problem);
    if (json) {
        buffer_format(out, "{\"offset\":%" PRId64 ",\"invalid\":", offset);
        lcr_write_string(out, buffer_string(&safe), safe.length);
        buffer_add_char(out, '}');
    } else {
        buffer_format(out, "%6" PRId64 " not an LCR: %s", offset, buffer_string(&safe));
    }
    buffer_free(&safe);
}
