#include "apply/execute/task_rows.h"
#include "common/memory.h"
#include "tests/support/model.h"

#include <criterion/criterion.h>

static Binder *binder;
static Txn *txn;
static Plan plan;

static void set_up(void)
{
    binder = binder_new();
    txn = txn_new(&(TxnMemory){0});
}

static void tear_down(void)
{
    plan_free(&plan);
    txn_free(txn);
    binder_free(binder);
}

TestSuite(plan, .init = set_up, .fini = tear_down);

static void add(ModelTable table, const char *content)
{
    txn_add(txn, model_bind(binder, &MODEL_TABLE[table], content, &txn->arena));
}

static void make_plan(bool exact)
{
    plan_begin(&plan, exact);
    for (const BoundChange *change = txn->changes; change; change = change->next)
        plan_add(&plan, change);
}

/* Such as "insert(1 a)(2 b) update(c 1)", with each row's parameters. */
static const char *coalesced(void)
{
    Buffer text = {0};
    make_plan(false);
    for (PlanStep step; plan_next(&plan, &step);) {
        buffer_format(&text, "%s%s", text.length ? " " : "", step.stmt->action);
        for (size_t i = 0; i < step.count; i++) {
            for (size_t k = 0; k < step.stmt->parameter_count; k++)
                buffer_format(&text, "%s%s", k ? " " : "(",
                              step.rows[i].values[k] ? step.rows[i].values[k] : "NULL");
            buffer_add_char(&text, ')');
        }
    }
    const char *copy = arena_string(&txn->arena, buffer_string(&text));
    buffer_free(&text);
    return copy;
}

Test(plan, updates_coalesce_into_the_insert_and_keep_what_they_do_not_carry)
{
    add(ENTRY, "'op':'insert','key':['id'],'new':{'id':1,'amount':10,'big':'x'}");
    add(ENTRY, "'op':'insert','key':['id'],'new':{'id':2,'amount':20,'big':'y'}");
    add(ENTRY, "'op':'update','key':['id'],'new':{'id':1,'amount':11}");
    add(ENTRY, "'op':'update','key':['id'],'new':{'id':2,'amount':21,'big':null}");
    cr_assert_str_eq(coalesced(), "insert(1 11 x)(2 21 NULL)");
    cr_assert_str_eq(txn->changes->values[1], "10", "the exact path still needs the original");
}

Test(plan, coalesced_updates_compare_the_first_old_values)
{
    add(ENTRY, UPDATE_FROM("'id':1,'amount':10", "'id':1,'amount':11"));
    add(ENTRY, UPDATE_FROM("'id':1,'amount':11", "'id':1,'amount':12"));
    cr_assert_str_eq(coalesced(), "update(12 1 10)");
}

Test(plan, a_delete_or_a_key_change_ends_a_rows_coalescing)
{
    add(ENTRY, "'op':'update','key':['id'],'new':{'id':1,'amount':1}");
    add(ENTRY, "'op':'update','key':['id'],'old':{'id':1},'new':{'id':2,'amount':2}");
    add(ENTRY, "'op':'update','key':['id'],'new':{'id':2,'amount':3}");
    add(ENTRY, "'op':'delete','key':['id'],'old':{'id':2}");
    add(ENTRY, "'op':'insert','key':['id'],'new':{'id':2,'amount':4}");
    cr_assert_str_eq(coalesced(), "update(1 1) update(2 2 1) update(3 2) delete(2) insert(2 4)");
}

#define BAG_INSERT(id) "'op':'insert','key':[],'new':{'id':" #id "}"
#define BAG_UPDATE(old, new) "'op':'update','key':[],'old':{'id':" #old "},'new':{'id':" #new "}"
#define BAG_DELETE(id) "'op':'delete','key':[],'old':{'id':" #id "}"

Test(plan, a_keyless_table_gets_only_its_net_changes)
{
    static const char *const changes[] = {
        BAG_INSERT(1),    BAG_INSERT(1),    BAG_DELETE(1),    BAG_UPDATE(1, 2), BAG_DELETE(1),
        BAG_UPDATE(3, 4), BAG_UPDATE(6, 7), BAG_UPDATE(4, 5), BAG_DELETE(7),    BAG_UPDATE(3, 5)};
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        add(BAG, changes[i]);
    cr_assert_str_eq(coalesced(), "delete(1)(6) update(5 3)(5 3) insert(2)");
}

Test(plan, a_keyless_row_that_comes_and_goes_needs_no_step)
{
    add(BAG, BAG_INSERT(1));
    add(BAG, BAG_DELETE(1));
    cr_assert_str_eq(coalesced(), "");
}

Test(plan, equal_inserts_share_a_step_where_duplicates_are_refused)
{
    TargetTable strict = MODEL_TABLE[BAG];
    strict.refuses_duplicates = true;
    static const char *const changes[] = {BAG_INSERT(1), BAG_INSERT(1), BAG_UPDATE(2, 3),
                                          BAG_UPDATE(3, 4), BAG_UPDATE(5, 6)};
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        txn_add(txn, model_bind(binder, &strict, changes[i], &txn->arena));
    cr_assert_str_eq(coalesced(), "update(3 2)(6 5) insert(1)(1) update(4 3)");
}

