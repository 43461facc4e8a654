#include "common/arena.h"

#include "common/buffer.h"
#include "common/memory.h"

#include <stdlib.h>
#include <string.h>

/* Most arenas hold one small transaction, so blocks start small and double. */
enum { FIRST_BLOCK_BYTES = 960, LARGEST_BLOCK_BYTES = 64 * 1024, ALIGNMENT = 8 };

struct ArenaBlock {
    ArenaBlock *previous;
    size_t capacity;
    size_t used;
    char data[];
};

static void add_block(Arena *arena, size_t wanted)
{
    size_t capacity = arena->size < FIRST_BLOCK_BYTES ? FIRST_BLOCK_BYTES : arena->size;
    if (capacity > LARGEST_BLOCK_BYTES)
        capacity = LARGEST_BLOCK_BYTES;
    if (capacity < wanted)
        capacity = wanted;
    ArenaBlock *block = memory_resize(NULL, sizeof *block + capacity);
    *block = (ArenaBlock){.previous = arena->block, .capacity = capacity};
    arena->block = block;
    arena->size += capacity;
}

void *arena_alloc(Arena *arena, size_t size)
{
    size = (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (!arena->block || arena->block->capacity - arena->block->used < size)
        add_block(arena, size);
    void *memory = arena->block->data + arena->block->used;
    arena->block->used += size;
    return memory;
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
    if (!kept || kept->capacity > LARGEST_BLOCK_BYTES) {
        arena_free(arena);
        return;
    }
    arena->block = kept->previous;
    arena_free(arena);
    *kept = (ArenaBlock){.capacity = kept->capacity};
    *arena = (Arena){.block = kept, .size = kept->capacity};
}

void arena_free(Arena *arena)
{
    while (arena->block) {
        ArenaBlock *previous = arena->block->previous;
        free(arena->block);
        arena->block = previous;
    }
    arena->size = 0;
}
