/* Allocation that aborts when memory runs out, so that callers need no failure path. Whatever
 * grows with the input therefore has a bound of its own. Thread: any. */
#pragma once
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Returns zeroed memory. */
void *memory_new(size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *old, size_t size) __attribute__((returns_nonnull));
/* Returns `items` with room for `count + 1` of them, and updates `capacity`. */
void *memory_grow(void *items, size_t count, size_t *capacity, size_t item_size)
    __attribute__((returns_nonnull));

/* Makes malloc() keep what is freed, since fresh pages cost more than most of our work on them...
 */
void memory_keep(void);
/* ...until this gives it back. For a thread to call whenever it has waited in vain. */
void memory_trim(void);
