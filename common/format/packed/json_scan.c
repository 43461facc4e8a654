/* The fast reader of format 2, for the canonical form. Like format 1's, it never reports an error:
 * it declines whatever it does not expect, and json_parse.c then decides. */
#include "common/format/lcr_json/scan.h"
#include "common/format/packed/message.h"

#define CANONICAL_START "{\"v\":2,\"stream\":"

/* jansson allows a message 2,048 levels, of which a change's own start four levels down. */
enum { DEEPEST_CHANGE = 64 };

typedef struct {
    Scanner scanner;
    LcrHeader shared; /* What all the transactions have in common. */
    Lcr *templates;
    size_t template_count;
    /* Of all the transactions. It moves as it grows, so they point into it only at the end. */
    PackedChange *changes;
    size_t change_count;
} MessageScanner;

bool packed_json_is_canonical(const char *data, size_t length)
{
    return length >= strlen(CANONICAL_START) &&
           memcmp(data, CANONICAL_START, strlen(CANONICAL_START)) == 0;
}

static bool scan_templates(MessageScanner *m)
{
    Scanner *s = &m->scanner;
    if (!scan_literal(s, ",\"templates\":["))
        return false;
    if (scan_literal(s, "]"))
        return true;
    do {
        Error ignored;
        m->templates = scan_make_room(s, m->templates, m->template_count, sizeof *m->templates);
        Lcr *template = &m->templates[m->template_count++];
        if (!scan_template(s, template) || !lcr_check(template, &ignored))
            return false;
    } while (scan_literal(s, ","));
    return scan_literal(s, "]");
}

static bool scan_row(MessageScanner *m, PackedChange *change)
{
    Scanner *s = &m->scanner;
    uint64_t number;
    if (!scan_number(s, &number) || number >= m->template_count)
        return false;
    change->template = &m->templates[number];
    change->values = packed_values_new(change->template, s->arena);
    size_t count = packed_value_count(change->template);
    for (size_t i = 0; i < count; i++)
        if (!scan_literal(s, ",") || !scan_value(s, &change->values[i]))
            return false;
    return scan_literal(s, "]");
}

/* Only finds where the object ends. Format 1's reader validates it later. */
static bool scan_other(Scanner *s, PackedChange *change)
{
    const char *start = s->at;
    size_t depth = 1;
    bool in_string = false;
    if (!scan_literal(s, "{\"op\":"))
        return false;
    for (; depth && depth < DEEPEST_CHANGE && *s->at; s->at++) {
        char c = *s->at;
        if (c == '\\' && s->at[1])
            s->at++;
        else if (c == '"')
            in_string = !in_string;
        else if (!in_string && (c == '{' || c == '['))
            depth++;
        else if (!in_string && (c == '}' || c == ']'))
            depth--;
    }
    change->template = NULL;
    change->text = arena_text(s->arena, start, (size_t)(s->at - start));
    return !depth && s->at[-1] == '}';
}

static bool scan_transaction(MessageScanner *m, PackedTransaction *transaction)
{
    Scanner *s = &m->scanner;
    *transaction = (PackedTransaction){.header = m->shared};
    if (!scan_literal(s, "{") || !scan_position(s, &transaction->header) ||
        !scan_origin(s, &transaction->header) || !scan_literal(s, ",\"changes\":["))
        return false;
    do {
        m->changes = scan_make_room(s, m->changes, m->change_count, sizeof *m->changes);
        PackedChange *change = &m->changes[m->change_count++];
        transaction->change_count++;
        if (!(scan_literal(s, "[") ? scan_row(m, change) : scan_other(s, change)))
            return false;
    } while (scan_literal(s, ","));
    if (!scan_literal(s, "]"))
        return false;
    transaction->header.last = scan_literal(s, ",\"last\":true");
    return scan_literal(s, "}");
}

static bool scan_transactions(MessageScanner *m, PackedMessage *message)
{
    Scanner *s = &m->scanner;
    if (!scan_literal(s, ",\"transactions\":["))
        return false;
    do {
        message->transactions = scan_make_room(s, message->transactions, message->transaction_count,
                                               sizeof *message->transactions);
        if (!scan_transaction(m, &message->transactions[message->transaction_count++]))
            return false;
    } while (scan_literal(s, ","));
    for (size_t i = 0, first = 0; i < message->transaction_count; i++) {
        message->transactions[i].changes = m->changes + first;
        first += message->transactions[i].change_count;
    }
    return scan_literal(s, "]");
}

bool packed_json_scan(const char *json, size_t length, PackedMessage *message)
{
    Arena *arena = packed_message_arena(message);
    char *copy = arena_text(arena, json, length);
    MessageScanner m = {.scanner = {.at = copy, .end = copy + length, .arena = arena}};
    Scanner *s = &m.scanner;
    Error ignored;
    if (!scan_literal(s, CANONICAL_START) || !scan_text(s, &m.shared.stream) ||
        !scan_literal(s, ",\"epoch\":") || !scan_number(s, &m.shared.epoch))
        return false;
    if (scan_literal(s, ",\"source\":") && !scan_text(s, &m.shared.source))
        return false;
    if (!scan_templates(&m) || !scan_transactions(&m, message))
        return false;
    return scan_literal(s, "}") && s->at == s->end && packed_message_finish(message, &ignored);
}
