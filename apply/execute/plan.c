/* Coalescing: fewer and larger statements for the same result.
 *
 * Every row of a plan has a stage, and stages run in order. They cycle through deletes, updates and
 * inserts. A change goes in the first stage of its kind after whatever it must follow. The rows of
 * one stage that share a statement make one step.
 *
 * Invariants:
 *   1. If a coalesced plan runs without an error and with the expected row counts, it leaves the
 *      same rows as the exact plan. If not, the scheduler has the exact plan run instead.
 *   2. The changes to one row run in source order, and no step has the same row twice.
 *   3. Nothing moves across a fence. A change that may read or write any row, such as a handler
 *      call or a change that fires a trigger, has a fence on both sides.
 *   4. The changes are never altered, because a retry needs them as they were.
 *
 * The case that forces the design: a backlog inserts orders 1 to 1,000, and updates each of them
 * twice. That is 3,000 statements in source order. Coalesced, each update is merged into its
 * insert, and one COPY writes the 1,000 rows. But UPDATE ... FROM unnest() handles its rows in no
 * particular order, and each only once. So changes that cannot be merged, such as an update, a
 * delete and a new insert of order 7, must go in successive stages.
 *
 * A table without a key is a multiset, and each step costs a pass over it. A change whose old row
 * an earlier change has written is merged with that one: a -> b and b -> c become a -> c, and an
 * insert and its delete become nothing. All other changes are to rows that were there before, so
 * one delete, one update and one insert, a "cycle", can run any number of them.
 *
 * The deferred checks of many transactions can be shared: they run once, after the last. A cascade
 * cannot be put off, so that check fails if one may have been due. To tell, it needs every change
 * to a foreign key's columns, which are therefore never merged away, and the transaction of each,
 * whose number takes the place of the LCR's seq.
 *
 * The price is that a value which existed only between two merged changes, or only before a shared
 * check, is never checked against the target's constraints.
 *
 * Rejected: also ordering rows by their other unique values. Two rows that swap a unique value are
 * rare, and the target refuses a wrong order, so falling back to the exact plan costs less than
 * tracking every value. Turning each row's net change into an upsert, which hides a missing or
 * changed row instead of reporting the conflict. */
#include "apply/execute/plan.h"

#include "common/memory.h"
#include "common/text.h"

#include <stdlib.h>

enum { STAGE_CYCLE = 3 };

/* For a table whose rows no hash of a key tells apart. */
typedef struct {
    uint32_t floor;
    uint32_t top;
    const StatementTemplate *last;         /* Of the latest change, if that is in no cycle. */
    uint32_t cycle;                        /* The first stage of the open cycle, or 0. */
    const StatementTemplate *cycle_update; /* The statement of that cycle's updates, or NULL. */
} TableOrder;

