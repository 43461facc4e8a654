#include "common/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

static void *checked(void *memory, size_t size)
{
    if (!memory) {
        fprintf(stderr, "millrace: out of memory (%zu bytes wanted)\n", size);
        abort();
    }
    return memory;
}

void *memory_new(size_t size)
{
    return checked(calloc(1, size ? size : 1), size);
}

void *memory_resize(void *old, size_t size)
{
    return checked(realloc(old, size ? size : 1), size);
}

void *memory_grow(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = count < 8 ? 16 : count * 2;
    return memory_resize(items, *capacity * item_size);
}

enum { KEPT_BYTES = 64 * 1024 * 1024, LARGEST_KEPT_BLOCK = 8 * 1024 * 1024 };

void memory_keep(void)
{
    mallopt(M_TRIM_THRESHOLD, KEPT_BYTES);
    mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK);
    /* malloc_trim() leaves the end of every heap but the first. */
    mallopt(M_ARENA_MAX, 1);
}

void memory_trim(void)
{
    malloc_trim(0);
}
