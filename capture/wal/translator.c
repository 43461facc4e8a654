#include "capture/wal/translator.h"

#include "capture/copy/awaited.h"
#include "capture/marker.h"
#include "capture/rules/swap.h"
#include "capture/rules/warden.h"
#include "capture/wal/pgoutput.h"
#include "common/log.h"
#include "common/memory.h"

#include <stdlib.h>

typedef struct {
    Arena arena;
    Relation relation;
    bool is_ours; /* One of Millrace's own, which only an altered publication carries. */
    bool has_charter;
    bool is_examined; /* While it awaits a copy, for `is_archive`. */
    bool is_archive;
    Charter charter;
} KnownRelation;

void translator_init(Translator *t, Source *source, Roster *roster, Publisher *publisher)
{
    const Config *config = source->config;
    *t = (Translator){.source = source,
                      .roster = roster,
                      .publisher = publisher,
                      .herald = {source, roster, publisher}};
    for (size_t i = 0; i < config->capture.message_count; i++)
        t->prefixes = lcr_names_with(t->prefixes,
                                     glob_parse(config->capture.messages[i], &t->arena), &t->arena);
    t->message_policy = policy_for(&source->book->current, &(Outline){0}, config->name, &t->arena);
}

static void forget(KnownRelation *known)
{
    if (known)
        arena_free(&known->arena);
    free(known);
}

static bool remember(Translator *t, const char *data, size_t length, Error *err)
{
    KnownRelation *known = memory_new(sizeof *known);
    PgoutputMessage message;
    if (!pgoutput_parse(arena_copy(&known->arena, data, length), length, &known->arena, &message,
                        err)) {
        forget(known);
        return false;
    }
    known->relation = message.relation;
    known->is_ours = strcmp(known->relation.name.schema, "millrace") == 0 ||
                     strncmp(known->relation.name.table, "mlog$_", strlen("mlog$_")) == 0;
    MapValue *slot = map_put(&t->relations, known->relation.relid);
    forget(slot->pointer);
    slot->pointer = known;
    return true;
}

/* Under FULL the message does not name the primary key, so today's catalog must. It counts only if
 * the table had those columns at the time. */
static void find_key(Relation *relation, LcrNames key)
{
    relation->key.count = 0;
    for (size_t i = 0; i < relation->column_count; i++)
        if (lcr_names_include(key, relation->columns[i].name))
            relation->key.names[relation->key.count++] = relation->columns[i].name;
    if (relation->key.count != key.count)
        relation->key.count = 0;
}

static bool is_passed_over(const Translator *t, uint32_t relid)
{
    const KnownRelation *known = map_get(&t->relations, relid).pointer;
    return relid == t->source->origin_relid || relid == t->source->notice_relid ||
           (known && known->is_ours) || roster_is_muted(t->roster, relid);
}

static KnownRelation *recall(const Translator *t, uint32_t relid, Error *err)
{
    KnownRelation *known = map_get(&t->relations, relid).pointer;
    if (!known) {
        error_set(err, ERROR_SETUP, "the source sent a change to table %u without describing it",
                  relid);
        return NULL;
    }
    if (known->has_charter)
        return known;
    if (!warden_charter(t->source, &known->relation, t->publisher->framing.xid, &known->arena,
                        &known->charter, err))
        return NULL;
    if (known->charter.is_swapped_in && !swap_copy_again(t->source, t->roster, relid, err))
        return NULL;
    known->has_charter = true;
    known->relation.root = known->charter.root;
    if (known->relation.identity_is_full)
        find_key(&known->relation, known->charter.key);
    return known;
}

/* The WAL from before a rule needed a column, or old values, does not have them. */
static bool do_without(Translator *t, KnownRelation *known, Error *err)
{
    const Relation *relation = &known->relation;
    if (known->charter.is_gone) {
        log_warning("%s; the table has been dropped, so its changes are passed over", err->message);
        known->charter.policy = (Policy){0};
        return true;
    }
    if (!known->charter.copy_helps)
        return false;
    log_warning("%s; the table will be copied again instead", err->message);
    return pg_run(&t->source->pg, "SELECT millrace.copy_again($1, $2::oid)",
                  PG_ARGS(t->source->config->name, pg_number(relation->relid).text), err) &&
           FAIL(err, ERROR_AGAIN, "a table must be copied again");
}

