#include "common/buffer.h"

#include "common/memory.h"

#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_BYTES = 256, KEPT_BYTES = 2 * 1024 * 1024 };

/* Once this is inlined across files, GCC 14 takes the size of one call's allocation for that of the
 * next, and warns of an overflow that cannot happen. It is the rare path anyway. */
__attribute__((noinline)) void buffer_grow(Buffer *buffer, size_t extra)
{
    size_t needed = buffer->length + extra + 1;
    size_t doubled = buffer->capacity ? buffer->capacity * 2 : SMALLEST_BYTES;
    buffer->capacity = doubled > needed ? doubled : needed;
    buffer->data = memory_resize(buffer->data, buffer->capacity);
}

void buffer_add_decimal(Buffer *buffer, uint64_t value)
{
    char digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    buffer_add(buffer, digits + start, sizeof digits - start);
}

void buffer_vformat(Buffer *buffer, const char *format, va_list args)
{
    va_list measure;
    va_copy(measure, args);
    size_t length = (size_t)vsnprintf(NULL, 0, format, measure);
    va_end(measure);
    vsnprintf(buffer_reserve(buffer, length), length + 1, format, args);
    buffer->length += length;
}

void buffer_format(Buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vformat(buffer, format, args);
    va_end(args);
}

const char *buffer_string(Buffer *buffer)
{
    *buffer_reserve(buffer, 0) = '\0';
    return buffer->data;
}

void buffer_clear(Buffer *buffer)
{
    if (buffer->capacity > KEPT_BYTES)
        buffer_free(buffer);
    buffer->length = 0;
}

void buffer_free(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){0};
}
