#include "common/arena.h"

#include "common/buffer.h"
#include "common/memory.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Most arenas are small, so blocks start small and double. */
enum { FIRST_BLOCK_BYTES = 960, LARGEST_BLOCK_BYTES = 64 * 1024 };

struct ArenaBlock {
    ArenaBlock *previous;
    size_t capacity;
    atomic_size_t references; /* How many arenas use the block. Different threads may free them. */
    char data[];
};

struct SharedArena {
    Arena memory; /* Holds this struct too. */
    atomic_size_t owners;
    bool is_counted;
};

struct ArenaHold {
    ArenaHold *previous;
    SharedArena *shared;
};

void arena_grow(Arena *arena, size_t min_bytes)
{
    size_t capacity = arena->size < FIRST_BLOCK_BYTES ? FIRST_BLOCK_BYTES : arena->size;
    if (capacity > LARGEST_BLOCK_BYTES || arena->shared)
        capacity = LARGEST_BLOCK_BYTES;
    if (capacity < min_bytes)
        capacity = min_bytes;
    ArenaBlock *block = memory_resize(NULL, sizeof *block + capacity);
    *block = (ArenaBlock){.previous = arena->block, .capacity = capacity, .references = 1};
    *arena = (Arena){.block = block,
                     .shared = arena->shared,
                     .holds = arena->holds,
                     .next = block->data,
                     .room = capacity,
                     .size = arena->size + capacity};
}

Arena arena_split(Arena *arena)
{
    /* An oversized block is not shared, so that it is freed along with the value that needed it. */
    if (!arena->block || arena->block->capacity > LARGEST_BLOCK_BYTES)
        return (Arena){0};
    Arena successor = {.block = arena->block,
                       .shared = arena->block,
                       .next = arena->next,
                       .room = arena->room,
                       .size = arena->room};
    assert(arena->room <= arena->size);
    arena->block->references++;
    arena->size -= arena->room;
    arena->room = 0;
    return successor;
}

void *arena_zalloc(Arena *arena, size_t size)
{
    return memset(arena_alloc(arena, size), 0, size);
}

void *arena_copy(Arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_text(Arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *arena_string(Arena *arena, const char *string)
{
    return arena_text(arena, string, strlen(string));
}

char *arena_format(Arena *arena, const char *format, ...)
{
    Buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vformat(&text, format, args);
    va_end(args);
    char *copy = arena_text(arena, text.data, text.length);
    buffer_free(&text);
    return copy;
}

void arena_reset(Arena *arena)
{
    ArenaBlock *kept = arena->block;
    if (!kept || kept->capacity > LARGEST_BLOCK_BYTES || kept == arena->shared ||
        kept->references > 1) {
        arena_free(arena);
        return;
    }
    arena->block = kept->previous;
    arena_free(arena);
    kept->previous = NULL;
    *arena =
        (Arena){.block = kept, .next = kept->data, .room = kept->capacity, .size = kept->capacity};
}

void arena_free(Arena *arena) /* NOLINT(misc-no-recursion): a shared arena holds no other. */
{
    Arena freed = *arena; /* The Arena itself may be allocated in one of its blocks. */
    *arena = (Arena){0};
    for (const ArenaHold *hold = freed.holds; hold; hold = hold->previous)
        shared_arena_release(hold->shared);
    for (ArenaBlock *block = freed.block, *previous; block; block = previous) {
        previous = block == freed.shared ? NULL : block->previous;
        if (--block->references == 0)
            free(block);
    }
}

SharedArena *shared_arena_new(void)
{
    Arena memory = {0};
    SharedArena *shared = ARENA_NEW(&memory, SharedArena, 1);
    shared->memory = memory;
    shared->owners = 1;
    return shared;
}

Arena *shared_arena_memory(SharedArena *shared)
{
    return &shared->memory;
}

void shared_arena_release(SharedArena *shared) /* NOLINT(misc-no-recursion) */
{
    if (shared && --shared->owners == 0)
        arena_free(&shared->memory);
}

void arena_hold(Arena *arena, SharedArena *shared)
{
    if (arena->holds && arena->holds->shared == shared)
        return;
    ArenaHold *hold = arena_alloc(arena, sizeof *hold);
    *hold = (ArenaHold){.previous = arena->holds, .shared = shared};
    arena->holds = hold;
    shared->owners++;
    if (!shared->is_counted)
        arena->size += shared->memory.size;
    shared->is_counted = true;
}
