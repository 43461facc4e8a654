/* Format 1: each message is one JSON object, which docs/lcr.md defines. This header is private to
 * common/format/ and its tests. Pure.
 *
 * write.c writes the canonical form, which has no spaces and a fixed order of fields. scan.c reads
 * the common records in that form quickly, and declines all others. parse.c reads any record with
 * jansson, and defines what is correct. */
#pragma once
#include "common/buffer.h"
#include "common/change/lcr.h"
#include "common/map.h"

enum { LCR_VERSION = 1 };

/* The fields of a record that depend on its op, under their names in the JSON. Several ops use one
 * name for different things, and a user may write any field with any op. */
struct LcrAsRead {
    LcrRowChange row; /* key, old, new, unchanged, money_places and money. */
    LcrNames upstream;
    LcrNames columns;
    LcrTableList tables;
    uint64_t rows;
    bool again;
    LcrOmissions omissions; /* omits, omits_some and kept_when. */
    LcrNames missed;
    const char *prefix;
    LcrContent content; /* content and binary. */
    const char *problem;
    const char *value;
    const char *command;
    const char *sql;
    const char *current_schema;
    const char *user;
    LcrRow settings;
    bool skipped;
    LcrTableList used_by;
    LcrNames types;
    LcrNames definitions;
    bool concurrently;
    LcrTableList references;
    LcrNames foreign_keys;
    LcrTableList required; /* requires */
    const char *inner_sql;
};

/* The part of a large record's text that one message holds; see piece.h. */
typedef struct {
    uint64_t index;
    uint64_t count; /* 0 if the message is a whole record. */
    const char *data;
} Piece;

/* Fills the member of the union that belongs to `lcr->op`, and keeps `fields` in `as_read`. */
void json_record_take_fields(Lcr *lcr, const char *op_name, const LcrAsRead *fields);
/* The reverse: returns the fields to write for a change. */
LcrAsRead json_record_fields(const Lcr *lcr);
/* Gives the values of a row change the layouts from the record's field "money". */
void json_record_set_money_layouts(LcrRowChange *row, const LcrRow *layouts);
/* Returns false for more decimal places than any locale has. */
bool json_record_set_money_places(LcrRowChange *row, uint64_t places);
/* Whether a record that a user writes by hand may have the op. */
bool json_record_op_is_user_writable(LcrOp op);

/* A record is written in three steps. Each piece of a large record repeats the first, and whether
 * a record is the last of its transaction is known only after the second. */
void json_record_write_head(Buffer *out, const Lcr *lcr);
void json_record_write_body(Buffer *out, const Lcr *lcr);
void json_record_write_end(Buffer *out, bool last);
/* All three steps. */
void json_record_write(Buffer *out, const Lcr *lcr);

/* The latest column types of each table. Every row repeats them, so the scanner compares them with
 * these instead of parsing them. A zeroed one is empty. */
typedef struct {
    Map by_table;
    Arena arena;
} ColumnTypeCache;

/* Empties the cache if it has grown large. No change that borrows from it may be in use. */
void column_type_cache_trim(ColumnTypeCache *cache);
void column_type_cache_free(ColumnTypeCache *cache);

/* Reads one message into `arena` and validates it. Of a piece, `lcr` gets only the head. It borrows
 * from `cache`, which may be NULL. */
bool json_record_read(const char *json, size_t length, ColumnTypeCache *cache, Arena *arena,
                      Lcr *lcr, Piece *piece, Error *err);
/* The two readers behind it. Neither checks that the record has all that its op requires. */
bool json_record_scan(const char *json, size_t length, ColumnTypeCache *cache, Arena *arena,
                      Lcr *lcr, Piece *piece);
bool json_record_parse(const char *json, size_t length, Arena *arena, Lcr *lcr, Piece *piece,
                       Error *err);
bool json_record_check_stream(const LcrHeader *header, Error *err);

/* Parts of json_record_parse(), for format 2. The first takes a jansson object. */
struct json_t;
bool json_record_parse_header(const struct json_t *record, Arena *arena, LcrHeader *header,
                              Error *err);
/* `value` must be zeroed but for its name and its money. */
bool json_record_parse_value(const struct json_t *json, Arena *arena, LcrValue *value, Error *err);
/* Returns a new reference, or NULL. */
struct json_t *json_record_load(const char *json, size_t length, Error *err);
