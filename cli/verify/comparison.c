#include "cli/verify/comparison.h"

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
} Cursor;

static const Side *side_of(const Comparison *c, int which)
{
    return which == EXPECTED ? &c->pairing->expected : &c->pairing->actual;
}

/* A row for each key that meets `filter`. */
static const char *keys_sql(Comparison *c, int which, const char *filter)
{
    const Side *s = side_of(c, which);
    return arena_format(&c->arena,
                        "SELECT %s AS hash, min(%s::text COLLATE \"C\") AS key, concat(sum(%s), ' "
                        "', count(*)) AS digest, sum(%s) AS version FROM %s AND %s GROUP BY 1",
                        s->key_hash, s->key_json, s->row_hash, s->version, s->from, filter);
}

static Sighting sighting_in(const PGresult *r, int row)
{
    return (Sighting){hash_string(pg_text(r, row, "digest"), 0) | 1,
                      hash_string(pg_text(r, row, "version"), 0)};
}

/* Sets a bit for each chunk that differs. Both servers work at once. */
static bool compare_chunks(Comparison *c, unsigned char *bits, bool *differs, Error *err)
{
    for (int which = 0; which < SIDES; which++) {
        const Side *s = side_of(c, which);
        if (!pg_send(s->pg,
                     arena_format(&c->arena,
                                  "SELECT %s & %d AS chunk, sum(%s), count(*) FROM %s GROUP BY 1",
                                  s->key_hash, CHUNKS - 1, s->row_hash, s->from),
                     NULL, err))
            return false;
    }
    uint64_t *sums = ARENA_NEW(&c->arena, uint64_t, CHUNKS);
    for (int which = 0; which < SIDES; which++) {
        PGresult *r = pg_finish(side_of(c, which)->pg, err);
        if (!r)
            return false;
        for (int i = 0; i < PQntuples(r); i++) {
            int64_t count = pg_integer(r, i, "count");
            sums[pg_integer(r, i, "chunk") & (CHUNKS - 1)] ^=
                hash_string(pg_text(r, i, "sum"), (uint64_t)count);
            c->rows += which == EXPECTED ? count : 0;
        }
        PQclear(r);
    }
    for (size_t chunk = 0; chunk < CHUNKS; chunk++) {
        bits[chunk / 8] |= (unsigned char)((sums[chunk] != 0) << chunk % 8);
        *differs |= sums[chunk] != 0;
    }
    return true;
}

static bool is_at_end(const Cursor *cursor)
{
    return cursor->row == PQntuples(cursor->page);
}

/* `is_sent` says that the first page has been asked for already. */
static bool turn_page(Cursor *cursor, bool is_sent, Error *err)
{
    PQclear(cursor->page);
    cursor->row = 0;
    cursor->page = is_sent ? pg_finish(cursor->pg, err)
                           : pg_query(cursor->pg, "FETCH 10000 FROM keys", NULL, err);
    return cursor->page != NULL;
}

static void add_suspect(Comparison *c, Suspect suspect)
{
    c->has_more = c->count == COMPARISON_MOST_SUSPECTS;
    if (c->has_more)
        return;
    suspect.key = arena_string(&c->arena, suspect.key);
    c->suspects = memory_grow(c->suspects, c->count, &c->capacity, sizeof *c->suspects);
    c->suspects[c->count++] = suspect;
}

static bool merge(Comparison *c, Cursor *cursors, Error *err)
{
    while (!c->has_more && !(is_at_end(&cursors[EXPECTED]) && is_at_end(&cursors[ACTUAL]))) {
        Suspect suspect = {INT64_MAX};
        int64_t hashes[SIDES];
        for (int which = 0; which < SIDES; which++) {
            hashes[which] = is_at_end(&cursors[which])
                                ? INT64_MAX
                                : pg_integer(cursors[which].page, cursors[which].row, "hash");
            suspect.hash = hashes[which] < suspect.hash ? hashes[which] : suspect.hash;
        }
        for (int which = 0; which < SIDES; which++) {
            Cursor *cursor = &cursors[which];
            if (is_at_end(cursor) || hashes[which] != suspect.hash)
                continue;
            *(which == EXPECTED ? &suspect.seen.source : &suspect.seen.target) =
                sighting_in(cursor->page, cursor->row);
            suspect.key = pg_text(cursor->page, cursor->row++, "key");
        }
        if (suspect.seen.source.digest != suspect.seen.target.digest)
            add_suspect(c, suspect);
        for (int which = 0; which < SIDES; which++)
            if (cursors[which].row && is_at_end(&cursors[which]) &&
                !turn_page(&cursors[which], false, err))
                return false;
    }
    return true;
}

