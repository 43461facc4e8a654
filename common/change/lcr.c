#include "common/change/lcr.h"

#include "common/memory.h"
#include "common/text.h"

#include <inttypes.h>

static const char *const FIELDS[] = {"op",  "schema", "table",  "source", "scn",
                                     "xid", "time",   "origin", "tag"};

const LcrRowChange *lcr_row_or_empty(const Lcr *lcr)
{
    static const LcrRowChange empty;
    return lcr_op_is_row(lcr->op) ? lcr_row(lcr) : &empty;
}

LcrNames lcr_key(const Lcr *lcr)
{
    return lcr->op == LCR_COPY_BEGIN ? lcr_copy_begin(lcr)->key : lcr_row_or_empty(lcr)->key;
}

const char *lcr_prefix(const Lcr *lcr)
{
    return lcr->op == LCR_MESSAGE ? lcr_message(lcr)->prefix : NULL;
}

const char *lcr_name_of_op(const Lcr *lcr)
{
    return lcr->op == LCR_OTHER ? lcr_unknown(lcr)->op_name : lcr_op_name(lcr->op);
}

LcrTableEntry lcr_table_entry(const Lcr *lcr)
{
    return (LcrTableEntry){.name = {.schema = lcr->schema, .table = lcr->table},
                           .root = lcr->root,
                           .renamed_from = lcr->renamed_from};
}

/* Returns the name of the first missing field: the schema, the table, or then `field`. */
static const char *missing_after_table(const Lcr *lcr, const char *field, bool has_field)
{
    if (!lcr->schema)
        return "schema";
    if (!lcr->table)
        return "table";
    return has_field ? NULL : field;
}

static const char *missing_in_ddl(const Lcr *lcr)
{
    if (!lcr_ddl(lcr)->sql)
        return "sql";
    if (!lcr_ddl(lcr)->command)
        return "command";
    return lcr->table && !lcr->schema ? "schema" : NULL;
}

/* Returns the name of the first field that the change requires and lacks, or NULL. */
static const char *missing_field(const Lcr *lcr)
{
    switch (lcr->op) {
    case LCR_INSERT:
    case LCR_UPDATE:
    case LCR_COPY:
        return missing_after_table(lcr, "new", lcr_row(lcr)->new.values != NULL);
    case LCR_DELETE:
        return missing_after_table(lcr, "old", lcr_row(lcr)->old.values != NULL);
    case LCR_TRUNCATE:
        return lcr_truncate(lcr)->tables.count ? NULL : "tables";
    case LCR_COPY_BEGIN:
        return missing_after_table(lcr, "columns", lcr_copy_begin(lcr)->columns.names != NULL);
    case LCR_COPY_END:
        return missing_after_table(lcr, NULL, true);
    case LCR_MESSAGE:
        if (!lcr_message(lcr)->prefix)
            return "prefix";
        return lcr_message(lcr)->content.text ? NULL : "content";
    case LCR_INVALID:
        return lcr_invalid(lcr)->content.text ? NULL : "content";
    case LCR_DDL:
        return missing_in_ddl(lcr);
    case LCR_SEQUENCE:
        return missing_after_table(lcr, "value", lcr_sequence(lcr)->value != NULL);
    case LCR_HEARTBEAT:
    case LCR_OTHER:
        break;
    }
    return NULL;
}

bool lcr_check(const Lcr *lcr, Error *err)
{
    const char *missing = missing_field(lcr);
    if (missing)
        return FAIL(err, ERROR_SETUP, "field \"%s\" is missing", missing);
    return true;
}

bool lcr_check_op(const Lcr *lcr, Error *err)
{
    if (lcr->op != LCR_OTHER)
        return true;
    error_set(err, ERROR_SETUP, "this version of Millrace cannot apply an LCR whose op is \"%s\"",
              lcr_name_of_op(lcr));
    return FAIL_HINT(err, "Upgrade Millrace here to the version that capture runs.");
}

void lcr_note_renamed(Lcr *lcr, const Lcr *original)
{
    LcrTable was = lcr_table_entry(original).name;
    /* Most rules rename nothing, and comparing the pointers spares those the string comparison. */
    if (lcr->schema == was.schema && lcr->table == was.table)
        return;
    if (was.schema && !lcr_same_table(was, lcr_table_entry(lcr).name))
        lcr->renamed_from = was;
}

static size_t field_index(const char *name)
{
    size_t i = 0;
    while (i < COUNT_OF(FIELDS) && strcmp(name, FIELDS[i]) != 0)
        i++;
    return i;
}

bool lcr_has_field(const char *name)
{
    return field_index(name) < COUNT_OF(FIELDS);
}

const char *lcr_field(const Lcr *lcr, const char *name, Arena *arena)
{
    const LcrHeader *header = &lcr->header;
    if (strcmp(name, "scn") == 0 || strcmp(name, "xid") == 0) {
        uint64_t number = strcmp(name, "scn") == 0 ? header->position.scn : header->xid;
        return number ? arena_format(arena, "%" PRIu64, number) : NULL;
    }
    const char *texts[COUNT_OF(FIELDS)] = {lcr_op_name(lcr->op), lcr->schema,    lcr->table,
                                           header->source,       NULL,           NULL,
                                           header->time,         header->origin, header->tag};
    size_t index = field_index(name);
    assert(index < COUNT_OF(FIELDS));
    return texts[index];
}

