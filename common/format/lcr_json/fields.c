/* Maps between the fields of a JSON record and the members of an Lcr. */
#include "common/format/lcr_json/record.h"

static LcrDdl take_ddl(const LcrAsRead *fields)
{
    return (LcrDdl){.command = fields->command,
                    .sql = fields->sql,
                    .current_schema = fields->current_schema,
                    .user = fields->user,
                    .settings = fields->settings,
                    .problem = fields->problem,
                    .columns = fields->columns,
                    .fill_values = fields->row.new,
                    .money_shift = fields->row.money_shift,
                    .skipped = fields->skipped,
                    .awaiting_copy = fields->tables,
                    .used_by = fields->used_by,
                    .types = fields->types,
                    .definitions = fields->definitions,
                    .concurrently = fields->concurrently,
                    .references = fields->references,
                    .foreign_keys = fields->foreign_keys,
                    .required = fields->required,
                    .inner_sql = fields->inner_sql};
}

void json_record_take_fields(Lcr *lcr, const char *op_name, const LcrAsRead *fields)
{
    lcr->as_read = fields;
    switch (lcr->op) {
    case LCR_INSERT:
    case LCR_UPDATE:
    case LCR_DELETE:
    case LCR_COPY:
        lcr->as.row = fields->row;
        lcr->as.row.awaits_copy = fields->again;
        break;
    case LCR_TRUNCATE:
        lcr->as.truncate = (LcrTruncate){.tables = fields->tables, .is_echo = fields->again};
        break;
    case LCR_COPY_BEGIN:
        lcr->as.copy_begin = (LcrCopyBegin){.key = fields->row.key,
                                            .columns = fields->columns,
                                            .again = fields->again,
                                            .omissions = fields->omissions};
        break;
    case LCR_COPY_END:
        lcr->as.copy_end = (LcrCopyEnd){
            .rows = fields->rows, .missed = fields->missed, .omissions = fields->omissions};
        break;
    case LCR_SEQUENCE:
        lcr->as.sequence = (LcrSequence){.owner = fields->columns,
                                         .value = fields->value,
                                         .settings = fields->settings,
                                         .used_by = fields->used_by};
        break;
    case LCR_MESSAGE:
        lcr->as.message = (LcrMessage){.prefix = fields->prefix, .content = fields->content};
        break;
    case LCR_HEARTBEAT:
        lcr->as.heartbeat =
            (LcrHeartbeat){.upstream = fields->upstream, .truncated = fields->tables};
        break;
    case LCR_INVALID:
        lcr->as.invalid = (LcrInvalid){.content = fields->content, .problem = fields->problem};
        break;
    case LCR_DDL:
        lcr->as.ddl = take_ddl(fields);
        break;
    case LCR_OTHER:
        lcr->as.unknown = (LcrUnknown){.op_name = op_name};
        break;
    }
}

static void put_ddl(LcrAsRead *fields, const LcrDdl *ddl)
{
    fields->command = ddl->command;
    fields->sql = ddl->sql;
    fields->current_schema = ddl->current_schema;
    fields->user = ddl->user;
    fields->settings = ddl->settings;
    fields->problem = ddl->problem;
    fields->columns = ddl->columns;
    fields->row.new = ddl->fill_values;
    fields->row.money_shift = ddl->money_shift;
    fields->skipped = ddl->skipped;
    fields->tables = ddl->awaiting_copy;
    fields->used_by = ddl->used_by;
    fields->types = ddl->types;
    fields->definitions = ddl->definitions;
    fields->concurrently = ddl->concurrently;
    fields->references = ddl->references;
    fields->foreign_keys = ddl->foreign_keys;
    fields->required = ddl->required;
    fields->inner_sql = ddl->inner_sql;
}

LcrAsRead json_record_fields(const Lcr *lcr)
{
    LcrAsRead fields = lcr->as_read ? *lcr->as_read : (LcrAsRead){0};
    switch (lcr->op) {
    case LCR_INSERT:
    case LCR_UPDATE:
    case LCR_DELETE:
    case LCR_COPY:
        fields.row = lcr->as.row;
        fields.again = lcr->as.row.awaits_copy;
        break;
    case LCR_TRUNCATE:
        fields.tables = lcr->as.truncate.tables;
        fields.again = lcr->as.truncate.is_echo;
        break;
    case LCR_COPY_BEGIN:
        fields.row.key = lcr->as.copy_begin.key;
        fields.columns = lcr->as.copy_begin.columns;
        fields.again = lcr->as.copy_begin.again;
        fields.omissions = lcr->as.copy_begin.omissions;
        break;
    case LCR_COPY_END:
        fields.rows = lcr->as.copy_end.rows;
        fields.missed = lcr->as.copy_end.missed;
        fields.omissions = lcr->as.copy_end.omissions;
        break;
    case LCR_SEQUENCE:
        fields.columns = lcr->as.sequence.owner;
        fields.value = lcr->as.sequence.value;
        fields.settings = lcr->as.sequence.settings;
        fields.used_by = lcr->as.sequence.used_by;
        break;
    case LCR_MESSAGE:
        fields.prefix = lcr->as.message.prefix;
        fields.content = lcr->as.message.content;
        break;
    case LCR_HEARTBEAT:
        fields.upstream = lcr->as.heartbeat.upstream;
        fields.tables = lcr->as.heartbeat.truncated;
        break;
    case LCR_INVALID:
        fields.content = lcr->as.invalid.content;
        fields.problem = lcr->as.invalid.problem;
        break;
    case LCR_DDL:
        put_ddl(&fields, &lcr->as.ddl);
        break;
    case LCR_OTHER:
        break;
    }
    return fields;
}

static void set_layouts(const LcrRow *row, const LcrRow *layouts)
{
    for (size_t i = 0; i < row->count; i++) {
        const LcrValue *layout = lcr_find(layouts, row->values[i].name);
        row->values[i].money = layout ? layout->text : NULL;
    }
}

void json_record_set_money_layouts(LcrRowChange *row, const LcrRow *layouts)
{
    row->lists_money = layouts->values != NULL;
    if (!row->lists_money)
        return;
    set_layouts(&row->new, layouts);
    set_layouts(&row->old, layouts);
}

bool json_record_set_money_places(LcrRowChange *row, uint64_t places)
{
    enum { MOST_PLACES = 10 };
    row->money_shift = places <= MOST_PLACES ? (int)places - LCR_MONEY_PLACES : 0;
    return places <= MOST_PLACES;
}

bool json_record_op_is_user_writable(LcrOp op)
{
    switch (op) {
    case LCR_INSERT:
    case LCR_UPDATE:
    case LCR_DELETE:
    case LCR_COPY:
    case LCR_TRUNCATE:
    case LCR_COPY_BEGIN:
    case LCR_COPY_END:
    case LCR_HEARTBEAT:
    case LCR_MESSAGE:
        return true;
    case LCR_INVALID:
    case LCR_DDL:
    case LCR_SEQUENCE:
    case LCR_OTHER:
        break;
    }
    return false;
}
