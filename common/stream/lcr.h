/* The logical change record, as docs/lcr.md defines it, and its JSON form. An Lcr borrows
 * everything that it points to. Pure. */
#pragma once
#include "common/arena.h"
#include "common/buffer.h"
#include "common/error.h"

enum { LCR_VERSION = 1, LCR_LONGEST_STREAM = 64 };

/* Names a transaction, and strictly increases along a stream. */
typedef struct {
    uint64_t scn;
    uint64_t sub;
} Position;

static inline bool position_before(Position a, Position b)
{
    return a.scn < b.scn || (a.scn == b.scn && a.sub < b.sub);
}

static inline bool position_equal(Position a, Position b)
{
    return a.scn == b.scn && a.sub == b.sub;
}

typedef enum {
    LCR_INSERT,
    LCR_UPDATE,
    LCR_DELETE,
    LCR_TRUNCATE,
    LCR_COPY_BEGIN,
    LCR_COPY,
    LCR_COPY_END,
    LCR_HEARTBEAT,
    LCR_OTHER, /* Only `op_name` tells which. */
} LcrOp;

typedef enum { VALUE_NULL, VALUE_STRING, VALUE_NUMBER, VALUE_BOOLEAN } ValueKind;

typedef struct {
    const char *name;
    const char *text; /* NULL for NULL. Ends with a NUL if it was decoded. */
    size_t length;
    ValueKind kind;
} LcrValue;

/* In these lists, a NULL pointer means that the record lacks the field. */
typedef struct {
    LcrValue *values;
    size_t count;
} LcrRow;

typedef struct {
    const char **names;
    size_t count;
} LcrNames;

typedef struct {
    const char *schema;
    const char *table;
} LcrTable;

typedef struct {
    const char *stream;
    uint64_t epoch;
    Position position;
    uint64_t seq;
    bool has_prev;
    Position prev;
    bool last;

    const char *source;
    uint64_t xid; /* 0 in a transaction that capture made up. */
    const char *time;
    LcrOp op;
    const char *op_name; /* Set by decoding. */
    const char *schema;
    const char *table;
    LcrNames key;
    LcrRow old;
    LcrRow new;
    LcrNames unchanged; /* update: the columns that `new` lacks. */
    LcrTable *tables;   /* truncate */
    size_t table_count;
    LcrNames columns; /* copy_begin */
    uint64_t rows;    /* copy_end */

    uint64_t piece;
    uint64_t piece_count; /* 0 in a whole record. */
    const char *data;     /* This piece of the whole record's text. */
} Lcr;

const char *lcr_op_name(LcrOp op);
LcrOp lcr_op_named(const char *name);
/* From PostgreSQL's text for a value of the type with that OID, or NULL. */
LcrValue lcr_value(const char *name, uint32_t type, const char *text, size_t length);
bool lcr_names_include(LcrNames list, const char *name);
/* Finds a column in a row, or returns NULL. */
const LcrValue *lcr_find(const LcrRow *row, const char *name);

/* Writing takes three steps, because capture learns only later whether a record is the last. The
 * header is what the pieces of a record share. */
void lcr_write_header(Buffer *out, const Lcr *lcr);
void lcr_write_content(Buffer *out, const Lcr *lcr);
void lcr_write_end(Buffer *out, bool last);
/* Writes a JSON object. */
void lcr_write_row(Buffer *out, const LcrRow *row);
/* Writes a JSON string. */
void lcr_write_string(Buffer *out, const char *text, size_t length);

/* Reads any valid record into `arena`, and checks that it has what its `op` needs. */
bool lcr_decode(const char *json, size_t length, Arena *arena, Lcr *lcr, Error *err);
/* The two decoders behind it. The first is fast, and declines all but the form that we write
 * ourselves. The second uses jansson, and defines what is right. */
bool lcr_scan(const char *json, size_t length, Arena *arena, Lcr *lcr);
bool lcr_parse(const char *json, size_t length, Arena *arena, Lcr *lcr, Error *err);
