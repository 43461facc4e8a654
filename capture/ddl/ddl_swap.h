/* Adds to DDL what readers need in order to follow renamed and swapped tables (tables/swap.h).
 * Thread: capture's. */
#pragma once
#include "capture/publish/publisher.h"
#include "capture/tables/table_sync.h"

/* Sets the statement's former names. Before the DROP of a table that is being replaced, publishes a
 * statement that saves its rows. At the definition of a table that was swapped in, requests its
 * copy. `relid` may be 0. `may_be_swap` is false for a definition that is sent for another reason.
 */
bool ddl_swap_prepare(TableSync *sync, Publisher *publisher, uint32_t relid, bool may_be_swap,
                      Lcr *lcr, Arena *arena, Error *err);

/* An event has no relid for a partitioned table, nor for one that it drops (`is_gone`). Finds the
 * table that had the LCR's name at `scn`, or 0. */
bool ddl_swap_find_relid(Source *source, const Lcr *lcr, uint64_t scn, bool is_gone,
                         uint32_t *relid, Error *err);
