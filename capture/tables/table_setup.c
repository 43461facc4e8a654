#include "capture/tables/table_setup.h"

#include "capture/source/change_source.h"
#include "capture/sql.h"
#include "capture/tables/replica_identity.h"
#include "capture/tables/rule_install.h"
#include "capture/tables/swap.h"
#include "capture/tables/table_policy.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/monitor/metrics.h"
#include "common/pg/quote.h"

enum {
    RETRY_MS = 1000,
    REMINDER_MS = 60000,
    /* For the few things that catalog_version.sql cannot see, such as a role's attributes. */
    SCAN_MS = 60000,
    PURGE_MS = 600000,
    NAMED_TABLES = 10,
    TIMEOUTS_PER_ROUND = 3,
};

static const char HINT_IDENTITY[] = "Add a primary key that is not deferrable, or run ALTER TABLE "
                                    "... REPLICA IDENTITY FULL, or set "
                                    "capture.replica_identity to auto. FULL is never set on a "
                                    "table for which another publication has a column list, and "
                                    "cannot be used with a virtual generated column.";

void table_setup_free(TableSetup *setup)
{
    arena_free(&setup->arena);
    map_free(&setup->locked);
    map_free(&setup->warning_due_ms);
    map_free(&setup->identity_retries);
}

bool table_setup_prepare_connection(Pg *pg, Error *err)
{
    if (!pg_favor_lookups(pg, err))
        return false;
    /* Where a sequential scan is the only way, it now looks costly enough to start workers for. */
    return pg_run(pg, "SET max_parallel_workers_per_gather = 0", NULL, err);
}

static TableCopyState decided_state(const TableState *table, const TableDecision *decision)
{
    TableCopyState state = table->state;
    bool is_possible = copy_state_advance(&state, decision->event);
    assert(is_possible);
    return state;
}

static bool lacks_identity(const TableDecision *decision)
{
    return decision->wanted && decision->event == COPY_EVENT_EXCLUDED;
}

static bool check_all_have_identity(const TableState *tables, const TableDecision *decisions,
                                    size_t table_count, Error *err)
{
    Buffer names = {0};
    int count = 0;
    for (size_t i = 0; i < table_count; i++)
        if (lacks_identity(&decisions[i]) && count++ < NAMED_TABLES)
            buffer_format(&names, "%s%s", count > 1 ? ", " : "", tables[i].label);
    if (count > NAMED_TABLES)
        buffer_format(&names, " and %d more", count - NAMED_TABLES);
    if (count) {
        error_set(
            err, ERROR_SETUP,
            "these tables have no usable replica identity, and capture may not give them one: %s",
            buffer_string(&names));
        error_detail(
            err,
            "Publishing them as they are would make the application's updates and deletes fail.");
        error_hint(err, HINT_IDENTITY);
    }
    buffer_free(&names);
    return count == 0;
}

static void warn_occasionally(TableSetup *setup, uint64_t relid, const Error *problem)
{
    MapValue *slot = map_put(&setup->warning_due_ms, relid);
    int64_t due_ms = (int64_t)slot->number;
    if (clock_due(&due_ms, REMINDER_MS))
        log_error("WARNING", problem);
    slot->number = (uint64_t)due_ms;
}

/* Returns NULL if the table must wait for a later round. The application queues up behind us while
 * we wait for a lock, and one open CREATE TABLE keeps every table out of the publication. So after
 * a few timeouts, a table that is new to us gets only a brief try, and the locked ones take turns.
 */
static const char *choose_lock_timeout(TableSetup *setup, uint32_t relid)
{
    if (!setup->source->slot_ready)
        return "100ms";
    if (!map_get(&setup->locked, relid).number)
        return setup->timeouts_left > 0 ? "100ms" : "1ms";
    if (relid >= setup->turn && setup->timeouts_left > 0)
        return "100ms";
    if (relid >= setup->turn && (!setup->next_turn || relid < setup->next_turn))
        setup->next_turn = relid;
    setup->is_complete = false;
    return NULL;
}

/* One table in trouble is no reason to stop the others' stream. Fails if `err` is more than that.
 */
