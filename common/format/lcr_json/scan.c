/* The fast reader, for rows, messages, heartbeats and pieces in the canonical form. It unescapes
 * strings in place, in a copy of the record that ends with a NUL. It never reports an error: it
 * declines whatever it does not expect, and parse.c then decides. */
#include "common/format/lcr_json/scan.h"

#include "common/format/lcr_text.h"
#include "common/text.h"

#include <ctype.h>

enum {
    FIRST_LIST_ITEMS = 16,
    MOST_DIGITS = 18,
    NAME_FILTER_WORDS = 64,
    LARGEST_CACHE_BYTES = 8 * 1024 * 1024,
};

bool scan_number(Scanner *s, uint64_t *number)
{
    const char *start = s->at;
    uint64_t sum = 0;
    while (*s->at >= '0' && *s->at <= '9')
        sum = sum * 10 + (uint64_t)(*s->at++ - '0');
    *number = sum;
    ptrdiff_t digits = s->at - start;
    return digits == 1 || (digits > 1 && digits <= MOST_DIGITS && *start != '0');
}

/* Returns the length of the UTF-8 sequence at `p`, or 0 if it is malformed. */
static size_t utf8_length(const unsigned char *p)
{
    if (p[0] < 0xC2 || p[0] > 0xF4)
        return 0;
    size_t length = 2 + (size_t)(p[0] >= 0xE0) + (size_t)(p[0] >= 0xF0);
    for (size_t i = 1; i < length; i++)
        if ((p[i] & 0xC0) != 0x80)
            return 0;
    bool overlong = (p[0] == 0xE0 && p[1] < 0xA0) || (p[0] == 0xF0 && p[1] < 0x90);
    bool no_character = (p[0] == 0xED && p[1] > 0x9F) || (p[0] == 0xF4 && p[1] > 0x8F);
    return overlong || no_character ? 0 : length;
}

/* Decodes the escape at `in` to `*c`, and returns its length, or 0. */
static size_t unescape(const char *in, char *c)
{
    static const char letters[] = "\"\\bfnrt";
    static const char special[] = "\"\\\b\f\n\r\t";
    const char *found = in[1] ? strchr(letters, in[1]) : NULL;
    if (found) {
        *c = special[found - letters];
        return 2;
    }
    if (strncmp(in, "\\u00", 4) != 0 || (in[4] != '0' && in[4] != '1') ||
        !isxdigit((unsigned char)in[5]))
        return 0;
    int low = in[5] <= '9' ? in[5] - '0' : (in[5] | 0x20) - 'a' + 10;
    *c = (char)((in[4] - '0') * 16 + low);
    return *c ? 6 : 0;
}

static inline bool is_plain(char c)
{
    return (unsigned char)(c - 0x20) < 0x60 && c != '"' && c != '\\';
}

static bool scan_string(Scanner *s, const char **text, size_t *length)
{
    if (*s->at != '"')
        return false;
    char *start = s->at + 1;
    char *in = start + text_plain_span(start, (size_t)(s->end - start));
    char *out = in;
    while (*in != '"') {
        size_t taken;
        if (is_plain(*in)) {
            *out++ = *in;
            taken = 1;
        } else if (*in == '\\') {
            taken = unescape(in, out++);
        } else {
            taken = utf8_length((unsigned char *)in);
            memmove(out, in, taken);
            out += taken;
        }
        if (!taken)
            return false;
        in += taken;
    }
    *out = '\0';
    *text = start;
    *length = (size_t)(out - start);
    s->at = in + 1;
    return true;
}

bool scan_text(Scanner *s, const char **text)
{
    size_t length;
    return scan_string(s, text, &length);
}

bool scan_value(Scanner *s, LcrValue *value)
{
    if (*s->at == '"') {
        value->kind = VALUE_STRING;
        return scan_string(s, &value->text, &value->length);
    }
    char *start = s->at;
    uint64_t number;
    if (scan_literal(s, "null"))
        return true;
    if (scan_literal(s, "true") || scan_literal(s, "false"))
        value->kind = VALUE_BOOLEAN;
    else if (scan_literal(s, "-") ? scan_number(s, &number) && number != 0
                                  : scan_number(s, &number))
        value->kind = VALUE_NUMBER;
    else
        return false;
    /* Moving the value one byte back, onto the colon or comma before it, makes room for a NUL. */
    value->length = (size_t)(s->at - start);
    value->text = memmove(start - 1, start, value->length);
    s->at[-1] = '\0';
    return true;
}

void *scan_make_room(Scanner *s, void *items, size_t count, size_t item_size)
{
    if (!items)
        return arena_alloc(s->arena, FIRST_LIST_ITEMS * item_size);
    if (count < FIRST_LIST_ITEMS || (count & (count - 1)) != 0)
        return items;
    return memcpy(arena_alloc(s->arena, 2 * count * item_size), items, count * item_size);
}

static bool scan_names(Scanner *s, LcrNames *list)
{
    list->names = arena_alloc(s->arena, FIRST_LIST_ITEMS * sizeof *list->names);
    if (scan_literal(s, "]"))
        return true;
    do {
        list->names = scan_make_room(s, list->names, list->count, sizeof *list->names);
        if (!scan_text(s, &list->names[list->count++]))
            return false;
    } while (scan_literal(s, ","));
    return scan_literal(s, "]");
}