static uint32_t later_of(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

static uint32_t stage_for(ChangeKind kind, uint32_t earliest)
{
    return earliest + (kind + STAGE_CYCLE - earliest % STAGE_CYCLE) % STAGE_CYCLE;
}

void plan_begin(Plan *plan, bool exact)
{
    thread_owner_claim(&plan->owner);
    plan->exact = exact;
    plan->count = plan->taken = 0;
    plan->floor = plan->top = 0;
    plan->txn_number = 0;
    plan->shared_check = NULL;
    arena_reset(&plan->arena);
    map_clear(&plan->latest);
    map_clear(&plan->written);
    map_clear(&plan->tables);
}

static bool records_foreign_keys(const StatementTemplate *stmt)
{
    return stmt->records_for_checks && stmt->table->enforces_foreign_keys;
}

static const char **values_with_seq(Plan *plan, const BoundChange *change, const char *seq)
{
    size_t count = change->stmt->parameter_count;
    const char **values = arena_copy(&plan->arena, change->values, count * sizeof *values);
    values[count - 1] = seq;
    return values;
}

static PlanRow *append(Plan *plan, const BoundChange *change, uint32_t stage)
{
    const char **values = change->values;
    if (plan->txn_number && records_foreign_keys(change->stmt))
        values = values_with_seq(plan, change, arena_format(&plan->arena, "%zu", plan->txn_number));
    plan->rows = memory_grow(plan->rows, plan->count, &plan->capacity, sizeof *plan->rows);
    plan->rows[plan->count] = (PlanRow){.stmt = change->stmt,
                                        .values = values,
                                        .origin = change,
                                        .stage = stage,
                                        .number = (uint32_t)plan->count};
    plan->top = later_of(plan->top, stage);
    return &plan->rows[plan->count++];
}

void plan_fence(Plan *plan)
{
    plan->floor = plan->top + 1;
}

static void add_as_fence(Plan *plan, const BoundChange *change)
{
    append(plan, change, plan->top + 1);
    plan_fence(plan);
}

void plan_share_checks(Plan *plan, size_t txn_number)
{
    assert(!txn_number || !plan->exact);
    plan->txn_number = txn_number;
}

void plan_add_shared_check(Plan *plan)
{
    if (!plan->shared_check)
        return;
    add_as_fence(plan, plan->shared_check);
    plan->rows[plan->count - 1].is_shared_check = true;
    plan->shared_check = NULL;
}

/* Returns where the row has the value that it leaves in the column, or NULL if it has none. */
static const char *const *value_after(const PlanRow *row, uint16_t column)
{
    const ColumnList lists[] = {row->stmt->set, row->stmt->match, row->stmt->compare};
    const char **value = row->values;
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (size_t i = 0; i < lists[list].count; i++, value++)
            if (lists[list].at[i] == column)
                return value;
    return NULL;
}

static bool leaves_value(const PlanRow *row, uint16_t column, const char *value)
{
    const char *const *left = value_after(row, column);
    return left && text_same(*left, value);
}

/* Hashes the values by which a row is found before the change, or after it. No statement writes a
 * generated column, so those are left out. */
static uint64_t hash_row(const PlanRow *row, bool after, uint64_t seed)
{
    const StatementTemplate *stmt = row->stmt;
    ColumnList columns = stmt->kind == CHANGE_INSERT ? stmt->set : stmt->match;
    const char **values = row->values + (stmt->kind == CHANGE_INSERT ? 0 : stmt->set.count);
    uint64_t hash = stmt->table->id + seed;
    for (size_t i = 0, set = 0; i < columns.count; i++) {
        /* A key's columns need not be in the table's order, as those of `set` are. */
        if (i && columns.at[i] < columns.at[i - 1])
            set = 0;
        while (set < stmt->set.count && stmt->set.at[set] < columns.at[i])
            set++;
        bool is_set = after && set < stmt->set.count && stmt->set.at[set] == columns.at[i];
        if (!stmt->table->columns[columns.at[i]].generated)
            hash = hash_string(is_set ? row->values[set] : values[i], hash);
    }
    return hash;
}

/* A Map cannot hold 0, so `written` has the index + 2, or 1 for none. */
static void set_writer(Plan *plan, uint64_t hash, uint32_t index_plus_one)
{
    map_put(&plan->written, hash)->number = index_plus_one + 1;
}

static uint32_t writer_of(const Plan *plan, uint64_t hash)
{
    uint64_t number = map_get(&plan->written, hash).number;
    return number ? (uint32_t)number - 1 : 0;
}

static void remember_writer(Plan *plan, PlanRow *row, uint32_t stage)
{
    if (!row->stmt || row->stmt->kind == CHANGE_DELETE)
        return;
    uint64_t hash = hash_row(row, true, stage);
    row->equal_row = writer_of(plan, hash);
    set_writer(plan, hash, row->number + 1);
}

static uint64_t hash_old_row(const BoundChange *change, uint32_t stage)
{
    return hash_row(&(PlanRow){.stmt = change->stmt, .values = change->values}, false, stage);
}

static TableOrder *order_of(Plan *plan, const TargetTable *table)
{
    MapValue *slot = map_put(&plan->tables, table->id);
    if (!slot->pointer)
        slot->pointer = ARENA_NEW(&plan->arena, TableOrder, 1);
    return slot->pointer;
}

/* Consecutive inserts share a stage. So do consecutive changes that search for their rows, unless
 * one needs what another writes. If two of them spell one key differently, the row count tells. */
static void add_in_table_order(Plan *plan, const BoundChange *change)
{
    const StatementTemplate *stmt = change->stmt;
    TableOrder *order = order_of(plan, stmt->table);
    bool inserts = stmt->kind == CHANGE_INSERT;
    bool searches = !inserts && stmt->set_form == SET_SEARCH;
    bool joins_last =
        searches && order->last == stmt && !writer_of(plan, hash_old_row(change, order->top));
    uint32_t earliest = inserts ? order->floor : order->top + !joins_last;
    order->top = stage_for(stmt->kind, later_of(plan->floor, earliest));
    order->floor = order->top + !inserts;
    order->last = stmt;
    order->cycle = 0;
    PlanRow *row = append(plan, change, order->top);
    if (searches)
        remember_writer(plan, row, row->stage);
}

static PlanRow *latest_for(const Plan *plan, uint64_t row)
{
    uint64_t number = map_get(&plan->latest, row).number;
    return number ? &plan->rows[number - 1] : NULL;
}

/* Both lists are in the table's order. */
static bool includes(ColumnList whole, ColumnList part)
{
    size_t found = 0;
    for (size_t i = 0; i < whole.count && found < part.count; i++)
        found += whole.at[i] == part.at[found];
    return found == part.count;
}

/* Whether the change looks for the values that the earlier row leaves. Two rows may have the same
 * hash, so a merge needs this too. */
static bool follows(const PlanRow *earlier, const BoundChange *change)
{
    const StatementTemplate *stmt = change->stmt;
    if (earlier->stmt->table != stmt->table)
        return false;
    for (size_t i = 0; i < stmt->match.count; i++) {
        uint16_t column = stmt->match.at[i];
        if (!(stmt->lookup == FIND_ANY_ONE && stmt->table->columns[column].generated) &&
            !leaves_value(earlier, column, change->values[stmt->set.count + i]))
            return false;
    }
    return true;
}

static bool has_same_match(const PlanRow *earlier, const BoundChange *change)
{
    const StatementTemplate *a = earlier->stmt;
    const StatementTemplate *b = change->stmt;
    if (a->match.count != b->match.count)
        return false;
    for (size_t i = 0; i < a->match.count; i++)
        if (!text_same(earlier->values[a->set.count + i], change->values[b->set.count + i]))
            return false;
    return true;
}

/* Whether a merge would keep something from the checks of foreign keys. */
static bool changes_foreign_key(const PlanRow *earlier, const BoundChange *change)
{
    const StatementTemplate *stmt = change->stmt;
    if (!records_foreign_keys(stmt))
        return false;
    for (uint16_t c = 0, set = 0; c < stmt->table->column_count; c++) {
        bool is_set = set < stmt->set.count && stmt->set.at[set] == c;
        if (table_is_in_foreign_key(stmt->table, c) &&
            (is_set ? !leaves_value(earlier, c, change->values[set])
                    : stmt->table->columns[c].generated))
            return true;
        set += is_set;
    }
    return stmt->kind == CHANGE_DELETE;
}

static void overlay_values(Plan *plan, PlanRow *earlier, const BoundChange *change)
{
    const StatementTemplate *stmt = earlier->stmt;
    ColumnList set = change->stmt->set;
    const char **values =
        arena_copy(&plan->arena, earlier->values, stmt->parameter_count * sizeof *values);
    for (size_t i = 0, from = 0; from < set.count; i++)
        if (stmt->set.at[i] == set.at[from])
            values[i] = change->values[from++];
    earlier->values = values;
}

/* Merges an update into the insert or update before it, if the statement of either sets all the
 * columns of both. */
static bool coalesce(Plan *plan, PlanRow *earlier, const BoundChange *change)
{
    const StatementTemplate *stmt = change->stmt;
    if (stmt->kind != CHANGE_UPDATE || change->row != change->new_row ||
        earlier->stage < plan->floor || earlier->stmt->kind == CHANGE_DELETE ||
        earlier->origin->row != earlier->origin->new_row || !follows(earlier, change) ||
        changes_foreign_key(earlier, change))
        return false;
    /* Without a unique index, only the update would notice that the inserted key is ambiguous. */
    bool updates = earlier->stmt->kind == CHANGE_UPDATE;
    if (updates ? !has_same_match(earlier, change) : stmt->lookup != FIND_BY_INDEX)
        return false;
    /* The merged row compares the old values of the first update. */
    if (updates && (earlier->stmt->check != stmt->check ||
                    !columns_equal(earlier->stmt->compare, stmt->compare)))
        return false;
    if (updates && !stmt->compare.count && includes(stmt->set, earlier->stmt->set)) {
        const char *seq = earlier->values[earlier->stmt->parameter_count - 1];
        earlier->stmt = stmt;
        earlier->values =
            records_foreign_keys(stmt) ? values_with_seq(plan, change, seq) : change->values;
        return true;
    }
    if (!includes(earlier->stmt->set, stmt->set))
        return false;
    overlay_values(plan, earlier, change);
    return true;
}

static void add_by_row(Plan *plan, const BoundChange *change)
{
    PlanRow *earlier = latest_for(plan, change->row);
    if (earlier && coalesce(plan, earlier, change))
        return;
    const PlanRow *vacated =
        change->new_row == change->row ? NULL : latest_for(plan, change->new_row);
    bool both_insert = earlier && earlier->stmt->kind == CHANGE_INSERT &&
                       earlier->stmt == change->stmt && change->stmt->lookup != FIND_BY_INDEX;
    uint32_t earliest =
        later_of(earlier ? earlier->stage + !both_insert : 0, vacated ? vacated->stage + 1 : 0);
    append(plan, change, stage_for(change->stmt->kind, later_of(plan->floor, earliest)));
    map_put(&plan->latest, change->row)->number = plan->count;
    if (change->new_row != change->row)
        map_put(&plan->latest, change->new_row)->number = plan->count;
}

/* Merges an update or a delete into the change that has written its old row. */
static bool merge_with_writer(Plan *plan, PlanRow *writer, const BoundChange *change)
{
    const StatementTemplate *stmt = change->stmt;
    if (!follows(writer, change) || changes_foreign_key(writer, change))
        return false;
    if (stmt->kind == CHANGE_UPDATE) {
        if (!includes(writer->stmt->set, stmt->set))
            return false;
        overlay_values(plan, writer, change);
        writer->writes_early = true;
    } else if (writer->stmt->kind == CHANGE_INSERT) {
        writer->stmt = NULL;
    } else if (columns_equal(writer->stmt->match, stmt->match)) {
        writer->values += writer->stmt->set.count;
        writer->stmt = stmt;
        writer->stage -= CHANGE_UPDATE - CHANGE_DELETE;
    } else {
        return false;
    }
    return true;
}

static void open_cycle(const Plan *plan, TableOrder *order)
{
    uint32_t cycle = stage_for(CHANGE_DELETE, later_of(plan->floor, order->top + 1));
    *order =
        (TableOrder){.cycle = cycle, .floor = cycle + CHANGE_INSERT, .top = cycle + CHANGE_INSERT};
}

/* A cycle has one statement for updates, since a second might find a row that the first has written
 * in place of one that is missing. */
static void add_to_multiset(Plan *plan, const BoundChange *change)
{
    const StatementTemplate *stmt = change->stmt;
    TableOrder *order = order_of(plan, stmt->table);
    bool updates = stmt->kind == CHANGE_UPDATE;
    if (!order->cycle || order->cycle < plan->floor ||
        (updates && order->cycle_update && order->cycle_update != stmt))
        open_cycle(plan, order);
    uint64_t old_row = stmt->kind == CHANGE_INSERT ? 0 : hash_old_row(change, order->cycle);
    uint32_t number = stmt->kind == CHANGE_INSERT ? 0 : writer_of(plan, old_row);
    PlanRow *row = number ? &plan->rows[number - 1] : NULL;
    if (row && row->stage >= order->cycle && merge_with_writer(plan, row, change)) {
        set_writer(plan, old_row, row->equal_row);
    } else {
        if (row)
            open_cycle(plan, order);
        row = append(plan, change, order->cycle + stmt->kind);
        if (updates)
            order->cycle_update = stmt;
    }
    remember_writer(plan, row, order->cycle);
}

void plan_add(Plan *plan, const BoundChange *change)
{
    if (change->stmt->kind == CHANGE_NONE)
        return;
    if (plan->txn_number && change->stmt->reports_violation)
        plan->shared_check = change;
    else if (plan->exact || change->barrier || change->stmt->ordered)
        add_as_fence(plan, change);
    else if (change->stmt->coalescible)
        add_by_row(plan, change);
    else if (change->stmt->lookup == FIND_ANY_ONE && change->stmt->set_form)
        add_to_multiset(plan, change);
    else
        add_in_table_order(plan, change);
}

static int compare_rows(const void *left, const void *right)
{
    const PlanRow *a = left;
    const PlanRow *b = right;
    if (a->stage != b->stage)
        return a->stage < b->stage ? -1 : 1;
    if (a->stmt != b->stmt)
        return a->stmt->id < b->stmt->id ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

static void sort_rows(Plan *plan)
{
    ASSERT_OWNER(&plan->owner);
    assert(!plan->shared_check);
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++)
        if (plan->rows[i].stmt)
            plan->rows[kept++] = plan->rows[i];
    if (!plan->exact && kept)
        qsort(plan->rows, kept, sizeof *plan->rows, compare_rows);
    plan->sorted = plan->count = kept;
}

bool plan_next(Plan *plan, PlanStep *step)
{
    if (plan->taken == 0)
        sort_rows(plan);
    assert(plan->count == plan->sorted); /* Nothing was added too late. */
    if (plan->taken == plan->count)
        return false;
    const PlanRow *first = &plan->rows[plan->taken];
    *step = (PlanStep){.stmt = first->stmt, .rows = first};
    for (const PlanRow *row = first;
         plan->taken < plan->count && row->stage == first->stage && row->stmt == first->stmt;
         row++) {
        step->needs_one_statement |= row->writes_early && first->stmt->kind == CHANGE_UPDATE;
        step->count++;
        plan->taken++;
    }
    step->needs_one_statement &= step->count > 1;
    assert(step->count == 1 || (!plan->exact && !first->stmt->ordered)); /* Invariant 3 */
    return true;
}

void plan_free(Plan *plan)
{
    free(plan->rows);
    arena_free(&plan->arena);
    map_free(&plan->latest);
    map_free(&plan->written);
    map_free(&plan->tables);
}
