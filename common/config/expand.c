#include "common/config/expand.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { LARGEST_FILE_MB = 8, LARGEST_FILE_BYTES = LARGEST_FILE_MB * 1024 * 1024 };

static const char NAME_CHARACTERS[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

bool expand_read_file(const char *path, Buffer *out, Error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL(err, ERROR_USAGE, "could not open \"%s\": %s", path, strerror(errno));
    size_t start = out->length;
    do {
        char *room = buffer_reserve(out, BUFSIZ);
        out->length += fread(room, 1, BUFSIZ, file);
    } while (!feof(file) && !ferror(file) && out->length - start <= LARGEST_FILE_BYTES);
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        return FAIL(err, ERROR_USAGE, "could not read \"%s\": %s", path, strerror(failure));
    if (out->length - start > LARGEST_FILE_BYTES)
        return FAIL(err, ERROR_USAGE, "\"%s\" is larger than the limit of %d MB", path,
                    LARGEST_FILE_MB);
    return true;
}

const char *expand_path(const char *path, const char *named_in, Arena *arena)
{
    const char *slash = strrchr(named_in, '/');
    int folder_length = *path != '/' && slash ? (int)(slash + 1 - named_in) : 0;
    return arena_format(arena, "%.*s%s", folder_length, named_in, path);
}

static bool add_file(const char *name, const char *named_in, Buffer *out, Error *err)
{
    Arena arena = {0};
    const char *path = expand_path(name, named_in, &arena);
    size_t start = out->length;
    bool ok = expand_read_file(path, out, err);
    if (ok && memchr(out->data + start, '\0', out->length - start))
        ok = FAIL(err, ERROR_USAGE, "\"%s\" holds a NUL byte; save it as UTF-8 text", path);
    /* Editors end a file with a line break, which is no part of the secret in it. */
    while (ok && out->length > start && strchr("\r\n", out->data[out->length - 1]))
        out->length--;
    arena_free(&arena);
    return ok;
}

static bool add_variable(char *reference, Buffer *out, Error *err)
{
    char *rest = reference + strspn(reference, NAME_CHARACTERS);
    const char *fallback = strncmp(rest, ":-", 2) == 0 ? rest + 2 : NULL;
    if (rest == reference || (*rest && !fallback) || (fallback && strstr(fallback, "${"))) {
        /* The text may be part of a password, so it is not repeated. */
        error_set(err, ERROR_USAGE, "a ${...} here is not understood");
        return FAIL_HINT(err,
                         "Write ${VAR}, ${VAR:-default} or ${file:PATH}, or $${ for a plain ${.");
    }
    *rest = '\0';
    const char *value = getenv(reference);
    if (fallback && (!value || !*value))
        value = fallback;
    if (!value) {
        error_set(err, ERROR_USAGE, "environment variable %s is not set", reference);
        return FAIL_HINT(err, "Set it, or give a default: ${%s:-default}.", reference);
    }
    buffer_add_string(out, value);
    return true;
}

bool expand_value(const char *value, const char *named_in, Buffer *out, Error *err)
{
    bool ok = true;
    Buffer reference = {0};
    while (ok && *value) {
        if (strncmp(value, "$${", 3) == 0) {
            buffer_add_string(out, "${");
            value += 3;
        } else if (strncmp(value, "${", 2) != 0) {
            buffer_add_char(out, *value++);
        } else if (!strchr(value, '}')) {
            error_set(err, ERROR_USAGE, "a ${ is not closed");
            ok = FAIL_HINT(err, "Add the }, or write $${ for a plain ${.");
        } else {
            size_t length = strcspn(value + 2, "}");
            buffer_clear(&reference);
            buffer_add(&reference, value + 2, length);
            value += length + 3;
            ok = strncmp(buffer_string(&reference), "file:", 5) == 0
                     ? add_file(reference.data + 5, named_in, out, err)
                     : add_variable(reference.data, out, err);
            if (ok && out->length > LARGEST_FILE_BYTES)
                ok = FAIL(err, ERROR_USAGE, "the value expands past the limit of %d MB",
                          LARGEST_FILE_MB);
        }
    }
    buffer_free(&reference);
    return ok;
}
