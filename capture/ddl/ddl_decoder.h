/* Recovers DDL statements and sequence values from the rows of millrace.notice, and passes them to
 * the rules.
 *
 * Logical decoding carries no DDL. So the event trigger inserts a row and deletes it again, which
 * leaves it in the WAL at the statement's place among the transaction's changes. From that row:
 *
 * 1. ddl_event.c reads the facts that the trigger took from the catalog.
 * 2. statement_split.c picks the statement out of the text that ran.
 * 3. ddl_normalize.c and ddl_pin.c rewrite it so that it has the same effect on the target, and
 *    ddl_references.c deals with other relations that it needs and the target may lack.
 * 4. This module requests a copy of each table whose rows the target cannot reproduce
 *    (type_conversion.c), and ddl_swap.c adds former names.
 *
 * Invariants:
 * - A statement that cannot be recovered with certainty is neither guessed at nor dropped. It is
 *   published with a `problem`, and apply parks it.
 * - What a statement is about comes from its event, since the catalog may have moved on.
 *
 * The case that forces the design: a client sends a migration script as one string. The trigger
 * fires for each statement but sees only the whole string, which may also hold inserts that arrive
 * as row changes. So the trigger counts its firings and takes the statement with that number
 * (script_routines.sql), and capture checks it against the command tag. A SQL function's body, and
 * a script in WAL from 0.1.0, arrive whole and are split here.
 *
 * Rejected: running the whole string on the target, which would repeat its inserts. Also deparsing
 * the command, which needs a C extension on the source.
 *
 * Thread: capture's. */
#pragma once
#include "capture/ddl/ddl_event.h"
#include "capture/ddl/statement_split.h"
#include "capture/publish/publisher.h"
#include "capture/tables/table_sync.h"

/* Its members are private. */
typedef struct {
    Source *source;
    TableSync *sync;
    Publisher *publisher;
    /* In WAL from 0.1.0, a client's script comes only with a transaction's first statement. */
    uint64_t script_scn;
    Script script;
    Arena arena;
} DdlDecoder;

typedef struct {
    const char *from;
    const char *to;
} SchemaRename;

/* Borrows both. */
DdlDecoder ddl_decoder_new(TableSync *sync, Publisher *publisher);
void ddl_decoder_free(DdlDecoder *decoder);
/* Adds the row's LCRs, if it makes any, to the publisher's open transaction. If the statement
 * renames a schema, sets `*rename` to names in `arena`, and otherwise to NULLs. */
bool ddl_decoder_accept(DdlDecoder *decoder, DdlEventRow row, Arena *arena, SchemaRename *rename,
                        Error *err);
