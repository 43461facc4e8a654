/* Creates replication slots: the lasting one, and temporary ones for the sake of their snapshot.
 * Either waits for the source's open write transactions, and says so. Thread: capture's. */
#pragma once
#include "capture/source.h"

/* `export` may be NULL. */
bool slot_create(Source *source, Export *export, Error *err);

/* From PostgreSQL 17 on, lets standbys keep a copy of the lasting one. */
bool slot_allow_failover(Source *source, Error *err);

/* Called while creation waits, with a position that the snapshot is sure to come after. */
typedef bool SlotMeanwhile(void *context, uint64_t safe_scn, Error *err);

/* Connects `reader` and leaves it in a transaction that sees exactly the commits up to `*scn`. */
bool slot_open_snapshot(Source *source, Pg *reader, uint64_t *scn, SlotMeanwhile *meanwhile,
                        void *context, Error *err);
