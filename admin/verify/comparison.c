#include "admin/verify/comparison.h"

#include "common/memory.h"
#include "common/pg/quote.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNKS = 65536, EXPECTED = 0, ACTUAL, SIDES };

#define BEGIN_READING "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL enable_sort = off; SELECT"

typedef struct {
    Pg *pg;
    PGresult *page;
    int row;
} KeyCursor;

static const SideQueries *side_of(const TableComparison *comparison, int which)
{
    return which == EXPECTED ? &comparison->queries->expected : &comparison->queries->actual;
}

/* A query with a row for each key that satisfies `filter`. */
static const char *keys_sql(const SideQueries *side, const char *filter, Arena *arena)
{
    return arena_format(arena,
                        "SELECT %s AS hash, min(%s::text COLLATE \"C\") AS key, concat(sum(%s), ' "
                        "', count(*)) AS digest, sum(%s) AS version, bool_and(%s) AS is_kept "
                        "FROM %s AND %s GROUP BY 1",
                        side->key_hash, side->key_json, side->row_hash, side->version, side->kept,
                        side->from, filter);
}

/* The digest is made odd, since 0 stands for no row. */
static RowState row_state_in(const PGresult *result, int row)
{
    return (RowState){.digest = hash_string(pg_text(result, row, "digest"), 0) | 1,
                      .version = hash_string(pg_text(result, row, "version"), 0),
                      .is_kept = pg_bool(result, row, "is_kept")};
}

/* Sets a bit for each chunk that differs. Both servers work at once. */
static bool compare_chunks(TableComparison *comparison, unsigned char *bits, bool *differs,
                           Error *err)
{
    for (int which = 0; which < SIDES; which++) {
        const SideQueries *side = side_of(comparison, which);
        if (!pg_send(side->pg,
                     arena_format(&comparison->arena,
                                  "SELECT %s & %d AS chunk, sum(%s), count(*) FROM %s GROUP BY 1",
                                  side->key_hash, CHUNKS - 1, side->row_hash, side->from),
                     NULL, err))
            return false;
    }
    uint64_t *sums = ARENA_NEW(&comparison->arena, uint64_t, CHUNKS);
    for (int which = 0; which < SIDES; which++) {
        PGresult *result = pg_finish(side_of(comparison, which)->pg, err);
        if (!result)
            return false;
        for (int i = 0; i < PQntuples(result); i++) {
            int64_t count = pg_integer(result, i, "count");
            sums[pg_integer(result, i, "chunk") & (CHUNKS - 1)] ^=
                hash_string(pg_text(result, i, "sum"), (uint64_t)count);
            comparison->rows += which == EXPECTED ? count : 0;
        }
        PQclear(result);
    }
    for (size_t chunk = 0; chunk < CHUNKS; chunk++) {
        bits[chunk / 8] |= (unsigned char)((sums[chunk] != 0) << chunk % 8);
        *differs |= sums[chunk] != 0;
    }
    return true;
}

static bool is_at_end(const KeyCursor *cursor)
{
    return cursor->row == PQntuples(cursor->page);
}

/* `is_sent` says that the first page has been asked for already. */
static bool fetch_page(KeyCursor *cursor, bool is_sent, Error *err)
{
    PQclear(cursor->page);
    cursor->row = 0;
    cursor->page = is_sent ? pg_finish(cursor->pg, err)
                           : pg_query(cursor->pg, "FETCH 10000 FROM keys", NULL, err);
    return cursor->page != NULL;
}

static void add_candidate(TableComparison *comparison, Candidate candidate)
{
    comparison->has_more = comparison->count == COMPARISON_MAX_CANDIDATES;
    if (comparison->has_more)
        return;
    candidate.key = arena_string(&comparison->arena, candidate.key);
    comparison->candidates = memory_grow(comparison->candidates, comparison->count,
                                         &comparison->capacity, sizeof *comparison->candidates);
    comparison->candidates[comparison->count++] = candidate;
}

static bool merge(TableComparison *comparison, KeyCursor *cursors, Error *err)
{
    while (!comparison->has_more &&
           !(is_at_end(&cursors[EXPECTED]) && is_at_end(&cursors[ACTUAL]))) {
        Candidate candidate = {.hash = INT64_MAX};
        int64_t hashes[SIDES];
        for (int which = 0; which < SIDES; which++) {
            hashes[which] = is_at_end(&cursors[which])
                                ? INT64_MAX
                                : pg_integer(cursors[which].page, cursors[which].row, "hash");
            candidate.hash = hashes[which] < candidate.hash ? hashes[which] : candidate.hash;
        }
        for (int which = 0; which < SIDES; which++) {
            KeyCursor *cursor = &cursors[which];
            if (is_at_end(cursor) || hashes[which] != candidate.hash)
                continue;
            *(which == EXPECTED ? &candidate.seen.source : &candidate.seen.target) =
                row_state_in(cursor->page, cursor->row);
            candidate.key = pg_text(cursor->page, cursor->row++, "key");
        }
        if (!candidate.seen.source.digest && candidate.seen.target.is_kept)
            comparison->kept++;
        else if (candidate.seen.source.digest != candidate.seen.target.digest)
            add_candidate(comparison, candidate);
        for (int which = 0; which < SIDES; which++)
            if (cursors[which].row && is_at_end(&cursors[which]) &&
                !fetch_page(&cursors[which], false, err))
                return false;
    }
    return true;
}

