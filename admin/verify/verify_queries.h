/* The SQL for two sets of rows that should be equal: what a target table is expected to hold, and
 * what it does hold. Usually the expected rows are the source table's. Where rules or types change
 * values, they are derived: put through the rules into a temporary table on the target, so that
 * both sides have the same text representation. Thread: the verifier's. */
#pragma once

#include "admin/verify/verify_money.h"

/* Parts of a query over one side, whose table has the alias t. */
typedef struct {
    Pg *pg;
    const char *from; /* Ends in a WHERE clause. */
    const char *key_hash;
    const char *row_hash;
    const char *key_json;
    const char *version;
    const char *kept; /* As in RowAllowance. */
    /* Conditions for the keys in the JSON array $1, whose hashes are the array $2. */
    const char *lookup; /* May use an index. */
    const char *search; /* Reads every row, and so finds any key. */
} SideQueries;

/* Everything that it points to is borrowed, or in the session's arena. */
typedef struct {
    AdminSession *session;
    const TableMapping *mapping;
    const Destination *destination;
    Pg *scratch; /* A second connection to the target, opened if rows are derived. */
    RowAllowance allowance;
    const char *missing; /* What the target lacks, or NULL. If set, nothing below is valid. */
    TableDef source_table;
    LcrNames columns; /* The target's columns that are compared. */
    LcrNames types;
    const char **origins;
    /* The key that LCRs carry, or else the primary key, if all of it is among the columns. If it is
     * empty, whole rows are compared. */
    LcrNames key;
    VerifyMoney money;
    bool is_derived;
    bool has_unstorable_amount; /* Deriving failed on money that the target cannot hold. */
    /* If rows are derived and the rules leave the key alone: a condition on the source's rows for
     * the keys in a JSON array, up to that array. Else NULL. */
    const char *source_lookup;
    bool holds_few; /* The temporary table exists, and has only some keys. */
    SideQueries expected;
    SideQueries actual;
} VerifyQueries;

VerifyQueries verify_queries_new(AdminSession *session, const TableMapping *mapping,
                                 const Destination *destination, Pg *scratch);
/* Reads both tables' definitions, and builds the SQL or sets `missing`. */
bool verify_queries_prepare(VerifyQueries *queries, Error *err);
/* Fills the temporary table anew, if the expected rows are derived: with all rows, or at least with
 * those of `keys`, a JSON array. */
bool verify_queries_derive(VerifyQueries *queries, const char *keys, Error *err);
