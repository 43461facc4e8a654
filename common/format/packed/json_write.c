/* Writes format 2 in its canonical form: no spaces, and the fields in the order that json_scan.c
 * expects. */
#include "common/format/lcr_json/write.h"
#include "common/format/packed/message.h"

static void begin(Buffer *out, const LcrHeader *header)
{
    json_write_text(out, "{\"v\":2,\"stream\":", header->stream);
    json_write_number(out, ",\"epoch\":", header->epoch);
    json_write_text(out, ",\"source\":", header->source);
    buffer_add_string(out, ",\"templates\":[");
}

static void separate(Buffer *out, size_t index)
{
    if (index)
        buffer_add_char(out, ',');
}

static void write_template(Buffer *out, size_t index, const Lcr *row)
{
    separate(out, index);
    json_write_template(out, row);
}

static void begin_transaction(Buffer *out, size_t index, const LcrHeader *header)
{
    separate(out, index);
    buffer_add_char(out, '{');
    json_write_position(out, header);
    json_write_origin(out, header);
    buffer_add_string(out, ",\"changes\":[");
}

static void write_row(Buffer *out, size_t index, size_t template, const LcrRowChange *row)
{
    separate(out, index);
    json_write_number(out, "[", template);
    for (size_t i = 0; i < row->old.count; i++)
        json_write_value(out, ',', &row->old.values[i]);
    for (size_t i = 0; i < row->new.count; i++)
        json_write_value(out, ',', &row->new.values[i]);
    buffer_add_char(out, ']');
}

static void write_other(Buffer *out, size_t index, const Lcr *lcr)
{
    separate(out, index);
    json_write_change(out, lcr);
}

const PackedWriter PACKED_JSON_WRITER = {
    .begin = begin,
    .template = write_template,
    .between = "],\"transactions\":[",
    .begin_transaction = begin_transaction,
    .row = write_row,
    .other = write_other,
    .end_part = "]}",
    .end_transaction = "],\"last\":true}",
    .end = "]}",
};
