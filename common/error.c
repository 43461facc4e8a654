#include "common/error.h"

#include "common/text.h"

/* Writes the formatted text into `field`, then `separator` and `rest` unless that is empty. */
__attribute__((format(printf, 4, 0))) static void
compose(char *field, const char *separator, const char *rest, const char *format, va_list args)
{
    Buffer text = {0};
    buffer_vformat(&text, format, args);
    if (*rest)
        buffer_format(&text, "%s%s", separator, rest);
    text_copy(field, ERROR_TEXT_BYTES, buffer_string(&text));
    buffer_free(&text);
}

static void classify(Error *err, ErrorKind kind, const char *sqlstate)
{
    err->kind = kind;
    text_copy(err->sqlstate, sizeof err->sqlstate, sqlstate);
    err->constraint[0] = err->detail[0] = err->hint[0] = '\0';
}

void error_set(Error *err, ErrorKind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err->message, "", "", format, args);
    va_end(args);
    classify(err, kind, "");
}

void error_refuse(Error *err, const char *sqlstate, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err->message, "", "", format, args);
    va_end(args);
    classify(err, ERROR_DATA, sqlstate);
}

void error_context(Error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err->message, ": ", err->message, format, args);
    va_end(args);
}

void error_detail(Error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err->detail, " ", err->detail, format, args);
    va_end(args);
}

void error_hint(Error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err->hint, "", "", format, args);
    va_end(args);
}
