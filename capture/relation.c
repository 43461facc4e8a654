#include "capture/relation.h"

enum { BOOL_OID = 16, INT2_OID = 21, INT4_OID = 23 };

static void add_value(LcrRow *row, const RelationColumn *column, const Datum *datum)
{
    LcrValue *value = &row->values[row->count++];
    *value = (LcrValue){column->name, datum->text, datum->length, VALUE_STRING};
    if (!datum->text) {
        value->kind = VALUE_NULL;
    } else if (column->type == INT2_OID || column->type == INT4_OID) {
        value->kind = VALUE_NUMBER;
    } else if (column->type == BOOL_OID) {
        value->kind = VALUE_BOOLEAN;
        value->text = datum->length && *datum->text == 't' ? "true" : "false";
        value->length = strlen(value->text);
    }
}

Lcr relation_lcr(const Relation *relation, LcrOp op, const Datum *old, bool old_is_whole,
                 const Datum *new, Arena *arena)
{
    Lcr lcr = {.op = op,
               .schema = relation->name.schema,
               .table = relation->name.table,
               .key = relation->key};
    if (old)
        lcr.old.values = arena_alloc(arena, relation->column_count * sizeof(LcrValue));
    if (new)
        lcr.new.values = arena_alloc(arena, relation->column_count * sizeof(LcrValue));
    for (size_t i = 0; i < relation->column_count; i++) {
        const RelationColumn *column = &relation->columns[i];
        /* The other columns of a key-only row read as NULL, and are not. */
        bool has_old = old && !old[i].unchanged && (old_is_whole || column->in_identity);
        if (has_old)
            add_value(&lcr.old, column, &old[i]);
        if (new && !new[i].unchanged)
            add_value(&lcr.new, column, &new[i]);
        else if (new &&has_old)
            add_value(&lcr.new, column, &old[i]);
    }
    return lcr;
}
