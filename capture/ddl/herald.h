/* Turns the rows of millrace.notice, which the event trigger and note_sequences() write, into DDL
 * and sequence LCRs. Thread: capture's. */
#pragma once
#include "capture/ddl/script.h"
#include "capture/publisher.h"
#include "capture/roster.h"
#include "capture/wal/pgoutput.h"

/* Set the first three in a zeroed one. */
typedef struct {
    Source *source;
    Roster *roster;
    Publisher *publisher;
    /* If the last row has renamed a schema: its old name and its new. Else NULLs. */
    const char *old_schema;
    const char *new_schema;
    /* A client's long script comes only with its first statement in each transaction. */
    uint64_t script_scn;
    Script script;
    Arena arena;
} Herald;

/* Adds the row's LCRs, if it makes any, to the publisher's open transaction. */
bool herald_accept(Herald *herald, const PgoutputRow *row, Arena *arena, Error *err);
void herald_free(Herald *herald);
