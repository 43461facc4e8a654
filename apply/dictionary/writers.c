/* Records which source tables this apply writes into which tables; see routines_shared.sql. It does
 * so when it reads the first change, since a table need never be copied. */
#include "apply/dictionary/entry.h"

#include "common/text.h"

static const char *if_different(const char *was, const char *is)
{
    return was && !text_same(was, is) ? was : "";
}

static const char *keep(Arena *arena, const char *name)
{
    return name ? arena_string(arena, name) : NULL;
}

bool writers_note(Dictionary *d, Entry *entry, const Lcr *lcr, const Txn *txn, Error *err)
{
    LcrTable source = lcr->renamed_from;
    for (const Writer *w = entry->writers; w; w = w->next)
        if (source.schema ? lcr_same_table(w->source, source) : !w->source.schema)
            return true;
    /* What version 0.1.0 parked does not say whether a rule renamed it. */
    if (entry->table.absence || (txn->head.queued && d->rules->positive && !source.schema))
        return true;
    bool has_written = lcr->op != LCR_COPY_BEGIN || lcr->again || entry->copy.state == COPY_FIRST;
    if (!pg_run(d->catalog, "SELECT millrace.note_writer($1, $2, $3, $4, $5, $6)",
                PG_ARGS(d->config->name, pg_number(entry->table.oid).text,
                        if_different(source.schema, lcr->schema),
                        if_different(source.table, lcr->table), entry->owned,
                        has_written ? "t" : "f"),
                err))
        return false;
    Writer noted = {entry->writers,
                    {keep(&d->arena, source.schema), keep(&d->arena, source.table)}};
    entry->writers = arena_copy(&d->arena, &noted, sizeof noted);
    return true;
}
