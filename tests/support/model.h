/* A toy database with just enough rules to catch a wrong order or wrong coalescing, and a random
 * source of changes to it. Its tables stand for the kinds that apply treats differently. */
#pragma once
#include "apply/bind/binder.h"
#include "apply/execute/plan.h"
#include "apply/txn.h"
#include "tests/support/random.h"

typedef enum {
    ACCOUNT, /* id PRIMARY KEY, ref UNIQUE, amount, big */
    ENTRY,   /* id PRIMARY KEY, ref REFERENCES account, amount, big */
    MEASURE, /* Equal keys may differ in text, as "3" and "3.0" do. */
    BAG,     /* No key. */
    MODEL_TABLES,
} ModelTable;

enum { ID, REF, AMOUNT, BIG, MODEL_COLUMNS };
enum { MODEL_ROWS = 48, MODEL_TEXT = 8 };

typedef struct {
    char cells[MODEL_COLUMNS][MODEL_TEXT]; /* An empty one is NULL. */
} ModelRow;

typedef struct {
    ModelRow rows[MODEL_TABLES][MODEL_ROWS];
    size_t counts[MODEL_TABLES];
} Model;

extern const TargetTable MODEL_TABLE[MODEL_TABLES];

/* These take the statements of a MODEL_TABLE, or of an altered copy of one. */

/* Returns false if the row is missing or ambiguous, or a unique value is taken. A call empties BAG.
 */
bool model_apply(Model *model, const StatementTemplate *stmt, const char *const *values);
/* Runs a step as one statement does: it finds all the rows first, and writes them in no particular
 * order. Stores the rows as they were in `old`, unless that is NULL. */
bool model_apply_together(Model *model, const PlanStep *step, ModelRow *old);
/* The same for any order of the rows. */
uint64_t model_hash(const Model *model);
bool model_has_orphan(const Model *model);

typedef struct {
    Model model;
    Random *random;
    Binder *binder;
    const TargetTable *tables; /* To bind to, in place of MODEL_TABLE. Or NULL. */
    unsigned bag_spread;       /* How many more than two values a column of BAG has. */
    bool full_identity;        /* Whether updates and deletes carry the whole old row. */
    unsigned spread;           /* How many different keys there are. */
} ModelSource;

/* Makes one valid change to the source, and adds it to `txn`. */
void model_change(ModelSource *source, Txn *txn);
/* These take an LCR written as JSON, without its header and with ' for ". */
Lcr model_lcr(const char *content, Arena *arena);
BoundChange *model_bind(Binder *binder, const TargetTable *table, const char *content,
                        Arena *arena);

#define INSERT(row) "'op':'insert','key':['id'],'new':{" row "}"
#define UPDATE(row) "'op':'update','key':['id'],'new':{" row "}"
#define UPDATE_FROM(old, row) "'op':'update','key':['id'],'old':{" old "},'new':{" row "}"
#define DELETE(old) "'op':'delete','key':['id'],'old':{" old "}"
