/* The binary encoding of a packed message, for capture and apply in one process. Numbers are in the
 * machine's own order, and each string has its length before it and a NUL after it, so reading
 * copies and converts nothing. Only changes that are no rows, such as DDL, are JSON within it.
 *
 * Each writer is followed by its reader. */
#include "common/format/lcr_json/write.h"
#include "common/format/packed/message.h"

/* What comes next. The first byte of a message is no JSON's. */
#define TAG_MESSAGE "\xB1"
#define TAG_TEMPLATE "T"
#define TAG_TRANSACTION "B"
#define TAG_ROW "R"
#define TAG_OTHER "O"
#define TAG_MORE "M"
#define TAG_LAST "L"

/* In place of a string's length or a list's count. */
#define ABSENT UINT32_MAX

typedef struct {
    const char *at;
    const char *end;
    Arena *arena;
    Buffer templates; /* Each is an Lcr in the arena, by address. */
} BinaryReader;

static inline const char *take_bytes(BinaryReader *in, size_t length)
{
    assert(length <= (size_t)(in->end - in->at));
    in->at += length;
    return in->at - length;
}

static inline bool take_tag(BinaryReader *in, const char *tag)
{
    bool is_next = in->at < in->end && *in->at == *tag;
    in->at += is_next;
    return is_next;
}

static inline void put_count(Buffer *out, size_t count)
{
    buffer_add(out, &(uint32_t){(uint32_t)count}, sizeof(uint32_t));
}

static inline uint32_t take_count(BinaryReader *in)
{
    uint32_t count;
    memcpy(&count, take_bytes(in, sizeof count), sizeof count);
    return count;
}

static inline void put_bytes(Buffer *out, const char *text, size_t length)
{
    put_count(out, length);
    buffer_add(out, text, length);
    buffer_add_char(out, '\0');
}

static void put_text(Buffer *out, const char *text)
{
    if (text)
        put_bytes(out, text, strlen(text));
    else
        put_count(out, ABSENT);
}

static const char *take_text(BinaryReader *in)
{
    size_t length = take_count(in);
    return length == ABSENT ? NULL : take_bytes(in, length + 1);
}

static void put_names(Buffer *out, LcrNames list)
{
    put_count(out, list.names ? list.count : ABSENT);
    for (size_t i = 0; list.names && i < list.count; i++)
        put_text(out, list.names[i]);
}

static LcrNames take_names(BinaryReader *in)
{
    size_t count = take_count(in);
    if (count == ABSENT)
        return (LcrNames){0};
    LcrNames list = {.names = ARENA_NEW(in->arena, const char *, count), .count = count};
    for (size_t i = 0; i < count; i++)
        list.names[i] = take_text(in);
    return list;
}

static void put_table(Buffer *out, LcrTable name)
{
    put_text(out, name.schema);
    put_text(out, name.table);
}

static LcrTable take_table(BinaryReader *in)
{
    const char *schema = take_text(in);
    return (LcrTable){.schema = schema, .table = take_text(in)};
}

/* As in JSON, only a row that lists its money says which values hold it. */
static void put_columns(Buffer *out, const LcrRow *row, bool lists_money)
{
    put_count(out, row->values ? row->count : ABSENT);
    for (size_t i = 0; row->values && i < row->count; i++) {
        put_text(out, row->values[i].name);
        put_text(out, lists_money ? row->values[i].money : NULL);
    }
}

static LcrRow take_columns(BinaryReader *in)
{
    size_t count = take_count(in);
    if (count == ABSENT)
        return (LcrRow){0};
    LcrRow row = {.values = ARENA_NEW(in->arena, LcrValue, count), .count = count};
    for (size_t i = 0; i < count; i++) {
        row.values[i].name = take_text(in);
        row.values[i].money = take_text(in);
    }
    return row;
}

static void put_column_types(Buffer *out, const LcrColumns *columns)
{
    put_count(out, columns ? columns->count : ABSENT);
    for (size_t i = 0; columns && i < columns->count; i++) {
        put_text(out, columns->items[i].name);
        put_text(out, columns->items[i].type);
        put_count(out, columns->items[i].not_null);
    }
}

