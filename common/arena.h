/* Many allocations with one lifetime. A zeroed Arena is empty and ready. Thread: its owner. */
#pragma once
#include <stddef.h>

typedef struct ArenaBlock ArenaBlock;

typedef struct ArenaHold ArenaHold;

typedef struct {
    ArenaBlock *block;
    ArenaBlock *shared; /* Its oldest block, if arena_split() shares that with another arena. */
    ArenaHold *holds;   /* See arena_hold(). */
    char *next;
    size_t room; /* Bytes left at `next`. */
    size_t size; /* Bytes held, for memory budgets. */
} Arena;

/* The slow path of arena_alloc(). */
void arena_grow(Arena *arena, size_t min_bytes);

/* Returns memory that is not zeroed, aligned for pointers and 64-bit integers. */
__attribute__((returns_nonnull)) static inline void *arena_alloc(Arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (!arena->block || arena->room < size)
        arena_grow(arena, size);
    arena->room -= size;
    arena->next += size;
    return arena->next - size;
}

void *arena_zalloc(Arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *data, size_t size) __attribute__((returns_nonnull));
/* Copies `length` bytes and ends them with a NUL. */
char *arena_text(Arena *arena, const char *text, size_t length) __attribute__((returns_nonnull));
char *arena_string(Arena *arena, const char *string) __attribute__((returns_nonnull));
char *arena_format(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Returns an empty arena that takes over the unused part of the current block, so that a long
 * series of small arenas is contiguous and seldom calls malloc(). The two arenas may be freed in
 * any order, by any threads. */
Arena arena_split(Arena *arena);
/* Frees every allocation, but keeps one block of ordinary size for the next ones. */
void arena_reset(Arena *arena);
void arena_free(Arena *arena);

/* An arena with several owners, which may be in different threads. The last one frees it. */
typedef struct SharedArena SharedArena;

/* The caller is the first owner. It alone may allocate, and only until there is another. */
SharedArena *shared_arena_new(void);
Arena *shared_arena_memory(SharedArena *shared);
/* Accepts NULL. */
void shared_arena_release(SharedArena *shared);
/* Makes `arena` an owner of `shared` until it is reset or freed. The size of `shared` counts toward
 * that of the first arena to hold it. Thread: the first owner's. */
void arena_hold(Arena *arena, SharedArena *shared);

#define ARENA_NEW(arena, Type, count) ((Type *)arena_zalloc(arena, sizeof(Type) * (count)))
