#include "admin/verify/table_verifier.h"

#include "admin/verify/comparison.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/pg/lock_watchdog.h"

enum {
    MAX_SCANS = 3,
    QUIET_RECHECKS = 2, /* Before any sampling. */
    MAX_RECHECKS = 10,
    LEAST_SAMPLING_MS = 1000,
    RETRY_MS = 1000,
};

typedef bool ComparisonRead(TableComparison *comparison, Error *err);

static LockWatchdog *start_watchdog(AdminSession *session)
{
    PgOptions options = admin_source_options(session);
    return lock_watchdog_start(&options, &session->source);
}

/* A read is cancelled if its lock makes another statement wait on the source. */
static bool end_watchdog(LockWatchdog *watchdog, bool ok, Error *err)
{
    if (lock_watchdog_end(watchdog))
        return FAIL(err, ERROR_CONTENTION,
                    "released its lock for a statement that waits for the table");
    return ok;
}

static bool read_once(TableVerifier *verifier, ComparisonRead *read, TableComparison *comparison,
                      Error *err)
{
    LockWatchdog *watchdog = start_watchdog(&verifier->session);
    return end_watchdog(watchdog, read(comparison, err), err);
}

/* The target shows a state some lag after the source did, so this must last longer than the lag. */
static bool sample(TableVerifier *verifier, TableComparison *comparison, int64_t lag_ms, Error *err)
{
    int64_t end_ms = clock_ms() + LEAST_SAMPLING_MS + 2 * lag_ms;
    LockWatchdog *watchdog = start_watchdog(&verifier->session);
    bool ok = true;
    while (ok && clock_ms() < end_ms && comparison_count(comparison, CANDIDATE_OPEN))
        ok = comparison_sample(comparison, err);
    return end_watchdog(watchdog, ok, err);
}

static bool decide_candidates(TableVerifier *verifier, TableComparison *comparison, Error *err)
{
    for (int i = 1; i <= MAX_RECHECKS && comparison_count(comparison, CANDIDATE_OPEN); i++) {
        int64_t start_ms = clock_ms();
        if (!catch_up_wait(verifier->catch_up, &verifier->session, err))
            return false;
        int64_t lag_ms = clock_ms() - start_ms;
        if (!read_once(verifier, comparison_recheck, comparison, err))
            return false;
        if (i >= QUIET_RECHECKS && !sample(verifier, comparison, lag_ms, err))
            return false;
    }
    return true;
}

static bool compare(TableVerifier *verifier, TableComparison *comparison, Error *err)
{
    for (int scan = 0; scan < MAX_SCANS; scan++) {
        comparison_reset(comparison);
        if (!read_once(verifier, comparison_scan, comparison, err))
            return false;
        if (!decide_candidates(verifier, comparison, err))
            return false;
        /* If the candidates overflowed and were all lag, a real difference may lie beyond them. */
        if (!comparison->has_more || comparison_count(comparison, CANDIDATE_CONFIRMED))
            return true;
    }
    return FAIL(err, ERROR_DATA, "the target lags by more than %d of its rows",
                COMPARISON_MAX_CANDIDATES);
}

static DifferenceKind kind_of(const Candidate *candidate)
{
    if (!candidate->seen.target.digest)
        return DIFFERENCE_MISSING;
    return candidate->seen.source.digest ? DIFFERENCE_CHANGED : DIFFERENCE_EXTRA;
}

/* Without a key, a row whose update was left out is one missing row and one extra row. */
static bool may_be_intended(const Candidate *candidate, const VerifyQueries *queries)
{
    const RowAllowance *allowance = &queries->allowance;
    if (kind_of(candidate) == DIFFERENCE_EXTRA)
        return allowance->may_have_extra_rows;
    if (!queries->key.count)
        return allowance->may_have_other_values ||
               (kind_of(candidate) == DIFFERENCE_CHANGED && candidate->seen.target.is_kept);
    return kind_of(candidate) == DIFFERENCE_MISSING ? allowance->may_lack_rows
                                                    : allowance->may_have_other_values;
}

