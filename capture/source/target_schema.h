/* Closes the gap between copy-schema and the beginning of the stream, whose DDL neither carries.
 * The target gets that DDL just before the slot is created. Creating a slot waits for open
 * transactions, so a migration can still commit in between. The source's schema is therefore read
 * again afterwards, and if it has changed, the slot is given up and both steps are repeated.
 * Thread: capture's. */
#pragma once
#include "common/transport/transport.h"

/* It lasts as long as the process. */
typedef struct {
    const Transport *transport;
    uint64_t digest; /* Of the source's schema as the target has it, or 0 if that is not known. */
    int restarts;
} TargetSchema;

/* Capture does not depend on the target, so this fails only if it is cancelled. */
bool target_schema_catch_up(TargetSchema *schema, const Config *config, const Cancel *cancel,
                            Error *err);
/* Call it once the slot exists. Fails with ERROR_CONTENTION if the stream must begin again. */
bool target_schema_confirm(TargetSchema *schema, const Config *config, const Cancel *cancel,
                           Error *err);
