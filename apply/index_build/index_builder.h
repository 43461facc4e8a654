/* The thread that builds postponed indexes beside the stream. It lasts as long as the process, and
 * has no connection while there is nothing to build. */
#pragma once
#include "common/config/config.h"
#include "common/pg/pg.h"

typedef struct IndexBuilder IndexBuilder;

/* Borrows `config`. */
IndexBuilder *index_builder_start(const Config *config);
/* Interrupts a build, which the next process then starts again. */
void index_builder_stop(IndexBuilder *builder);
/* Wakes the thread if the target, which `pg` is connected to, has a postponed build. Call it at
 * the start of a round and after DDL has committed. `builder` may be NULL. Thread: any. */
bool index_builder_check(IndexBuilder *builder, Pg *pg, Error *err);