Test(plan, nothing_passes_a_change_that_fires_a_trigger)
{
    TargetTable watched = MODEL_TABLE[ACCOUNT];
    watched.fires_triggers = true;
    add(ENTRY, "'op':'insert','key':['id'],'new':{'id':1,'amount':1}");
    txn_add(txn,
            model_bind(binder, &watched, "'op':'delete','key':['id'],'old':{'id':9}", &txn->arena));
    add(ENTRY, "'op':'update','key':['id'],'new':{'id':1,'amount':2}");
    cr_assert_str_eq(coalesced(), "insert(1 1) delete(9) update(2 1)");
}

/* Returns the table that refused a row, or NULL. A step runs as one statement, unless `singly`
 * asks for a statement for each row and the step allows it. */
static const TargetTable *run_plan(Model *model, bool exact, bool singly, size_t *steps)
{
    make_plan(exact);
    for (PlanStep step; plan_next(&plan, &step); ++*steps) {
        bool together = !singly || step.needs_one_statement;
        if (together && !model_apply_together(model, &step, NULL))
            return step.stmt->table;
        for (size_t i = 0; !together && i < step.count; i++)
            if (!model_apply(model, step.stmt, step.rows[i].values))
                return step.stmt->table;
    }
    return NULL;
}

typedef enum {
    AS_THE_SOURCE,
    WITHOUT_INDEXES,
    WITH_DECLARED_KEYS,
    WITHOUT_DUPLICATES,
    VARIANTS
} Variant;

static void define_tables(TargetTable *tables, Variant variant)
{
    static const char *id[] = {"id"};
    static const TableRule declared = {.key_columns = {.names = id, .count = 1}, .compares = true};
    for (ModelTable t = 0; t < MODEL_TABLES; t++) {
        tables[t] = MODEL_TABLE[t];
        tables[t].refuses_duplicates = variant == WITHOUT_DUPLICATES;
        if (variant == WITHOUT_INDEXES || variant == WITH_DECLARED_KEYS)
            tables[t].constraint_count = 0;
        if (variant == WITH_DECLARED_KEYS && t != BAG)
            tables[t].rule = &declared;
    }
}

/* Loses a row, or doubles one that no index forbids. */
static void damage(Model *model, const TargetTable *tables, Random *random)
{
    ModelTable table = one_in(random, 2) ? BAG : random_below(random, MODEL_TABLES);
    size_t *count = &model->counts[table];
    if (!*count)
        return;
    ModelRow *row = &model->rows[table][random_below(random, *count)];
    if (tables[table].constraint_count || one_in(random, 2))
        *row = model->rows[table][--*count];
    else
        model->rows[table][(*count)++] = *row;
}

typedef struct {
    size_t exact_steps, coalesced_steps;
    unsigned passed, refused;
} Tally;

static void compare_plans(ModelSource *source, Variant variant, bool damaged, Tally *tally)
{
    Random *random = source->random;
    Model exact = source->model;
    if (damaged)
        damage(&exact, source->tables, random);
    Model merged = exact;
    txn_free(txn);
    txn = txn_new(&(TxnMemory){0});
    for (unsigned count = 1 + random_below(random, 100); count > 0; count--)
        model_change(source, txn);
    unsigned seed = (unsigned)random->seed;
    bool is_refused = run_plan(&exact, true, true, &tally->exact_steps);
    if (!damaged && (is_refused ? variant != WITHOUT_DUPLICATES
                                : model_hash(&exact) != model_hash(&source->model)))
        cr_assert_fail("seed %u: the exact path differs from the source", seed);
    const TargetTable *refusing =
        run_plan(&merged, false, one_in(random, 2), &tally->coalesced_steps);
    /* Only a second unique index may refuse what the exact plan accepts, and that plan then runs.
     */
    if (refusing
            ? !is_refused && (refusing != &source->tables[ACCOUNT] || !refusing->constraint_count)
            : is_refused || model_hash(&merged) != model_hash(&exact))
        cr_assert_fail("seed %u: the coalesced plan differs", seed);
    tally->passed += !refusing;
    tally->refused += is_refused;
}

Test(plan, coalesced_equals_exact_on_random_changes)
{
    enum { SEEDS = 150, BATCHES = 20 };
    TargetTable tables[VARIANTS][MODEL_TABLES];
    for (Variant variant = 0; variant < VARIANTS; variant++) {
        Tally tally = {0};
        define_tables(tables[variant], variant);
        for (unsigned seed = 0; seed < SEEDS; seed++) {
            Random random = {.seed = seed};
            ModelSource source = {.random = &random,
                                  .binder = binder,
                                  .tables = tables[variant],
                                  .bag_spread = seed % 5 < 2 ? 6 : 0,
                                  .full_identity = seed % 3 == 0,
                                  .spread = seed % 2 ? 8 : 200};
            for (int batch = 0; batch < BATCHES; batch++)
                compare_plans(&source, variant, batch % 2, &tally);
        }
        cr_assert_gt(tally.passed, SEEDS * BATCHES / 4,
                     "too few plans ran for this to show anything");
        cr_assert_gt(tally.refused, SEEDS, "too few plans failed for this to show anything");
        cr_assert_lt(tally.coalesced_steps, tally.exact_steps * 6 / 10,
                     "too little was coalesced for this to show anything");
    }
}