static bool postpone(TableSetup *setup, uint32_t relid, const Error *err)
{
    Source *source = setup->source;
    if (err->kind != ERROR_CONTENTION && !(err->kind == ERROR_DATA && source->slot_ready))
        return false;
    if (err->kind == ERROR_CONTENTION) {
        map_put(&setup->locked, relid)->number = 1;
        setup->timeouts_left--;
    }
    warn_occasionally(setup, relid, err);
    if (!setup->has_stalled)
        metrics_stall_on_table(source->metrics, STALL_TABLE_SETUP, relid, err->message);
    setup->has_stalled = true;
    setup->is_complete = false;
    return true;
}

/* Adds the table to the publication or removes it, and sets its replica identity. */
static bool set_up_table(Source *source, const TableState *table, const TableDecision *decision,
                         const char *lock_timeout, Error *err)
{
    const char *label = table->label;
    if (!pg_run(&source->pg,
                "SELECT millrace.set_up_table($1, $2, true) FROM set_config('lock_timeout', "
                "$3, true)",
                PG_ARGS(source->config->name, pg_number(table->relid).text, lock_timeout), err)) {
        if (err->kind == ERROR_CONTENTION)
            return FAIL(
                err, ERROR_CONTENTION,
                "waiting for a moment when table %s is not locked, to set it up for capture",
                label);
        if (strcmp(err->sqlstate, "42501") == 0)
            error_hint(err,
                       "Capture's role must own the table, or be a member of the role that does.");
        return FAIL_CONTEXT(err, "could not set up table %s for capture", label);
    }
    if (lacks_identity(decision)) {
        error_set(err, ERROR_DATA,
                  "table %s is not captured, because it has no usable replica identity", label);
        return FAIL_HINT(err, HINT_IDENTITY);
    }
    if (decision->wanted && !decision->has_identity)
        log_info("set REPLICA IDENTITY FULL on table %s", label);
    if (table->published && !decision->wanted)
        log_info("the rules no longer capture table %s", label);
    if (table->published && table->state == COPY_STATE_STREAMING &&
        decision->event == COPY_EVENT_ADMITTED)
        log_info("the rules for table %s have changed, so it will be resynced", label);
    return true;
}

static bool store_decision(Source *source, const TableState *table, const TableDecision *decision,
                           Arena *arena, Error *err)
{
    /* Without an event the stored state is left alone, since a resync may just have changed it. */
    const char *state = decision->event == COPY_EVENT_NONE
                            ? ""
                            : copy_state_to_stored(decided_state(table, decision));
    /* Without a fingerprint, the next round checks again for a replica identity. */
    const char *fingerprint = lacks_identity(decision) ? "" : table->catalog_fingerprint;

    LcrTable follows = decision->follows;
    if (follows.table && !lcr_same_table(follows, table->now.name) &&
        !lcr_same_table(table->known.name, table->now.name))
        log_info("table %s keeps the rules for %s, since those for its new name would hide less",
                 table->label, quote_table_label(arena, follows.schema, follows.table));
    if (pg_run(&source->pg, sql_table_decision_record,
               PG_ARGS(source->config->name, pg_number(table->relid).text, state,
                       pg_number(source->loader->current.version).text, fingerprint,
                       decision->needs_old ? "t" : "f", pg_number(decision->transform_hash).text,
                       decision->hides_data ? "t" : "f", table->merged_json,
                       quote_array(arena, decision->outputs.names, decision->outputs.count)),
               err))
        return true;
    if (err->kind == ERROR_CONTENTION)
        error_set(
            err, ERROR_CONTENTION,
            "the rules cannot take effect until the transaction that alters table %s has ended",
            table->label);
    return false;
}

/* The stream may go on meanwhile under a table's last decision, but not under that of other rules.
 */
static bool may_wait(const Source *source, const TableState *table)
{
    return source->slot_ready && (table->state == COPY_STATE_UNKNOWN ||
                                  table->rules_version == source->loader->current.version);
}

/* It is so for a table whose setup has been postponed. */
static bool is_stored_already(const TableState *table, const TableDecision *decision)
{
    return table->is_as_decided && table->state == decided_state(table, decision) &&
           table->transform_hash == decision->transform_hash && !lacks_identity(decision);
}