static const LcrColumns *take_column_types(BinaryReader *in)
{
    size_t count = take_count(in);
    if (count == ABSENT)
        return NULL;
    LcrColumn *items = ARENA_NEW(in->arena, LcrColumn, count);
    for (size_t i = 0; i < count; i++) {
        items[i].name = take_text(in);
        items[i].type = take_text(in);
        items[i].not_null = take_count(in);
    }
    return arena_copy(in->arena, &(LcrColumns){.items = items, .count = count}, sizeof(LcrColumns));
}

static void put_template(Buffer *out, size_t index, const Lcr *lcr)
{
    (void)index;
    const LcrRowChange *row = lcr_row(lcr);
    buffer_add_string(out, TAG_TEMPLATE);
    put_count(out, lcr->op);
    put_table(out, lcr_table_entry(lcr).name);
    put_table(out, lcr->root);
    put_table(out, lcr->renamed_from);
    put_names(out, lcr->former);
    put_column_types(out, lcr->column_types);
    put_names(out, row->key);
    put_columns(out, &row->old, row->lists_money);
    put_columns(out, &row->new, row->lists_money);
    put_names(out, row->unchanged);
    put_count(out, (unsigned)(LCR_MONEY_PLACES + row->money_shift));
    put_count(out, row->lists_money);
    put_count(out, row->awaits_copy);
}

static const Lcr *take_template(BinaryReader *in)
{
    Lcr *lcr = ARENA_NEW(in->arena, Lcr, 1);
    lcr->op = (LcrOp)take_count(in);
    lcr->schema = take_text(in);
    lcr->table = take_text(in);
    lcr->root = take_table(in);
    lcr->renamed_from = take_table(in);
    lcr->former = take_names(in);
    lcr->column_types = take_column_types(in);
    LcrRowChange *row = lcr_row(lcr);
    row->key = take_names(in);
    row->old = take_columns(in);
    row->new = take_columns(in);
    row->unchanged = take_names(in);
    row->money_shift = (int)take_count(in) - LCR_MONEY_PLACES;
    row->lists_money = take_count(in);
    row->awaits_copy = take_count(in);
    return lcr;
}

static inline void put_values(Buffer *out, const LcrRow *row)
{
    for (const LcrValue *value = row->values; value < row->values + row->count; value++) {
        buffer_add_char(out, (char)value->kind);
        if (value->kind != VALUE_NULL)
            put_bytes(out, value->text, value->length);
    }
}

static void put_row(Buffer *out, size_t index, size_t template, const LcrRowChange *row)
{
    (void)index;
    buffer_add_string(out, TAG_ROW);
    put_count(out, template);
    if (row->old.count)
        put_values(out, &row->old);
    if (row->new.count)
        put_values(out, &row->new);
}

static PackedChange take_row(BinaryReader *in)
{
    size_t number = take_count(in);
    assert(number < in->templates.length / sizeof(const Lcr *));
    const Lcr *template = ((const Lcr **)in->templates.data)[number];
    LcrValue *values = packed_values_new(template, in->arena);
    size_t count = packed_value_count(template);
    for (LcrValue *value = values; value < values + count; value++) {
        value->kind = (ValueKind)*take_bytes(in, 1);
        if (value->kind == VALUE_NULL)
            continue;
        value->length = take_count(in);
        value->text = take_bytes(in, value->length + 1);
    }
    return (PackedChange){.template = template, .values = values};
}

static void put_other(Buffer *out, size_t index, const Lcr *lcr)
{
    (void)index;
    buffer_add_string(out, TAG_OTHER);
    json_write_change(out, lcr);
    buffer_add_char(out, '\0');
}

static PackedChange take_other(BinaryReader *in)
{
    return (PackedChange){.text = take_bytes(in, strlen(in->at) + 1)};
}