Lcr lcr_for_relation(const Relation *relation, LcrOp op)
{
    return (Lcr){.op = op,
                 .schema = relation->name.schema,
                 .table = relation->name.table,
                 .root = relation->root,
                 .column_types =
                     lcr_op_is_row(op) || op == LCR_COPY_BEGIN ? relation->column_types : NULL};
}

static void add_value(LcrRow *row, const Relation *relation, size_t index, const Datum *datum)
{
    const RelationColumn *column = &relation->columns[index];
    LcrValue *value = &row->values[row->count++];
    *value = lcr_value(column->name, column->type, datum->text, datum->length);
    value->column_number = (uint32_t)index + 1;
}

static void add_unchanged(LcrNames *list, const Relation *relation, size_t index, Arena *arena)
{
    if (!list->names)
        list->names = ARENA_NEW(arena, const char *, relation->column_count);
    list->names[list->count++] = relation->columns[index].name;
}

/* Without a record of the source's DDL, a column may have become NOT NULL only after the row was
 * written. Readers rely on never finding a NULL in such a column. */
static void admit_nulls(Lcr *lcr, const LcrRow *row, Arena *arena)
{
    for (size_t i = 0; lcr->column_types && i < row->count; i++) {
        LcrColumns columns = {.items = lcr->column_types->items, .count = lcr->column_types->count};
        size_t index = row->values[i].column_number - 1;
        if (row->values[i].text || !columns.items[index].not_null)
            continue;
        LcrColumn *items = arena_copy(arena, columns.items, columns.count * sizeof *items);
        items[index].not_null = false;
        columns.items = items;
        lcr->column_types = arena_copy(arena, &columns, sizeof columns);
    }
}

Lcr lcr_from_datums(const Relation *relation, LcrOp op, const Datum *old, bool old_is_whole,
                    const Datum *new, Arena *arena)
{
    Lcr lcr = lcr_for_relation(relation, op);
    LcrRowChange *row = lcr_row(&lcr);
    row->relation = relation;
    row->key = relation->key;
    if (old)
        row->old.values = arena_alloc(arena, relation->column_count * sizeof(LcrValue));
    if (new)
        row->new.values = arena_alloc(arena, relation->column_count * sizeof(LcrValue));
    for (size_t i = 0; i < relation->column_count; i++) {
        /* In a key-only old row, the source sends NULL for the other columns, whatever they hold.
         */
        bool has_old =
            old && !old[i].unchanged && (old_is_whole || relation->columns[i].in_identity);
        if (has_old)
            add_value(&row->old, relation, i, &old[i]);
        if (!new)
            continue;
        if (!new[i].unchanged)
            add_value(&row->new, relation, i, &new[i]);
        else if (has_old)
            add_value(&row->new, relation, i, &old[i]);
        else
            add_unchanged(&row->unchanged, relation, i, arena);
    }
    admit_nulls(&lcr, &row->old, arena);
    admit_nulls(&lcr, &row->new, arena);
    return lcr;
}

Lcr lcr_as(const Lcr *update, LcrOp op, Arena *arena)
{
    assert(update->op == LCR_UPDATE || update->op == op);
    assert(op == LCR_INSERT || op == LCR_DELETE);
    Lcr lcr = *update;
    LcrRowChange *row = lcr_row(&lcr);
    lcr.op = op;
    if (op == LCR_INSERT) {
        row->old = (LcrRow){0};
        return lcr;
    }
    /* An update without `old` has kept its key, so the new row has the old key. */
    if (!row->old.values) {
        row->old.values = ARENA_NEW(arena, LcrValue, row->new.count);
        for (size_t i = 0; i < row->new.count; i++)
            if (lcr_names_include(row->key, row->new.values[i].name))
                row->old.values[row->old.count++] = row->new.values[i];
    }
    row->new = (LcrRow){0};
    row->unchanged = (LcrNames){0};
    return lcr;
}

Lcr lcr_truncate_one(const Lcr *statement, size_t index)
{
    LcrTableList tables = lcr_truncate(statement)->tables;
    assert(index < tables.count);
    Lcr one = *statement;
    one.schema = tables.entries[index].name.schema;
    one.table = tables.entries[index].name.table;
    one.root = tables.entries[index].root;
    one.renamed_from = tables.entries[index].renamed_from;
    lcr_truncate(&one)->tables = (LcrTableList){0};
    return one;
}

Lcr lcr_truncate_statement(const Lcr *one, Arena *arena)
{
    assert(lcr_truncate(one)->tables.count == 0);
    Lcr statement = *one;
    lcr_tables_add(&lcr_truncate(&statement)->tables, lcr_table_entry(one), arena);
    return statement;
}

LcrContent lcr_content(const char *data, size_t length, Arena *arena)
{
    if (text_is_valid(data, length))
        return (LcrContent){.text = arena_text(arena, data, length)};
    return (LcrContent){.text = text_hex(arena, "\\x", data, length), .is_binary = true};
}

bool lcr_has_backslashes(const Lcr *lcr)
{
    const LcrValue *conforms = lcr_find(&lcr_ddl(lcr)->settings, "standard_conforming_strings");
    return conforms && text_same(conforms->text, "off");
}