static bool make_decisions(TableSetup *setup, Error *err)
{
    Source *source = setup->source;
    TableStates list = setup->outdated;
    DecisionInput input = table_policy_decision_input(source);
    bool captures_any = false;
    for (size_t i = 0; i < list.count; i++) {
        TableDecision *decision = &setup->decisions[i];
        if (!table_decision_make(&input, &list.tables[i], &setup->arena, decision, err))
            return false;
        if (decision->event == COPY_EVENT_NONE &&
            swap_needs_copy_since_decision(source, &list.tables[i]))
            decision->event = COPY_EVENT_REQUESTED;
        captures_any |= decision->event != COPY_EVENT_EXCLUDED;
    }
    if (!source->slot_ready &&
        !check_all_have_identity(list.tables, setup->decisions, list.count, err))
        return false;
    return !captures_any || rule_install_check_names(source, err);
}

static bool store_those_that_cannot_wait(TableSetup *setup, Error *err)
{
    Source *source = setup->source;
    if (!pg_run(&source->pg, "BEGIN; SET LOCAL lock_timeout = '1s'", NULL, err))
        return false;
    for (size_t i = 0; i < setup->outdated.count; i++) {
        const TableState *table = &setup->outdated.tables[i];
        setup->is_stored[i] = !may_wait(source, table);
        if (setup->is_stored[i] &&
            !store_decision(source, table, &setup->decisions[i], &setup->arena, err))
            return false;
    }
    return pg_run(&source->pg, "COMMIT", NULL, err);
}

/* It has its own transaction, so that no other table's row stays locked during a wait. */
static bool store_or_postpone(TableSetup *setup, size_t index, Error *err)
{
    Source *source = setup->source;
    const TableState *table = &setup->outdated.tables[index];
    const TableDecision *decision = &setup->decisions[index];
    setup->is_stored[index] = is_stored_already(table, decision);
    const char *timeout = setup->is_stored[index] ? NULL : choose_lock_timeout(setup, table->relid);
    if (!timeout)
        return true;
    const char *begin =
        arena_format(&setup->arena, "BEGIN; SET LOCAL lock_timeout = '%s'", timeout);
    if (!pg_run(&source->pg, begin, NULL, err))
        return false;
    setup->is_stored[index] = store_decision(source, table, decision, &setup->arena, err);
    if (setup->is_stored[index])
        return pg_run(&source->pg, "COMMIT", NULL, err);
    if (err->kind != ERROR_CONTENTION || !postpone(setup, table->relid, err))
        return false;
    return pg_run(&source->pg, "ROLLBACK", NULL, err);
}

static bool adds_table(const TableSetup *setup, size_t index)
{
    const TableState *table = &setup->outdated.tables[index];
    return !table->published &&
           copy_state_awaits_copy(decided_state(table, &setup->decisions[index]));
}

static bool decide_outdated(TableSetup *setup, Error *err)
{
    size_t count = setup->outdated.count;
    setup->decisions = ARENA_NEW(&setup->arena, TableDecision, count);
    setup->is_stored = ARENA_NEW(&setup->arena, bool, count);
    if (!make_decisions(setup, err))
        return false;
    if (!store_those_that_cannot_wait(setup, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!setup->is_stored[i] && !store_or_postpone(setup, i, err))
            return false;
        setup->adds_tables |= setup->is_stored[i] && adds_table(setup, i);
    }
    return true;
}

/* The hashes are read before the tables, so a change during a round causes another round. */
static bool needs_scan(TableSetup *setup, bool *is_needed, Error *err)
{
    Source *source = setup->source;
    int64_t snapshot;
    *is_needed = !setup->is_complete;
    if (!pg_query_integer(&source->pg, "SELECT hashtextextended(pg_current_snapshot()::text, 0)",
                          NULL, &snapshot, err))
        return false;
    /* With the same snapshot, no transaction has ended since. */
    if (snapshot == setup->snapshot)
        return true;
    setup->snapshot = snapshot;
    /* Whether a snapshot log is valid depends on too much else. */
    if (!source->method->has_slot) {
        *is_needed = true;
        return true;
    }
    int64_t started_ms = clock_ms();
    PGresult *result =
        pg_query_prepared(&source->pg, sql_catalog_version, PG_ARGS(source->config->name), err);
    if (!result)
        return false;
    int64_t version = pg_integer(result, 0, "version");
    PQclear(result);
    setup->version_ms = clock_ms() - started_ms + 1;
    *is_needed |= version != setup->catalog_version || clock_ms() >= setup->scan_due_ms;
    setup->catalog_version = version;
    return true;
}