/* The strings that all transactions share are at the start of the message. */
static void put_transaction(Buffer *out, size_t index, const LcrHeader *header)
{
    (void)index;
    const uint64_t numbers[] = {
        header->position.scn, header->position.sub,    header->seq,
        header->has_prev,     header->prev.scn,        header->prev.sub,
        header->xid,          header->last_commit.scn, header->last_commit.time_us};
    buffer_add_string(out, TAG_TRANSACTION);
    buffer_add(out, numbers, sizeof numbers);
    put_text(out, header->time);
    put_text(out, header->origin);
    put_names(out, header->via);
    put_text(out, header->tag);
}

static void take_header(BinaryReader *in, LcrHeader *header)
{
    enum { SCN, SUB, SEQ, HAS_PREV, PREV_SCN, PREV_SUB, XID, COMMIT_SCN, COMMIT_US, NUMBERS };
    uint64_t numbers[NUMBERS];
    memcpy(numbers, take_bytes(in, sizeof numbers), sizeof numbers);
    header->position = (Position){.scn = numbers[SCN], .sub = numbers[SUB]};
    header->seq = numbers[SEQ];
    header->has_prev = numbers[HAS_PREV];
    header->prev = (Position){.scn = numbers[PREV_SCN], .sub = numbers[PREV_SUB]};
    header->xid = numbers[XID];
    header->last_commit = (SourceCommit){.scn = numbers[COMMIT_SCN], .time_us = numbers[COMMIT_US]};
    header->time = take_text(in);
    header->origin = take_text(in);
    header->via = take_names(in);
    header->tag = take_text(in);
}

/* `changes` is for scratch. */
static void take_changes(BinaryReader *in, Buffer *changes, PackedTransaction *transaction)
{
    changes->length = 0;
    for (;; transaction->change_count++) {
        bool is_row = take_tag(in, TAG_ROW);
        if (!is_row && !take_tag(in, TAG_OTHER))
            break;
        PackedChange change = is_row ? take_row(in) : take_other(in);
        buffer_add(changes, &change, sizeof change);
    }
    transaction->changes = arena_copy(in->arena, changes->data, changes->length);
    transaction->header.last = *take_bytes(in, 1) == *TAG_LAST;
}

static void put_start(Buffer *out, const LcrHeader *header)
{
    buffer_add_string(out, TAG_MESSAGE);
    buffer_add(out, &header->epoch, sizeof header->epoch);
    put_text(out, header->stream);
    put_text(out, header->source);
}

static LcrHeader take_start(BinaryReader *in)
{
    LcrHeader shared = {0};
    take_bytes(in, strlen(TAG_MESSAGE));
    memcpy(&shared.epoch, take_bytes(in, sizeof shared.epoch), sizeof shared.epoch);
    shared.stream = take_text(in);
    shared.source = take_text(in);
    return shared;
}

bool packed_is_binary(const char *data, size_t length)
{
    return length && *data == *TAG_MESSAGE;
}

bool packed_binary_read(const char *data, size_t length, PackedMessage *message, Error *err)
{
    Arena *arena = packed_message_arena(message);
    const char *copy = arena_text(arena, data, length);
    BinaryReader in = {.at = copy, .end = copy + length, .arena = arena};
    LcrHeader shared = take_start(&in);
    while (take_tag(&in, TAG_TEMPLATE))
        buffer_add(&in.templates, &(const Lcr *){take_template(&in)}, sizeof(const Lcr *));

    Buffer transactions = {0};
    Buffer changes = {0};
    for (; take_tag(&in, TAG_TRANSACTION); message->transaction_count++) {
        PackedTransaction transaction = {.header = shared};
        take_header(&in, &transaction.header);
        take_changes(&in, &changes, &transaction);
        buffer_add(&transactions, &transaction, sizeof transaction);
    }
    assert(in.at == in.end && message->transaction_count);
    message->transactions = arena_copy(arena, transactions.data, transactions.length);
    buffer_free(&transactions);
    buffer_free(&changes);
    buffer_free(&in.templates);
    return packed_message_finish(message, err);
}

const PackedWriter PACKED_BINARY_WRITER = {
    .begin = put_start,
    .template = put_template,
    .between = "",
    .begin_transaction = put_transaction,
    .row = put_row,
    .other = put_other,
    .end_part = TAG_MORE,
    .end_transaction = TAG_LAST,
    .end = "",
};
