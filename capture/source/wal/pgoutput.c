#include "capture/source/wal/pgoutput.h"

/* PostgreSQL counts time from 2000. */
static const int64_t POSTGRES_EPOCH_US = INT64_C(946684800) * 1000000;

/* Reading past the end gives zeros and sets `bad`, so that callers check only once. */
typedef struct {
    const char *at;
    size_t left;
    bool bad;
} WireReader;

static const char *take_bytes(WireReader *in, size_t length)
{
    if (length > in->left) {
        *in = (WireReader){.at = "", .bad = true};
        return NULL;
    }
    in->at += length;
    in->left -= length;
    return in->at - length;
}

static inline uint64_t take_integer(WireReader *in, size_t size)
{
    const char *bytes = take_bytes(in, size);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < size; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return value;
}

static const char *take_string(WireReader *in)
{
    const char *string = take_bytes(in, strnlen(in->at, in->left) + 1);
    return string ? string : "";
}

/* Each item takes at least a byte, which bounds what a wrong count can allocate. */
static size_t take_count(WireReader *in, size_t size)
{
    size_t count = take_integer(in, size);
    in->bad |= count > in->left;
    return in->bad ? 0 : count;
}

static int64_t take_time(WireReader *in)
{
    return (int64_t)(take_integer(in, 8) + (uint64_t)POSTGRES_EPOCH_US);
}

static void take_row(WireReader *in, Arena *arena, PgoutputRow *row)
{
    row->count = take_count(in, 2);
    row->datums = ARENA_NEW(arena, Datum, row->count);
    for (size_t i = 0; i < row->count; i++) {
        Datum *datum = &row->datums[i];
        uint64_t form = take_integer(in, 1);
        datum->unchanged = form == 'u';
        in->bad |= form != 'u' && form != 'n' && form != 't';
        if (form == 't') {
            datum->length = take_integer(in, 4);
            datum->text = take_bytes(in, datum->length);
        }
    }
}

static void take_change(WireReader *in, Arena *arena, PgoutputMessage *message)
{
    message->relid = (uint32_t)take_integer(in, 4);
    uint64_t part = take_integer(in, 1);
    if (message->kind != PGOUTPUT_INSERT && (part == 'K' || part == 'O')) {
        message->old_is_whole = part == 'O';
        take_row(in, arena, &message->old);
        if (message->kind == PGOUTPUT_DELETE)
            return;
        part = take_integer(in, 1);
    }
    in->bad |= part != 'N' || message->kind == PGOUTPUT_DELETE;
    take_row(in, arena, &message->new);
}

static void take_relation(WireReader *in, Arena *arena, Relation *relation)
{
    relation->relid = (uint32_t)take_integer(in, 4);
    const char *schema = take_string(in);
    relation->name.schema = *schema ? schema : "pg_catalog"; /* The protocol omits that name. */
    relation->name.table = take_string(in);
    relation->identity_is_full = take_integer(in, 1) == 'f';
    relation->column_count = take_count(in, 2);
    relation->columns = ARENA_NEW(arena, RelationColumn, relation->column_count);
    relation->key.names = ARENA_NEW(arena, const char *, relation->column_count);
    for (size_t i = 0; i < relation->column_count; i++) {
        RelationColumn *column = &relation->columns[i];
        column->in_identity = take_integer(in, 1) & 1;
        column->name = take_string(in);
        column->type = (uint32_t)take_integer(in, 4);
        column->typmod = (int32_t)take_integer(in, 4);
        if (column->in_identity && !relation->identity_is_full)
            relation->key.names[relation->key.count++] = column->name;
    }
}

static void take_truncate(WireReader *in, Arena *arena, PgoutputMessage *message)
{
    message->relid_count = take_count(in, 4);
    take_bytes(in, 1); /* CASCADE and RESTART IDENTITY; the list is complete without them. */
    message->relids = ARENA_NEW(arena, uint32_t, message->relid_count);
    for (size_t i = 0; i < message->relid_count; i++)
        message->relids[i] = (uint32_t)take_integer(in, 4);
}

bool pgoutput_parse(const char *data, size_t length, Arena *arena, PgoutputMessage *message,
                    Error *err)
{
    WireReader in = {.at = data, .left = length};
    *message = (PgoutputMessage){.kind = (PgoutputKind)take_integer(&in, 1)};
    switch (message->kind) {
    case PGOUTPUT_BEGIN:
        message->lsn = take_integer(&in, 8);
        message->wall_us = take_time(&in);
        message->xid = (uint32_t)take_integer(&in, 4);
        break;
    case PGOUTPUT_COMMIT:
        take_bytes(&in, 1 + 8); /* flags, and where the record starts */
        message->lsn = take_integer(&in, 8);
        message->wall_us = take_time(&in);
        break;
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
        take_change(&in, arena, message);
        break;
    case PGOUTPUT_RELATION:
        take_relation(&in, arena, &message->relation);
        break;
    case PGOUTPUT_TRUNCATE:
        take_truncate(&in, arena, message);
        break;
    case PGOUTPUT_MESSAGE:
        take_bytes(&in, 1 + 8); /* flags and position */
        message->prefix = take_string(&in);
        message->content.length = take_integer(&in, 4);
        message->content.text = take_bytes(&in, message->content.length);
        break;
    case PGOUTPUT_ORIGIN:
    case PGOUTPUT_TYPE:
        take_bytes(&in, in.left);
        break;
    default:
        in.bad = true;
    }
    if (!in.bad && in.left == 0)
        return true;
    return FAIL(
        err, ERROR_SETUP,
        "the source sent a pgoutput message (type 0x%02x, %zu bytes) that is not understood",
        message->kind, length);
}

uint32_t pgoutput_written_table(const char *data, size_t length)
{
    WireReader in = {.at = data, .left = length};
    uint64_t kind = take_integer(&in, 1);
    return kind == PGOUTPUT_INSERT || kind == PGOUTPUT_UPDATE ? (uint32_t)take_integer(&in, 4) : 0;
}

bool pgoutput_unwrap(const char *data, size_t length, WalEnvelope *envelope, Error *err)
{
    WireReader in = {.at = data, .left = length};
    uint64_t kind = take_integer(&in, 1);
    *envelope = (WalEnvelope){0};
    if (kind == 'w') {
        envelope->change_lsn = take_integer(&in, 8);
        take_bytes(&in, 8); /* The same again. */
        envelope->sent_us = take_time(&in);
        envelope->payload = in.at;
        envelope->length = in.left;
        in.bad |= in.left == 0;
    } else {
        envelope->sent_lsn = take_integer(&in, 8);
        take_time(&in);
        envelope->reply_wanted = take_integer(&in, 1);
        in.bad |= kind != 'k';
    }
    if (!in.bad)
        return true;
    return FAIL(err, ERROR_SETUP,
                "the source sent a replication message (%zu bytes) that is not understood", length);
}

void pgoutput_write_feedback(Buffer *out, uint64_t lsn, int64_t wall_us, bool reply_wanted)
{
    buffer_add_char(out, 'r');
    for (int i = 0; i < 3; i++) /* written, flushed, applied */
        buffer_add_big_endian(out, lsn, 8);
    buffer_add_big_endian(out, (uint64_t)(wall_us - POSTGRES_EPOCH_US), 8);
    buffer_add_char(out, (char)reply_wanted);
}