static KeyDifference describe_difference(const Candidate *candidate, LcrNames key, Arena *arena)
{
    KeyDifference difference = {.kind = kind_of(candidate), .columns = key};
    if (!key.count)
        difference.columns = lcr_names_with(key, "row", arena);
    difference.values = ARENA_NEW(arena, const char *, difference.columns.count);
    json_t *values = json_loads(candidate->key, 0, NULL);
    for (size_t i = 0; i < difference.columns.count; i++) {
        const char *value = json_string_value(json_array_get(values, i));
        difference.values[i] = value ? arena_string(arena, value) : NULL;
    }
    json_decref(values);
    return difference;
}

/* Lists the certain differences first. */
static void list_keys(TableVerifier *verifier, const TableComparison *comparison,
                      VerifiedTable *table)
{
    const VerifyQueries *queries = comparison->queries;
    size_t confirmed = comparison_count(comparison, CANDIDATE_CONFIRMED);
    size_t listed = confirmed < verifier->key_limit ? confirmed : verifier->key_limit;
    table->keys = ARENA_NEW(verifier->results, KeyDifference, listed);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < comparison->count; i++) {
            const Candidate *candidate = &comparison->candidates[i];
            if (candidate->verdict != CANDIDATE_CONFIRMED ||
                may_be_intended(candidate, queries) != (pass == 1))
                continue;
            ++*(pass ? &table->undecided : &table->differences);
            if (table->key_count < listed)
                table->keys[table->key_count++] =
                    describe_difference(candidate, queries->key, verifier->results);
        }
    }
}

static void record_rows(TableVerifier *verifier, const TableComparison *comparison,
                        VerifiedTable *table)
{
    const char *reason = comparison->queries->allowance.reason;
    list_keys(verifier, comparison, table);
    table->rows = comparison->rows;
    table->kept = comparison->kept;
    table->has_more = comparison->has_more;
    table->changing = (int64_t)comparison_count(comparison, CANDIDATE_OPEN);
    table->why_undecided = reason ? reason : "a rule keeps deleted rows, and the table has no key";
    if (table->differences)
        table->state = VERIFY_DIFFERENT;
    else
        table->state = table->undecided || table->changing ? VERIFY_INCOMPLETE : VERIFY_EQUAL;
}

static bool compare_table(TableVerifier *verifier, VerifyQueries *queries, VerifiedTable *table,
                          Error *err)
{
    if (!verify_queries_prepare(queries, err))
        return false;
    if (queries->missing) {
        bool is_handled = table->destination->is_handled;
        table->state = is_handled ? VERIFY_SKIPPED : VERIFY_DIFFERENT;
        table->reason = arena_string(verifier->results,
                                     is_handled ? queries->allowance.reason : queries->missing);
        return true;
    }
    TableComparison comparison = comparison_new(queries);
    bool ok = compare(verifier, &comparison, err);
    if (ok)
        record_rows(verifier, &comparison, table);
    comparison_reset(&comparison);
    return ok;
}

bool table_verifier_connect(TableVerifier *verifier, Error *err)
{
    if (!admin_connect_source(&verifier->session, err))
        return false;
    return admin_connect_target_restricted(&verifier->session, &verifier->session.target, err);
}

void table_verifier_disconnect(TableVerifier *verifier)
{
    pg_close(&verifier->session.source);
    pg_close(&verifier->session.target);
    pg_close(&verifier->scratch);
}

bool table_verifier_run(TableVerifier *verifier, VerifiedTable *table, Error *err)
{
    AdminSession *session = &verifier->session;
    if (!table->destination) {
        table->state = VERIFY_SKIPPED;
        table->reason = "the rules pass changes to its rows, but no inserts";
        return true;
    }
    for (;;) {
        if (!table_verifier_connect(verifier, err))
            return false;
        arena_reset(session->arena);
        VerifyQueries queries =
            verify_queries_new(session, table->mapping, table->destination, &verifier->scratch);
        if (compare_table(verifier, &queries, table, err))
            return true;
        /* They may be in the middle of a transaction or a COPY. */
        table_verifier_disconnect(verifier);
        bool differs = queries.has_unstorable_amount && err->kind != ERROR_CONTENTION;
        if (differs || err->kind == ERROR_DATA) {
            table->state = differs ? VERIFY_DIFFERENT : VERIFY_FAILED;
            table->reason = arena_string(verifier->results, err->message);
            return true;
        }
        if (err->kind != ERROR_CONTENTION)
            return false;
        log_info("table %s: %s; starting again", table->table, err->message);
        if (!cancel_sleep(session->cancel, RETRY_MS, err))
            return false;
    }
}