/* pgoutput does not describe a table again when its schema is renamed. */
static bool add_notice(Translator *t, const PgoutputMessage *m, Error *err)
{
    if (!herald_accept(&t->herald, &m->new, &t->scratch, err))
        return false;
    for (size_t i = 0; t->herald.new_schema && i < t->relations.capacity; i++) {
        KnownRelation *known = t->relations.slots[i].value.pointer;
        if (!known || strcmp(known->relation.name.schema, t->herald.old_schema) != 0)
            continue;
        known->relation.name.schema = arena_string(&known->arena, t->herald.new_schema);
        known->has_charter = known->is_examined = false;
    }
    return true;
}

/* Whether a table that is passed over goes on all the same. */
static bool goes_on(Translator *t, uint32_t relid, bool *answer, Error *err)
{
    KnownRelation *known = map_get(&t->relations, relid).pointer;
    *answer = false;
    if (!known || known->is_ours)
        return true;
    if (!known->is_examined &&
        !awaited_is_archive(t->source, &known->relation, t->publisher->framing.xid, &t->scratch,
                            &known->is_archive, err))
        return false;
    known->is_examined = true;
    *answer = known->is_archive;
    return true;
}

static bool add_row(Translator *t, LcrOp op, const PgoutputMessage *m, Error *err)
{
    if (op == LCR_INSERT && m->relid == t->source->notice_relid)
        return add_notice(t, m, err);
    bool is_early = false;
    if (is_passed_over(t, m->relid)) {
        if (!goes_on(t, m->relid, &is_early, err))
            return false;
        if (!is_early)
            return awaited_leave_out(t->roster, t->source, m->relid, op, err);
    }
    KnownRelation *known = recall(t, m->relid, err);
    if (!known)
        return false;
    if (known->charter.is_swapped_in && roster_is_muted(t->roster, m->relid))
        return awaited_leave_out(t->roster, t->source, m->relid, op, err);
    const Relation *relation = &known->relation;
    if ((m->old.datums && m->old.count != relation->column_count) ||
        (m->new.datums && m->new.count != relation->column_count))
        return FAIL(err, ERROR_SETUP,
                    "the source sent a row that does not fit its description of table \"%s\"",
                    relation->name.table);
    Lcr lcr =
        relation_lcr(relation, op, m->old.datums, m->old_is_whole, m->new.datums, &t->scratch);
    const Lcr *now = &t->publisher->framing;
    KeyBirth birth = known->charter.key_birth;
    if (relation->identity_is_full && (now->position.scn <= birth.scn || now->xid == birth.xid))
        lcr.key.count = 0;
    if (is_early && !awaited_admit(t->roster, t->source, t->publisher, m->relid,
                                   &known->charter.policy, &lcr, &t->scratch, err))
        return false;
    if (is_early && !lcr.again)
        return true;
    return publisher_add_by(t->publisher, &known->charter.policy, &lcr, &t->scratch, err) ||
           (condition_was_lacking(err) && do_without(t, known, err));
}

static bool add_truncate(Translator *t, const PgoutputMessage *m, Error *err)
{
    Lcr whole = {.op = LCR_TRUNCATE};
    for (size_t i = 0; i < m->relid_count; i++) {
        if (!awaited_leave_out(t->roster, t->source, m->relids[i], LCR_TRUNCATE, err))
            return false;
        if (is_passed_over(t, m->relids[i]))
            continue;
        const KnownRelation *known = recall(t, m->relids[i], err);
        if (!known)
            return false;
        if (!publisher_add_truncated(t->publisher, &known->charter.policy, &known->relation, &whole,
                                     &t->scratch, err))
            return false;
    }
    return !whole.table_count || publisher_add(t->publisher, &whole, err);
}

static bool add_message(Translator *t, const PgoutputMessage *m, Error *err)
{
    t->marker_seen |= strcmp(m->prefix, MARKER_PREFIX) == 0;
    if (!t->prefixes.count || !globs_match(t->prefixes, m->prefix) ||
        strncmp(m->prefix, OWN_PREFIX, strlen(OWN_PREFIX)) == 0)
        return true;
    Lcr lcr = {.op = LCR_MESSAGE, .prefix = m->prefix};
    lcr_set_content(&lcr, m->content.text, m->content.length, &t->scratch);
    return publisher_add_by(t->publisher, &t->message_policy, &lcr, &t->scratch, err);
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
        return add_message(t, &message, err);
    default:
        return true;
    }
}

void translator_free(Translator *t)
{
    for (size_t i = 0; i < t->relations.capacity; i++)
        forget(t->relations.slots[i].value.pointer);
    herald_free(&t->herald);
    map_free(&t->relations);
    arena_free(&t->arena);
    arena_free(&t->scratch);
}
