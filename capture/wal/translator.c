#include "capture/wal/translator.h"

#include "capture/describe.h"
#include "capture/marker.h"
#include "capture/wal/pgoutput.h"
#include "common/memory.h"

#include <stdlib.h>

typedef struct {
    Arena arena;
    Relation relation;
} KnownRelation;

static void forget(KnownRelation *known)
{
    if (known)
        arena_free(&known->arena);
    free(known);
}

/* Under FULL the message does not name the primary key, so today's catalog must. It counts only if
 * the table had those columns at the time. */
static bool find_key(Translator *t, Relation *relation, Error *err)
{
    Relation current;
    uint64_t version;
    if (!describe_table(&t->source->pg, relation->relid, &t->scratch, &current, &version, err))
        return false;
    for (size_t i = 0; i < relation->column_count; i++)
        for (size_t k = 0; k < current.key.count; k++)
            if (strcmp(relation->columns[i].name, current.key.names[k]) == 0)
                relation->key.names[relation->key.count++] = relation->columns[i].name;
    if (relation->key.count != current.key.count)
        relation->key.count = 0;
    return true;
}

static bool remember(Translator *t, const char *data, size_t length, Error *err)
{
    KnownRelation *known = memory_new(sizeof *known);
    PgoutputMessage message;
    if (!pgoutput_parse(arena_copy(&known->arena, data, length), length, &known->arena, &message,
                        err) ||
        (message.relation.identity_is_full && !find_key(t, &message.relation, err))) {
        forget(known);
        return false;
    }
    known->relation = message.relation;
    MapValue *slot = map_put(&t->relations, known->relation.relid);
    forget(slot->pointer);
    slot->pointer = known;
    return true;
}

static const Relation *recall(const Translator *t, uint32_t relid, Error *err)
{
    const KnownRelation *known = map_get(&t->relations, relid).pointer;
    if (!known)
        error_set(err, ERROR_SETUP, "the source sent a change to table %u without describing it",
                  relid);
    return known ? &known->relation : NULL;
}

static bool add_row(Translator *t, LcrOp op, const PgoutputMessage *m, Error *err)
{
    if (roster_is_muted(t->roster, m->relid))
        return true;
    const Relation *relation = recall(t, m->relid, err);
    if (!relation)
        return false;
    if ((m->old.datums && m->old.count != relation->column_count) ||
        (m->new.datums && m->new.count != relation->column_count))
        return FAIL(err, ERROR_SETUP,
                    "the source sent a row that does not fit its description of table \"%s\"",
                    relation->name.table);
    Lcr lcr =
        relation_lcr(relation, op, m->old.datums, m->old_is_whole, m->new.datums, &t->scratch);
    return publisher_add(t->publisher, &lcr, err);
}

static bool add_truncate(Translator *t, const PgoutputMessage *m, Error *err)
{
    Lcr lcr = {.op = LCR_TRUNCATE, .tables = ARENA_NEW(&t->scratch, LcrTable, m->relid_count)};
    for (size_t i = 0; i < m->relid_count; i++) {
        const Relation *relation = recall(t, m->relids[i], err);
        if (!relation)
            return false;
        if (!roster_is_muted(t->roster, relation->relid))
            lcr.tables[lcr.table_count++] = relation->name;
    }
    return !lcr.table_count || publisher_add(t->publisher, &lcr, err);
}

bool translator_accept(Translator *t, const char *data, size_t length, Error *err)
{
    PgoutputMessage message;
    arena_reset(&t->scratch);
    if (*data == PGOUTPUT_RELATION)
        return remember(t, data, length, err);
    if (!pgoutput_parse(data, length, &t->scratch, &message, err))
        return false;
    switch (message.kind) {
    case PGOUTPUT_INSERT:
        return add_row(t, LCR_INSERT, &message, err);
    case PGOUTPUT_UPDATE:
        return add_row(t, LCR_UPDATE, &message, err);
    case PGOUTPUT_DELETE:
        return add_row(t, LCR_DELETE, &message, err);
    case PGOUTPUT_TRUNCATE:
        return add_truncate(t, &message, err);
    case PGOUTPUT_MESSAGE:
        t->marker_seen |= strcmp(message.prefix, MARKER_PREFIX) == 0;
        return true;
    default:
        return true;
    }
}

void translator_free(Translator *t)
{
    for (size_t i = 0; i < t->relations.capacity; i++)
        forget(t->relations.slots[i].value.pointer);
    map_free(&t->relations);
    arena_free(&t->scratch);
}