static bool compare_keys(TableComparison *comparison, const unsigned char *bits, Error *err)
{
    KeyCursor cursors[SIDES] = {[EXPECTED] = {.pg = side_of(comparison, EXPECTED)->pg},
                                [ACTUAL] = {.pg = side_of(comparison, ACTUAL)->pg}};
    const char *bitmap = text_hex(&comparison->arena, "\\x", bits, CHUNKS / 8);
    bool ok = true;
    for (int which = 0; ok && which < SIDES; which++) {
        const char *filter = arena_format(&comparison->arena, "get_bit('%s'::bytea, %s & %d) = 1",
                                          bitmap, side_of(comparison, which)->key_hash, CHUNKS - 1);
        ok = pg_send(
            cursors[which].pg,
            arena_format(
                &comparison->arena,
                "RESET enable_sort; DECLARE keys CURSOR FOR %s ORDER BY 1; FETCH 10000 FROM keys",
                keys_sql(side_of(comparison, which), filter, &comparison->arena)),
            NULL, err);
    }
    for (int which = 0; ok && which < SIDES; which++)
        ok = fetch_page(&cursors[which], true, err);
    if (ok)
        ok = merge(comparison, cursors, err);
    PQclear(cursors[EXPECTED].page);
    PQclear(cursors[ACTUAL].page);
    return ok;
}

static bool run_on_both(TableComparison *comparison, const char *sql, Error *err)
{
    for (int which = 0; which < SIDES; which++)
        if (!pg_run(side_of(comparison, which)->pg, sql, NULL, err))
            return false;
    return true;
}

bool comparison_scan(TableComparison *comparison, Error *err)
{
    unsigned char *bits = ARENA_NEW(&comparison->arena, unsigned char, CHUNKS / 8);
    bool differs = false;
    if (!run_on_both(comparison, BEGIN_READING, err))
        return false;
    if (!verify_queries_derive(comparison->queries, NULL, err))
        return false;
    if (!compare_chunks(comparison, bits, &differs, err))
        return false;
    if (differs && !compare_keys(comparison, bits, err))
        return false;
    return run_on_both(comparison, "ROLLBACK", err);
}

/* The open candidates, as the parameters of a side's `lookup` or `search`. */
typedef struct {
    Buffer keys;
    Buffer hashes;
    Map indexes;   /* From a key's hash to its candidate's index, plus one. */
    bool has_null; /* A key with a NULL equals nothing, so it must be searched for by its hash. */
} OpenKeys;

static OpenKeys list_open_keys(const TableComparison *comparison)
{
    OpenKeys open = {0};
    for (size_t i = 0; i < comparison->count; i++) {
        const Candidate *candidate = &comparison->candidates[i];
        if (candidate->verdict != CANDIDATE_OPEN)
            continue;
        buffer_format(&open.keys, "%c%s", open.indexes.count ? ',' : '[', candidate->key);
        buffer_format(&open.hashes, "%c%" PRId64, open.indexes.count ? ',' : '{', candidate->hash);
        map_put(&open.indexes, (uint64_t)candidate->hash)->number = i + 1;
        open.has_null |= strstr(candidate->key, "null,") || strstr(candidate->key, "null]");
    }
    buffer_add_char(&open.keys, ']');
    buffer_add_char(&open.hashes, '}');
    return open;
}

static bool look_up(TableComparison *comparison, int which, OpenKeys *open, KeyState *now,
                    Error *err)
{
    const SideQueries *side = side_of(comparison, which);
    Arena scratch = {0};
    PGresult *result =
        pg_query(side->pg, keys_sql(side, open->has_null ? side->search : side->lookup, &scratch),
                 PG_ARGS(buffer_string(&open->keys), buffer_string(&open->hashes)), err);
    arena_free(&scratch);
    if (!result)
        return false;
    for (int i = 0; i < PQntuples(result); i++) {
        uint64_t index = map_get(&open->indexes, (uint64_t)pg_integer(result, i, "hash")).number;
        if (index)
            *(which == EXPECTED ? &now[index - 1].source : &now[index - 1].target) =
                row_state_in(result, i);
    }
    PQclear(result);
    return true;
}

static bool read_open_keys(TableComparison *comparison, bool has_caught_up, Error *err)
{
    OpenKeys open = list_open_keys(comparison);
    KeyState *now = memory_new(comparison->count * sizeof *now);
    /* The order matters; see candidate.h. */
    bool ok = look_up(comparison, ACTUAL, &open, now, err);
    if (ok)
        ok = verify_queries_derive(comparison->queries,
                                   open.has_null ? NULL : buffer_string(&open.keys), err);
    if (ok)
        ok = look_up(comparison, EXPECTED, &open, now, err);
    for (size_t i = 0; ok && i < comparison->count; i++) {
        Candidate *candidate = &comparison->candidates[i];
        if (candidate->verdict != CANDIDATE_OPEN)
            continue;
        if (state_history_add(&comparison->history, candidate->hash, now[i]))
            candidate->verdict = CANDIDATE_CLEARED;
        else if (has_caught_up)
            candidate->verdict =
                candidate_decide(candidate->seen, now[i], comparison->queries->key.count > 0);
        candidate->seen = now[i];
    }
    free(now);
    buffer_free(&open.keys);
    buffer_free(&open.hashes);
    map_free(&open.indexes);
    return ok;
}

bool comparison_recheck(TableComparison *comparison, Error *err)
{
    return read_open_keys(comparison, true, err);
}

bool comparison_sample(TableComparison *comparison, Error *err)
{
    return read_open_keys(comparison, false, err);
}

size_t comparison_count(const TableComparison *comparison, CandidateVerdict verdict)
{
    size_t count = 0;
    for (size_t i = 0; i < comparison->count; i++)
        count += comparison->candidates[i].verdict == verdict;
    return count;
}

TableComparison comparison_new(VerifyQueries *queries)
{
    return (TableComparison){.queries = queries};
}

void comparison_reset(TableComparison *comparison)
{
    free(comparison->candidates);
    state_history_free(&comparison->history);
    arena_free(&comparison->arena);
    *comparison = comparison_new(comparison->queries);
}
