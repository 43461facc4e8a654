#include "apply/blame.h"

#include "common/pg/quote.h"
#include "common/text.h"

#include <inttypes.h>

enum { SHOWN_COLUMNS = 6, SHOWN_BYTES = 40 };

static void add_key(Buffer *out, const PlanRow *row)
{
    const Shape *shape = row->shape;
    for (size_t i = 0; i < shape->match.count && i < SHOWN_COLUMNS; i++) {
        const char *value = row->values[shape->set.count + i];
        size_t length = value ? strlen(value) : 0;
        size_t shown = value ? text_cut(value, length, SHOWN_BYTES) : 0;
        buffer_format(out, "%s%s = ", i ? ", " : "",
                      shape->table->columns[shape->match.at[i]].name);
        if (value)
            buffer_format(out, "'%.*s%s'", (int)shown, value, shown < length ? "..." : "");
        else
            buffer_add_string(out, "NULL");
    }
    buffer_add_string(out, shape->match.count > SHOWN_COLUMNS ? ", ..." : "");
}

void blame_row(const PlanRow *row, Error *err)
{
    if (!row || !row->shape->table) {
        error_context(err, "could not apply %s to the target",
                      row ? row->shape->action : "a transaction");
        return;
    }
    error_context(err, "could not apply %s to target table %s", row->shape->action,
                  row->shape->table->label);
    if (row->shape->match.count) {
        Buffer key = {0};
        add_key(&key, row);
        error_detail(err, "The row has %s.", buffer_string(&key));
        buffer_free(&key);
    }
}

void blame_transaction(const Txn *txn, const char *topic, Error *err)
{
    error_detail(err,
                 "The transaction has scn %" PRIu64 " (LSN " LSN_FORMAT
                 ") and starts at offset %" PRId64 " of topic \"%s\".",
                 txn->position.scn, LSN_PARTS(txn->position.scn), txn->first_offset, topic);
    if (err->sqlstate[0])
        error_detail(err, "SQLSTATE %s.", err->sqlstate);
    if (err->kind == ERROR_DATA)
        error_hint(
            err, "%s Then start apply again: nothing is lost, and it resumes at this transaction.",
            *err->hint ? err->hint : "Mend the target.");
}
