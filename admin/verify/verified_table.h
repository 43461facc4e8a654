/* The result of comparing one table's rows. Pure. */
#pragma once

#include "admin/table_mapping.h"

#include <jansson.h>

typedef enum {
    VERIFY_EQUAL,
    VERIFY_DIFFERENT,
    VERIFY_INCOMPLETE, /* Some of its rows could not be judged, and no other differs. */
    VERIFY_SKIPPED,    /* None of its rows could be judged. */
    VERIFY_FAILED,
} VerifyState;

typedef enum { DIFFERENCE_MISSING, DIFFERENCE_EXTRA, DIFFERENCE_CHANGED } DifferenceKind;

typedef struct {
    DifferenceKind kind;
    LcrNames columns;    /* Of the key. Without a key there is one, "row", with the row's text. */
    const char **values; /* For each column; NULL for NULL. */
} KeyDifference;

typedef struct {
    const TableMapping *mapping;
    const Destination *destination; /* NULL if the rules pass only changes to its rows. */
    const char *table;
    const char *target_table;
    int64_t bytes;     /* Its size on the source, roughly. */
    const char *stamp; /* See verification_record.h. */

    VerifyState state;
    const char *reason; /* Why its rows were not compared, or NULL. The rest is then zero. */
    int64_t rows;       /* That the target should have. */
    int64_t differences;
    bool has_more;             /* `differences` and `undecided` are lower bounds. */
    int64_t changing;          /* Keys that changed too often to be compared. */
    int64_t undecided;         /* Keys that differ in a way that may be intended... */
    const char *why_undecided; /* ...for this reason. */
    int64_t kept;              /* Keys that the rules keep on the target after their deletion. */
    KeyDifference *keys;
    size_t key_count;
} VerifiedTable;

typedef struct {
    VerifiedTable *items;
    size_t count;
} VerifiedTables;

/* Lists the tables whose rows the stream carries, of those `mappings` that are `chosen`, which may
 * be NULL for all. */
VerifiedTables verified_tables_list(const TableMapping *mappings, size_t count, const bool *chosen,
                                    Arena *arena);
size_t verified_tables_count(VerifiedTables tables, VerifyState state);
const char *verify_state_name(VerifyState state);
const char *verify_difference_name(DifferenceKind kind);
/* Returns a new array. */
json_t *verified_tables_json(VerifiedTables tables);
