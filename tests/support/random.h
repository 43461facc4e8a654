/* A small seeded generator, so that a property test's failure can be replayed from its seed. */
#pragma once
#include "common/map.h"

#include <stdbool.h>

typedef struct {
    uint64_t seed;
    uint64_t calls;
} Random;

static inline unsigned random_below(Random *random, size_t limit)
{
    random->calls++;
    return (unsigned)(hash_bytes(&random->calls, sizeof random->calls, random->seed) % limit);
}

static inline bool one_in(Random *random, unsigned n)
{
    return random_below(random, n) == 0;
}
