#include "rules/name.h"

/* Stands for a wildcard in a parsed pattern. No UTF-8 text has this byte. */
static const char ANY = '\xff';

static bool is_bare(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '$' || c == '*' || ((unsigned char)c >= 0x80 && c != ANY);
}

/* Takes a name, quoted or not or partly so, and moves past it. Returns NULL if there is none. */
static const char *take_part(const char **text, Arena *arena)
{
    const char *in = *text;
    char *part = arena_alloc(arena, strlen(in) + 1);
    char *out = part;
    bool quoted = false;
    for (; *in && (quoted || *in == '"' || is_bare(*in)); in++) {
        if (*in == '"' && !(quoted && in[1] == '"'))
            quoted = !quoted;
        else if (quoted)
            *out++ = *(*in == '"' ? ++in : in);
        else if (*in == '*')
            *out++ = ANY;
        else
            *out++ = (char)(*in >= 'A' && *in <= 'Z' ? *in + ('a' - 'A') : *in);
    }
    *out = '\0';
    *text = in;
    return quoted || out == part ? NULL : part;
}

static bool refuse(const char *text, const char *what, Error *err)
{
    error_set(err, ERROR_USAGE, "'%s' is not the name of a %s", text, what);
    return FAIL_HINT(err, "Spell it as in SQL, with double quotes around a name that has capitals, "
                          "spaces or punctuation.");
}

bool name_parse(const char *text, Arena *arena, const char **name, Error *err)
{
    const char *rest = text;
    *name = take_part(&rest, arena);
    return (*name && !*rest && !strchr(*name, ANY)) || refuse(text, "column", err);
}

bool name_parse_pattern(const char *text, Arena *arena, TablePattern *pattern, Error *err)
{
    const char *rest = text;
    *pattern = (TablePattern){.table = take_part(&rest, arena)};
    if (pattern->table && *rest == '.') {
        rest++;
        pattern->schema = pattern->table;
        pattern->table = take_part(&rest, arena);
    }
    return (pattern->table && !*rest) || refuse(text, "table", err);
}

static bool part_matches(const char *pattern, const char *name)
{
    const char *after_wildcard = NULL;
    const char *resume = NULL;
    while (*name) {
        if (*pattern == ANY) {
            after_wildcard = ++pattern;
            resume = name;
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (after_wildcard) {
            pattern = after_wildcard;
            name = ++resume;
        } else {
            return false;
        }
    }
    while (*pattern == ANY)
        pattern++;
    return !*pattern;
}

bool name_matches(TablePattern pattern, LcrTable table)
{
    return (!pattern.schema || part_matches(pattern.schema, table.schema)) &&
           part_matches(pattern.table, table.table);
}

bool name_is_exact(TablePattern pattern)
{
    return pattern.schema && !strchr(pattern.schema, ANY) && !strchr(pattern.table, ANY);
}