/* What the checks of a batch get to see. */
typedef struct {
    Model model;
    uint64_t
        key_changes; /* A sum of hashes: of a transaction, and a foreign key's old and new value. */
    uint64_t checked_states[64]; /* The model at each check. */
    size_t check_count;
} CheckedBatch;

/* `seq` is the number of the transaction. */
static void note_key_change(CheckedBatch *batch, const PlanRow *row, const ModelRow *old)
{
    const StatementTemplate *stmt = row->stmt;
    uint16_t column = stmt->table->id == MODEL_TABLE[ACCOUNT].id ? ID : REF;
    const char *new = stmt->kind == CHANGE_DELETE ? "" : old->cells[column];
    for (size_t i = 0; i < stmt->set.count; i++)
        if (stmt->set.at[i] == column)
            new = row->values[i] ? row->values[i] : "";
    if (strcmp(old->cells[column], new) != 0)
        batch->key_changes +=
            hash_string(row->values[stmt->parameter_count - 1],
                        hash_string(new, hash_string(old->cells[column], stmt->table->id)));
}

static bool run_task(CheckedBatch *batch, const Task *task, bool exact)
{
    task_rows_plan(&plan, task, exact);
    for (PlanStep step; plan_next(&plan, &step);) {
        ModelRow old[MODEL_ROWS * 2];
        if (!model_apply_together(&batch->model, &step, old))
            return false;
        if (step.stmt->reports_violation)
            batch->checked_states[batch->check_count++] = model_hash(&batch->model);
        for (size_t i = 0; step.stmt->records_for_checks && i < step.count; i++)
            note_key_change(batch, &step.rows[i], &old[i]);
    }
    return true;
}

/* Makes `txn` a list of transactions with deferred checks. Changes from `first_late` on are late.
 */
static void make_checked_batch(ModelSource *source, size_t count, size_t first_late)
{
    txn_free(txn);
    Txn **link = &txn;
    for (size_t number = 1, changes = 0; number <= count; number++, link = &(*link)->next) {
        Txn *one = *link = txn_new(&(TxnMemory){0});
        one->head.failed = one_in(source->random, 60);
        for (unsigned n = 1 + random_below(source->random, 3); n > 0; n--)
            model_change(source, one);
        txn_add(one, binder_check(binder, "check", "shared check", &one->arena));
        for (BoundChange *change = one->changes; change; change = change->next) {
            change->late = changes++ >= first_late;
            if (change->stmt->records_for_checks)
                change->values[change->stmt->parameter_count - 1] =
                    arena_format(&one->arena, "%zu", number);
        }
    }
}

static bool has_state(const CheckedBatch *batch, uint64_t state)
{
    for (size_t i = 0; i < batch->check_count; i++)
        if (batch->checked_states[i] == state)
            return true;
    return false;
}

Test(plan, a_shared_check_sees_whole_transactions_and_every_change_to_a_foreign_key)
{
    enum { SEEDS = 1000, TXNS = 30 };
    TargetTable tables[MODEL_TABLES];
    define_tables(tables, AS_THE_SOURCE);
    for (ModelTable t = 0; t < MODEL_TABLES; t++)
        tables[t].has_deferred_checks = tables[t].enforces_foreign_keys = t != MEASURE;
    tables[BAG].constraints = &tables[ENTRY].constraints[1];
    tables[BAG].constraint_count = 1;
    size_t passed = 0;
    size_t checks = 0;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        Random random = {.seed = seed};
        ModelSource source = {.random = &random,
                              .binder = binder,
                              .tables = tables,
                              .full_identity = seed % 3 == 0,
                              .spread = seed % 2 ? 8 : 200};
        make_checked_batch(&source, TXNS, 0);
        CheckedBatch exact = {.model = source.model};
        CheckedBatch shared = exact;
        make_checked_batch(&source, TXNS, random_below(&random, 4 * TXNS));
        cr_assert(
            run_task(&exact, &(Task){.first = txn, .txn_count = TXNS, .rows = ROWS_ALL}, true));
        if (!run_task(&shared, &(Task){.first = txn, .txn_count = TXNS, .rows = ROWS_EARLY},
                      false) ||
            !run_task(&shared, &(Task){.first = txn, .txn_count = TXNS, .rows = ROWS_LATE}, false))
            continue;
        bool ok = shared.key_changes == exact.key_changes && shared.check_count &&
                  shared.checked_states[shared.check_count - 1] == model_hash(&source.model);
        for (size_t i = 0; i < shared.check_count; i++)
            ok &= has_state(&exact, shared.checked_states[i]);
        cr_assert(ok, "seed %u", seed);
        passed++;
        checks += shared.check_count;
    }
    cr_assert_gt(passed, SEEDS / 2);
    cr_assert_lt(checks, passed * TXNS / 4);
}
