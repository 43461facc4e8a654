/* A growable array of bytes. A zeroed Buffer is empty and ready. Thread: its owner. */
#pragma once
#include <assert.h>
#include <endian.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    char *data;
    size_t length;
    size_t capacity;
} Buffer;

/* The slow path of buffer_reserve(). */
void buffer_grow(Buffer *buffer, size_t extra);

/* Makes room for `extra` more bytes and returns where they go; the caller adds to `length`. */
static inline char *buffer_reserve(Buffer *buffer, size_t extra)
{
    if (!buffer->data || buffer->capacity - buffer->length <= extra)
        buffer_grow(buffer, extra);
    return buffer->data + buffer->length;
}

static inline void buffer_add(Buffer *buffer, const void *data, size_t length)
{
    memcpy(buffer_reserve(buffer, length), data, length);
    buffer->length += length;
}

static inline void buffer_add_string(Buffer *buffer, const char *string)
{
    buffer_add(buffer, string, strlen(string));
}

static inline void buffer_add_char(Buffer *buffer, char c)
{
    *buffer_reserve(buffer, 1) = c;
    buffer->length++;
}

void buffer_add_decimal(Buffer *buffer, uint64_t value);
/* Adds the low `size` bytes of `value` in network order. */
static inline void buffer_add_big_endian(Buffer *buffer, uint64_t value, size_t size)
{
    assert(size <= sizeof value);
    uint64_t bytes = htobe64(value);
    buffer_add(buffer, (const char *)&bytes + sizeof bytes - size, size);
}

void buffer_format(Buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buffer_vformat(Buffer *buffer, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));
/* Lends the content, ended by a NUL, until the next change. */
const char *buffer_string(Buffer *buffer);
/* Empties the buffer, and frees its memory if that has grown very large. */
void buffer_clear(Buffer *buffer);
void buffer_free(Buffer *buffer);
