/* Reads a table's present definition, together with what capture stored in millrace.capture_table
 * when it last applied the rules to the table. Thread: the Source's. */
#pragma once
#include "capture/source/source.h"
#include "capture/tables/copy_state.h"
#include "capture/tables/name_history.h"
#include "common/pg/table_def.h"

/* Where a table with REPLICA IDENTITY FULL got its key, if that was under version 1 of the schema,
 * which had no millrace.column_history. Otherwise zeros. */
typedef struct {
    uint64_t scn;
    uint64_t xid;
} KeyAddedAt;

typedef struct {
    uint32_t relid;
    /* From the catalog. */
    const char *label;
    const char *catalog_fingerprint; /* Changes when the table needs a new decision. */
    bool published;
    TableDef now;    /* Without a name if the table has been dropped. */
    TableDef merged; /* The same, with the dropped columns and the former ancestors of `known`. */
    const char *merged_json;
    NameHistory history;
    KeyAddedAt key_added_at;

    /* As stored with the last decision. */
    TableCopyState state;
    TableDef known;
    uint64_t rules_version;
    bool is_as_decided; /* Its fingerprint and its definition are those of that decision. */
    bool has_decision;  /* If not, the event trigger has set the table up, or nothing has. */
    uint64_t transform_hash;
    bool hides_data;       /* Its rules transform or withhold some of its rows. */
    LcrNames past_outputs; /* The names under which readers have received its rows. */
} TableState;

typedef struct {
    TableState *tables;
    size_t count;
} TableStates;

/* Reads all existing tables that need a new decision or are not yet set up. */
bool table_state_read_outdated(Source *source, Arena *arena, TableStates *list, Error *err);
/* Reads one table, which may have been dropped, without its label and fingerprint. */
bool table_state_read(Source *source, uint32_t relid, Arena *arena, TableState *table, Error *err);
/* The same, but if the table is unknown, waits for transaction `xid` and reads it again. */
bool table_state_await(Source *source, uint32_t relid, uint64_t xid, Arena *arena,
                       TableState *table, Error *err);
/* Waits until queries see transaction `xid`, whose commit can be decoded earlier. `xid` may be 0.
 */
bool table_state_await_commit(Source *source, uint64_t xid, Error *err);

/* Returns the name of the change's table in the form that `past_outputs` has. */
const char *table_state_output(const Lcr *lcr, Arena *arena);
