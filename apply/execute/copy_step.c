#include "apply/execute/copy_step.h"

#include "common/pg/bulk.h"

#include <endian.h>

/* A binary COPY cannot go on as text, so its rows are converted before it starts. This bounds the
 * memory for that, and is enough to make the cost of starting a COPY negligible. */
enum { BINARY_BYTES = 1536 * 1024 };

static bool add_binary_value(Buffer *data, BinaryWriter *write, const char *text)
{
    size_t start = data->length;
    uint32_t length = UINT32_MAX; /* NULL */
    buffer_add(data, &length, sizeof length);
    if (!text)
        return true;
    if (!write(data, text))
        return false;
    length = htobe32((uint32_t)(data->length - start - sizeof length));
    memcpy(data->data + start, &length, sizeof length);
    return true;
}

static bool add_binary_row(Buffer *data, const PlanRow *row)
{
    const StatementTemplate *stmt = row->stmt;
    size_t start = data->length;
    buffer_add_big_endian(data, stmt->set.count, 2);
    for (size_t i = 0; i < stmt->set.count; i++) {
        if (!add_binary_value(data, stmt->table->columns[stmt->set.at[i]].write_binary,
                              row->values[i])) {
            data->length = start;
            return false;
        }
    }
    return true;
}

/* Returns how many of the rows it has converted, and sets `*is_full` if it could do more. */
static size_t convert_rows(Buffer *data, const PlanRow *rows, size_t count, bool *is_full)
{
    static const char header[] = "PGCOPY\n\377\r\n\0"
                                 "\0\0\0\0"  /* flags */
                                 "\0\0\0\0"; /* the length of an extension */
    size_t converted = 0;
    buffer_clear(data);
    buffer_add(data, header, sizeof header - 1);
    while (converted < count && data->length < BINARY_BYTES &&
           add_binary_row(data, &rows[converted]))
        converted++;
    *is_full = data->length >= BINARY_BYTES;
    buffer_add_big_endian(data, UINT16_MAX, 2); /* The trailer */
    return converted;
}

static bool end_copy(Pg *pg, Buffer *data, long *total, Error *err)
{
    long rows = 0;
    bool ok = bulk_end(pg, data, &rows, err);
    *total += rows;
    return ok;
}

bool copy_step_send(Pg *pg, const PlanStep *step, Buffer *data, long *rows, Error *err)
{
    const StatementTemplate *stmt = step->stmt;
    size_t sent = 0;
    *rows = 0;
    for (bool goes_on = stmt->binary_copy_sql != NULL; goes_on && sent < step->count;) {
        size_t count = convert_rows(data, step->rows + sent, step->count - sent, &goes_on);
        if (count &&
            !(pg_run(pg, stmt->binary_copy_sql, NULL, err) && end_copy(pg, data, rows, err)))
            return false;
        sent += count;
    }
    if (sent == step->count)
        return true;
    if (!pg_run(pg, stmt->set_sql, NULL, err))
        return false;
    buffer_clear(data);
    for (; sent < step->count; sent++)
        if (!bulk_add_row(pg, data, step->rows[sent].values, stmt->set.count, err))
            return false;
    return end_copy(pg, data, rows, err);
}