static bool compare_keys(Comparison *c, const unsigned char *bits, Error *err)
{
    Cursor cursors[SIDES] = {{side_of(c, EXPECTED)->pg}, {side_of(c, ACTUAL)->pg}};
    const char *bitmap = text_hex(&c->arena, "\\x", bits, CHUNKS / 8);
    bool ok = true;
    for (int which = 0; ok && which < SIDES; which++) {
        const char *filter = arena_format(&c->arena, "get_bit('%s'::bytea, %s & %d) = 1", bitmap,
                                          side_of(c, which)->key_hash, CHUNKS - 1);
        ok = pg_send(
            cursors[which].pg,
            arena_format(
                &c->arena,
                "RESET enable_sort; DECLARE keys CURSOR FOR %s ORDER BY 1; FETCH 10000 FROM keys",
                keys_sql(c, which, filter)),
            NULL, err);
    }
    ok = ok && turn_page(&cursors[EXPECTED], true, err) && turn_page(&cursors[ACTUAL], true, err) &&
         merge(c, cursors, err);
    PQclear(cursors[EXPECTED].page);
    PQclear(cursors[ACTUAL].page);
    return ok;
}

bool comparison_scan(Comparison *c, Error *err)
{
    Pairing *p = c->pairing;
    unsigned char *bits = ARENA_NEW(&c->arena, unsigned char, CHUNKS / 8);
    bool differs = false;
    return pg_run(p->expected.pg, BEGIN_READING, NULL, err) &&
           pg_run(p->actual.pg, BEGIN_READING, NULL, err) && pairing_derive(p, err) &&
           compare_chunks(c, bits, &differs, err) && (!differs || compare_keys(c, bits, err)) &&
           pg_run(p->expected.pg, "ROLLBACK", NULL, err) &&
           pg_run(p->actual.pg, "ROLLBACK", NULL, err);
}

static bool look_up(Comparison *c, int which, const char *const *keys, const Map *places,
                    Sightings *now, Error *err)
{
    const Side *s = side_of(c, which);
    /* A key with a NULL equals nothing. */
    const char *filter =
        strstr(keys[0], "null,") || strstr(keys[0], "null]") ? s->search : s->lookup;
    PGresult *r = pg_query(s->pg, keys_sql(c, which, filter), keys, err);
    if (!r)
        return false;
    for (int i = 0; i < PQntuples(r); i++) {
        uint64_t place = map_get(places, (uint64_t)pg_integer(r, i, "hash")).number;
        if (place)
            *(which == EXPECTED ? &now[place - 1].source : &now[place - 1].target) =
                sighting_in(r, i);
    }
    PQclear(r);
    return true;
}

bool comparison_look_again(Comparison *c, Error *err)
{
    Buffer keys = {0};
    Buffer hashes = {0};
    Map places = {0};
    for (size_t i = 0; i < c->count; i++) {
        if (c->suspects[i].suspicion != SUSPECT_OPEN)
            continue;
        buffer_format(&keys, "%c%s", places.count ? ',' : '[', c->suspects[i].key);
        buffer_format(&hashes, "%c%" PRId64, places.count ? ',' : '{', c->suspects[i].hash);
        map_put(&places, (uint64_t)c->suspects[i].hash)->number = i + 1;
    }
    buffer_add_char(&keys, ']');
    buffer_add_char(&hashes, '}');
    const char *const *args = PG_ARGS(buffer_string(&keys), buffer_string(&hashes));
    Sightings *now = ARENA_NEW(&c->arena, Sightings, c->count);
    bool ok = look_up(c, ACTUAL, args, &places, now, err) && pairing_derive(c->pairing, err) &&
              look_up(c, EXPECTED, args, &places, now, err);
    for (size_t i = 0; ok && i < c->count; i++) {
        Suspect *suspect = &c->suspects[i];
        if (suspect->suspicion != SUSPECT_OPEN)
            continue;
        suspect->suspicion = suspect_judge(suspect->seen, now[i], c->pairing->key.count > 0);
        suspect->seen = now[i];
    }
    buffer_free(&keys);
    buffer_free(&hashes);
    map_free(&places);
    return ok;
}

size_t comparison_count(const Comparison *c, Suspicion suspicion)
{
    size_t count = 0;
    for (size_t i = 0; i < c->count; i++)
        count += c->suspects[i].suspicion == suspicion;
    return count;
}

void comparison_free(Comparison *c)
{
    free(c->suspects);
    arena_free(&c->arena);
    *c = (Comparison){c->pairing};
}