/* A Bloom filter of the names so far spares most columns a search of the row. */
static bool is_repeated(const LcrRow *row, const char *name, uint64_t *filter)
{
    uint32_t hash = 0;
    for (const char *c = name; *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    uint64_t *word = &filter[hash / 64 % NAME_FILTER_WORDS];
    uint64_t bit = UINT64_C(1) << hash % 64;
    bool suspect = *word & bit;
    *word |= bit;
    return suspect && lcr_find(row, name);
}

/* Reads an object, or with `has_values` false the list of names that a template has instead. */
static inline bool scan_columns(Scanner *s, bool has_values, LcrRow *row)
{
    uint64_t filter[NAME_FILTER_WORDS] = {0};
    if (!scan_literal(s, has_values ? "{" : "["))
        return false;
    row->values = arena_alloc(s->arena, FIRST_LIST_ITEMS * sizeof *row->values);
    if (scan_literal(s, has_values ? "}" : "]"))
        return true;
    do {
        row->values = scan_make_room(s, row->values, row->count, sizeof *row->values);
        LcrValue *value = &row->values[row->count];
        *value = (LcrValue){0};
        if (!scan_text(s, &value->name) || is_repeated(row, value->name, filter))
            return false;
        if (has_values && !(scan_literal(s, ":") && scan_value(s, value)))
            return false;
        row->count++;
    } while (scan_literal(s, ","));
    return scan_literal(s, has_values ? "}" : "]");
}

static bool scan_pair(Scanner *s, uint64_t *first, uint64_t *second)
{
    return scan_number(s, first) && scan_literal(s, ",") && scan_number(s, second) &&
           scan_literal(s, "]");
}

bool scan_position(Scanner *s, LcrHeader *header)
{
    if (!scan_literal(s, "\"scn\":") || !scan_number(s, &header->position.scn))
        return false;
    if (scan_literal(s, ",\"sub\":") && !scan_number(s, &header->position.sub))
        return false;
    if (!scan_literal(s, ",\"seq\":") || !scan_number(s, &header->seq))
        return false;
    header->has_prev = scan_literal(s, ",\"prev\":[");
    if (header->has_prev && !scan_pair(s, &header->prev.scn, &header->prev.sub))
        return false;
    return !scan_literal(s, ",\"last_commit\":[") ||
           scan_pair(s, &header->last_commit.scn, &header->last_commit.time_us);
}

bool scan_origin(Scanner *s, LcrHeader *header)
{
    return (!scan_literal(s, ",\"xid\":") || scan_number(s, &header->xid)) &&
           (!scan_literal(s, ",\"time\":") || scan_text(s, &header->time)) &&
           (!scan_literal(s, ",\"origin\":") || scan_text(s, &header->origin)) &&
           (!scan_literal(s, ",\"via\":[") || scan_names(s, &header->via)) &&
           (!scan_literal(s, ",\"tag\":") || scan_text(s, &header->tag));
}

static bool scan_header(Scanner *s, LcrHeader *header)
{
    return scan_literal(s, "{\"v\":1,\"stream\":") && scan_text(s, &header->stream) &&
           scan_literal(s, ",\"epoch\":") && scan_number(s, &header->epoch) &&
           scan_literal(s, ",") && scan_position(s, header) &&
           (!scan_literal(s, ",\"source\":") || scan_text(s, &header->source)) &&
           scan_origin(s, header);
}

static bool scan_table(Scanner *s, LcrTable *name)
{
    return scan_text(s, &name->schema) && scan_literal(s, ",\"table\":") &&
           scan_text(s, &name->table) && scan_literal(s, "}");
}

static bool scan_money(Scanner *s, LcrRowChange *row)
{
    uint64_t places;
    LcrRow layouts = {0};
    if (!scan_number(s, &places) ||
        (scan_literal(s, ",\"money\":") && !scan_columns(s, true, &layouts)))
        return false;
    json_record_set_money_layouts(row, &layouts);
    return json_record_set_money_places(row, places);
}

static bool scan_subject(Scanner *s, Lcr *lcr)
{
    return (!scan_literal(s, ",\"schema\":") || scan_text(s, &lcr->schema)) &&
           (!scan_literal(s, ",\"table\":") || scan_text(s, &lcr->table)) &&
           (!scan_literal(s, ",\"root\":{\"schema\":") || scan_table(s, &lcr->root)) &&
           (!scan_literal(s, ",\"renamed_from\":{\"schema\":") ||
            scan_table(s, &lcr->renamed_from)) &&
           (!scan_literal(s, ",\"former\":[") || scan_names(s, &lcr->former));
}

static bool scan_column_types(Scanner *s, const LcrColumns **out)
{
    LcrRow types = {0};
    LcrNames not_null = {0};
    if (!scan_columns(s, true, &types) || !scan_literal(s, ",\"not_null\":[") ||
        !scan_names(s, &not_null))
        return false;
    LcrColumn *items = ARENA_NEW(s->arena, LcrColumn, types.count);
    size_t listed = 0;
    for (size_t i = 0; i < types.count; i++) {
        const LcrValue *type = &types.values[i];
        if (type->kind != VALUE_STRING)
            return false;
        items[i] = (LcrColumn){.name = type->name, .type = type->text};
        items[i].not_null = listed < not_null.count && !strcmp(not_null.names[listed], type->name);
        listed += items[i].not_null;
    }
    *out = arena_copy(s->arena, &(LcrColumns){.items = items, .count = types.count},
                      sizeof(LcrColumns));
    return listed == not_null.count;
}

static bool scan_column_types_if_any(Scanner *s, ColumnTypeCache *cache, Lcr *lcr)
{
    const char *start = s->at;
    if (!scan_literal(s, ",\"column_types\":"))
        return true;
    if (!cache)
        return scan_column_types(s, &lcr->column_types);
    uint64_t table = hash_string(lcr->table, hash_string(lcr->schema, 0));
    const LcrColumns *known = map_get(&cache->by_table, table).pointer;
    if (known && known->json_length <= (size_t)(s->end - start) &&
        memcmp(start, known->json, known->json_length) == 0) {
        s->at += known->json_length - (size_t)(s->at - start);
        lcr->column_types = known;
        return true;
    }
    if (!scan_column_types(s, &lcr->column_types))
        return false;
    LcrColumns *kept = (LcrColumns *)lcr_columns_copy(lcr->column_types, &cache->arena);
    lcr_columns_prepare(kept, &cache->arena);
    map_put(&cache->by_table, table)->pointer = kept;
    return true;
}

void column_type_cache_trim(ColumnTypeCache *cache)
{
    if (cache->arena.size > LARGEST_CACHE_BYTES)
        column_type_cache_free(cache);
}

void column_type_cache_free(ColumnTypeCache *cache)
{
    map_free(&cache->by_table);
    arena_free(&cache->arena);
}

static inline bool scan_row_change(Scanner *s, bool has_values, ColumnTypeCache *cache, Lcr *lcr)
{
    LcrRowChange *row = lcr_row(lcr);
    bool ok = (!scan_literal(s, ",\"key\":[") || scan_names(s, &row->key)) &&
              (!scan_literal(s, ",\"old\":") || scan_columns(s, has_values, &row->old)) &&
              (!scan_literal(s, ",\"new\":") || scan_columns(s, has_values, &row->new)) &&
              (!scan_literal(s, ",\"unchanged\":[") || scan_names(s, &row->unchanged)) &&
              (!scan_literal(s, ",\"money_places\":") || scan_money(s, row));
    if (!ok)
        return false;
    row->awaits_copy = scan_literal(s, ",\"again\":true");
    return scan_column_types_if_any(s, cache, lcr);
}

static bool scan_message(Scanner *s, LcrMessage *message)
{
    return (!scan_literal(s, ",\"prefix\":") || scan_text(s, &message->prefix)) &&
           (!scan_literal(s, ",\"content\":") || scan_text(s, &message->content.text));
}

static bool scan_op_and_subject(Scanner *s, Lcr *lcr)
{
    const char *op_name;
    if (!scan_literal(s, "\"op\":") || !scan_text(s, &op_name))
        return false;
    lcr->op = lcr_op_named(op_name);
    return scan_subject(s, lcr);
}

/* It leaves any other field unread, which makes the caller decline the record. */
static bool scan_change(Scanner *s, ColumnTypeCache *cache, Lcr *lcr)
{
    if (!scan_literal(s, ",") || !scan_op_and_subject(s, lcr))
        return false;
    if (lcr_op_is_row(lcr->op))
        return scan_row_change(s, true, cache, lcr);
    if (lcr->op == LCR_MESSAGE)
        return scan_message(s, lcr_message(lcr));
    return lcr->op != LCR_OTHER;
}

bool scan_template(Scanner *s, Lcr *lcr)
{
    *lcr = (Lcr){0};
    return scan_literal(s, "{") && scan_op_and_subject(s, lcr) && lcr_op_is_row(lcr->op) &&
           scan_row_change(s, false, NULL, lcr) && scan_literal(s, "}");
}

static bool scan_piece(Scanner *s, Piece *piece)
{
    return scan_pair(s, &piece->index, &piece->count) && piece->index < piece->count &&
           scan_literal(s, ",\"data\":") && scan_text(s, &piece->data);
}

bool json_record_scan(const char *json, size_t length, ColumnTypeCache *cache, Arena *arena,
                      Lcr *lcr, Piece *piece)
{
    char *copy = arena_text(arena, json, length);
    Scanner s = {.at = copy, .end = copy + length, .arena = arena};
    *lcr = (Lcr){0};
    *piece = (Piece){0};
    if (!scan_header(&s, &lcr->header) || !scan_change(&s, cache, lcr))
        return false;
    if (scan_literal(&s, ",\"piece\":[") && !scan_piece(&s, piece))
        return false;
    lcr->header.last = scan_literal(&s, ",\"last\":true");
    return scan_literal(&s, "}") && s.at == s.end;
}
