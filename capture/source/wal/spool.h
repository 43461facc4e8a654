/* Holds one transaction's messages until its commit tells their scn: in memory while they are few,
 * and in an unnamed file under $TMPDIR beyond that. A zeroed Spool is ready. Thread: capture's. */
#pragma once
#include "common/buffer.h"
#include "common/error.h"

#include <stdio.h>

enum { SPOOL_MEMORY_BYTES = 16 * 1024 * 1024 };

typedef struct {
    const char *data;
    size_t length;
    uint64_t lsn;
} SpoolMessage;

typedef struct {
    Buffer memory; /* The oldest messages. */
    size_t taken;
    FILE *file; /* The rest. */
    bool reading_file;
} Spool;

bool spool_add(Spool *spool, SpoolMessage message, Error *err);
/* Lends the oldest message until the next call. Its `data` is NULL after the last one, and only
 * then may more be added. */
bool spool_take(Spool *spool, SpoolMessage *message, Error *err);
void spool_free(Spool *spool);