static bool repair(TableSetup *setup, Error *err)
{
    Source *source = setup->source;
    bool ok = source->method->repair(source, err);
    bool is_postponed = !ok && err->kind == ERROR_CONTENTION;
    metrics_stall(source->metrics, STALL_PUBLICATION, is_postponed ? err->message : NULL);
    setup->is_complete &= !is_postponed;
    return ok || is_postponed;
}

static bool read_outdated(TableSetup *setup, Error *err)
{
    Source *source = setup->source;
    int64_t started_ms = clock_ms();
    if (source->loader->current.version &&
        !pg_run(&source->pg, "SELECT millrace.record_parent_names()", NULL, err))
        return false;
    if (!pg_run(&source->pg, "SELECT millrace.record_empty_parents($1)",
                PG_ARGS(source->config->name), err))
        return false;
    if (!table_state_read_outdated(source, &setup->arena, &setup->outdated, err))
        return false;
    setup->scan_ms = clock_ms() - started_ms + 1;
    return true;
}

bool table_setup_decide(TableSetup *setup, Error *err)
{
    bool is_needed;
    assert(!setup->outdated.count);
    setup->adds_tables = setup->has_stalled = false;
    setup->version_ms = setup->scan_ms = 0;
    setup->timeouts_left = TIMEOUTS_PER_ROUND;
    setup->turn = setup->next_turn;
    setup->next_turn = 0;
    if (!needs_scan(setup, &is_needed, err))
        return false;
    if (!is_needed)
        return true;

    setup->is_complete = setup->identities_due = true;
    setup->scan_due_ms = clock_ms() + SCAN_MS;
    if (!repair(setup, err))
        return false;
    if (!read_outdated(setup, err))
        return false;
    return !setup->outdated.count || decide_outdated(setup, err);
}

bool table_setup_publish(TableSetup *setup, bool may_add, Error *err)
{
    Source *source = setup->source;
    bool has_skipped = false;
    setup->timeouts_left = TIMEOUTS_PER_ROUND; /* Or locked decisions could take every turn. */
    for (size_t i = 0; i < setup->outdated.count; i++) {
        const TableState *table = &setup->outdated.tables[i];
        bool is_ready = setup->is_stored[i] && (may_add || !adds_table(setup, i));
        const char *timeout = is_ready ? choose_lock_timeout(setup, table->relid) : NULL;
        has_skipped |= !timeout;
        if (timeout && !set_up_table(source, table, &setup->decisions[i], timeout, err) &&
            !postpone(setup, table->relid, err))
            return false;
    }
    setup->is_complete &= !has_skipped;
    if (!has_skipped && !setup->has_stalled) {
        metrics_stall(source->metrics, STALL_TABLE_SETUP, NULL);
        map_clear(&setup->locked);
    }
    setup->outdated = (TableStates){0};
    arena_free(&setup->arena);
    return true;
}

bool table_setup_run(TableSetup *setup, Error *err)
{
    for (;;) {
        if (!table_setup_decide(setup, err))
            return false;
        if (!table_setup_publish(setup, true, err))
            return false;
        if (!setup->has_stalled || setup->source->slot_ready)
            return true;
        if (!cancel_sleep(setup->source->pg.cancel, RETRY_MS, err))
            return false;
    }
}

bool table_setup_tidy(TableSetup *setup, Error *err)
{
    Source *source = setup->source;
    if (!replica_identity_adjust(source, setup->identities_due, &setup->identity_retries, err))
        return false;
    setup->identities_due = false;
    if (!source->has_event_triggers || !clock_due(&setup->purge_due_ms, PURGE_MS))
        return true;
    if (pg_run(&source->pg,
               "SELECT millrace.purge_ddl_state() FROM set_config('lock_timeout', '100ms', true)",
               NULL, err))
        return true;
    return err->kind == ERROR_CONTENTION;
}
