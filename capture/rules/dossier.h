/* What a table is like today, beside what capture noted when it last judged it by the rules. */
#pragma once
#include "capture/rules/name_history.h"
#include "common/pg/outline.h"

typedef enum { TABLE_UNKNOWN, TABLE_NEW, TABLE_SENT, TABLE_COPIED, TABLE_EXCLUDED } TableState;

/* As millrace.capture_table spells them. */
extern const char *const TABLE_STATES[TABLE_EXCLUDED + 1];

/* Where a table under FULL got its key. Zeros if that is not known to matter. */
typedef struct {
    uint64_t scn;
    uint64_t xid;
} KeyBirth;

typedef struct {
    uint32_t relid;
    const char *label;
    const char *stamp;
    bool published;
    Outline now;
    Outline merged; /* The same, with the dropped columns and the former ancestors of `known`. */
    const char *merged_json;
    NameHistory history;

    TableState state;
    Outline known;
    uint64_t rules;
    bool judged; /* Else the event trigger enrolled it, or nothing has. */
    uint64_t shape;
    bool guarded;
    LcrNames past_outputs;
    KeyBirth key_birth;
} Dossier;

/* With `relid` 0, reads those of all the tables that need something done. Else it reads one, which
 * lacks `label` and `stamp`. */
bool dossier_read(Pg *pg, const char *capture, uint32_t relid, Arena *arena, Dossier **list,
                  size_t *count, Error *err);
/* How `past_outputs` spells a name. */
const char *dossier_output(const Lcr *lcr, Arena *arena);
