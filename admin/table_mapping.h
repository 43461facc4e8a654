/* Which target tables the rules of both stages send a source table's rows to, and with which
 * columns. A mapping is in the caller's arena, and borrows the rule files. Pure. */
#pragma once

#include "rules/policy.h"

enum { TABLE_MAPPING_STAGES = STAGE_APPLY + 1 };

/* A target table that receives rows of the source table. */
typedef struct Destination {
    struct Destination *next;
    LcrTable stream_name;                    /* After capture's rules, and before apply's. */
    Policy policy;                           /* Apply's. */
    const Rule *rules[TABLE_MAPPING_STAGES]; /* The rule of each stage that leads here. */
    LcrTable name;
    const char *label;
    LcrNames columns;
    /* The key that LCRs carry, and the source's primary key, both as the rules leave them. Each is
     * empty if there is none, or if what arrives of it is not unique. */
    LcrNames key;
    LcrNames primary_key;
    /* For each column, the source column whose values it holds unchanged, or NULL. */
    const char **origins;
    const char *owned;      /* An SQL condition for the target's rows that come from this source. */
    bool is_handled;        /* A handler decides what is written. */
    LcrOmissions omissions; /* The changes that the rules of either stage discard. */
} Destination;

typedef struct {
    TableDef table;
    const char *label;
    Policy policy;             /* Capture's. */
    Destination *destinations; /* NULL if the table is not replicated. */
    bool has_only_changes; /* The rules pass none of its existing rows, but some changes to them. */
} TableMapping;

/* The differences between a target table and the source's present rows that the rules or handlers
 * can explain. */
typedef struct {
    const char *reason; /* NULL if they explain none. */
    bool may_lack_rows;
    bool may_have_other_values;
    bool may_have_extra_rows;
    /* An SQL condition on the row `t`: the target is meant to keep it once the source has deleted
     * it. */
    const char *kept;
} RowAllowance;

/* `rules` has a file for each stage. `source` is the pipeline's name. */
TableMapping table_mapping_plan(const RuleFile *rules, const char *source, const TableDef *table,
                                Arena *arena);
/* Returns the destination that takes the table's place, or NULL: that of its own name, or else the
 * first. */
const Destination *table_mapping_main_destination(const TableMapping *mapping);
/* Sets `*mapped` to what a copied row becomes in that table, or to NULL if it does not go there. */
bool table_mapping_map_row(const TableMapping *mapping, const Destination *destination,
                           const Lcr *row, Arena *arena, const Lcr **mapped, Error *err);
/* Whether every row arrives, and every column holds a source column's values unchanged. */
bool table_mapping_is_plain(const TableMapping *mapping, const Destination *destination);
RowAllowance table_mapping_allowance(const TableMapping *mapping, const Destination *destination,
                                     Arena *arena);
/* Whether a rule fills the column with a value that differs for each change, such as the time. */
bool table_mapping_column_varies(const Destination *destination, const char *column);
