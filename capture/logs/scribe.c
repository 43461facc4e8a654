#include "capture/logs/scribe.h"

#include "capture/copy/awaited.h"
#include "capture/sql.h"
#include "common/log.h"
#include "common/pg/quote.h"
#include "snapshot/record.h"

#include <stdlib.h>
#include <string.h>

enum { KIND, RELID, XID, OLD, NEW, FIELDS };

typedef struct {
    Relation relation;
    Charter charter;
    LcrNames types; /* One for each field of a row's text; NULL for a generated column. */
    bool awaits_copy;
    bool goes_on; /* Its changes enter the stream. */
} Table;

static bool describe(Scribe *s, uint32_t relid, char *const *line, Error *err)
{
    Table *table = ARENA_NEW(&s->arena, Table, 1);
    Outline outline = outline_parse(line[OLD], &s->arena);
    LcrNames names = outline_columns(&outline, &s->arena);
    Relation *relation = &table->relation;
    table->types = outline_parse_names(line[NEW], &s->arena);
    *relation = (Relation){relid, outline.name, .identity_is_full = *line[KIND] == 'W',
                           .columns = ARENA_NEW(&s->arena, RelationColumn, names.count),
                           .key = outline.key};
    for (size_t i = 0; i < table->types.count && relation->column_count < names.count; i++) {
        const char *name = names.names[relation->column_count];
        if (table->types.names[i])
            relation->columns[relation->column_count++] =
                (RelationColumn){name, (uint32_t)strtoul(table->types.names[i], NULL, 10),
                                 lcr_names_include(outline.key, name)};
    }
    map_put(&s->tables, relid)->pointer = table;
    table->awaits_copy = *line[XID] == '1';
    table->goes_on = true;
    if (table->awaits_copy) {
        roster_mute(s->herald.roster, relid);
        if (!awaited_is_archive(s->herald.source, relation, 0, &s->scratch, &table->goes_on, err))
            return false;
    }
    if (table->goes_on &&
        !warden_charter(s->herald.source, relation, 0, &s->arena, &table->charter, err))
        return false;
    relation->root = table->charter.root;
    return true;
}

static bool split(Scribe *s, const Table *table, char *text, Datum **row, Error *err)
{
    RecordField *fields = ARENA_NEW(&s->scratch, RecordField, table->types.count);
    *row = text ? ARENA_NEW(&s->scratch, Datum, table->types.count) : NULL;
    if (text && !record_split(text, fields, table->types.count)) {
        error_set(err, ERROR_SETUP, "a row in the log does not fit table \"%s\"",
                  table->relation.name.table);
        return FAIL_HINT(err, "Run \"millrace resync TABLE\", and start capture again.");
    }
    for (size_t i = 0, count = 0; text && i < table->types.count; i++)
        if (table->types.names[i])
            (*row)[count++] = (Datum){fields[i].text, fields[i].length};
    return true;
}

static bool keeps_key(const Relation *relation, const Datum *old, const Datum *new)
{
    for (size_t i = 0; i < relation->column_count; i++)
        if (relation->columns[i].in_identity &&
            (old[i].length != new[i].length ||
             (old[i].length && memcmp(old[i].text, new[i].text, old[i].length) != 0)))
            return false;
    return true;
}

/* With as much of the old row as the WAL would have had. */
static bool add_row(Scribe *s, const Table *table, char *const *line, Error *err)
{
    const Relation *relation = &table->relation;
    Datum *old;
    Datum *new;
    const Herald *h = &s->herald;
    LcrOp op = line[OLD] && line[NEW] ? LCR_UPDATE : line[OLD] ? LCR_DELETE : LCR_INSERT;
    if (!table->goes_on)
        return awaited_leave_out(h->roster, h->source, relation->relid, op, err);
    if (!split(s, table, line[OLD], &old, err) || !split(s, table, line[NEW], &new, err))
        return false;
    if (op == LCR_UPDATE && !relation->identity_is_full && keeps_key(relation, old, new))
        old = NULL;
    Lcr lcr = relation_lcr(relation, op, old, relation->identity_is_full, new, &s->scratch);
    const Policy *policy = &table->charter.policy;
    if (table->awaits_copy && !awaited_admit(h->roster, h->source, h->publisher, relation->relid,
                                             policy, &lcr, &s->scratch, err))
        return false;
    return (table->awaits_copy && !lcr.again) ||
           publisher_add_by(h->publisher, policy, &lcr, &s->scratch, err);
}

static bool add_sequence(Scribe *s, const char *facts, Error *err)
{
    Datum notice[] = {{0}, {facts, strlen(facts)}, {0}};
    return herald_accept(&s->herald, &(PgoutputRow){notice, sizeof notice / sizeof *notice},
                         &s->scratch, err);
}

static bool give_up(Scribe *s, uint32_t relid, char *const *line, Error *err)
{
    Source *source = s->herald.source;
    if (!awaited_leave_log_out(s->herald.roster, source, relid, err))
        return false;
    if (*line[XID] == '1')
        return true;
    log_info("the log of table %s lacks changes, so the table will be copied again", line[OLD]);
    return pg_run(&source->pg, sql_table_copy_again,
                  PG_ARGS(source->config->name, pg_number(relid).text), err);
}

static bool send_truncate(Scribe *s, Error *err)
{
    bool ok = !s->truncate.table_count || publisher_add(s->herald.publisher, &s->truncate, err);
    s->truncate = (Lcr){.op = LCR_TRUNCATE};
    return ok;
}

bool scribe_accept(Scribe *s, uint64_t scn, char *text, Error *err)
{
    char *line[FIELDS];
    size_t length;
    for (size_t i = 0; i < FIELDS; i++)
        line[i] = copy_text_take(&text, &length);
    uint32_t relid = (uint32_t)strtoul(line[RELID], NULL, 10);
    char kind = *line[KIND];
    arena_reset(&s->scratch);
    if (kind == 'K' || kind == 'W')
        return describe(s, relid, line, err);
    if (kind == 'X')
        return give_up(s, relid, line, err);

    if (!s->is_open)
        publisher_begin(s->herald.publisher, scn, (uint32_t)strtoull(line[XID], NULL, 10),
                        clock_wall_us());
    if ((!s->is_open || kind != 'T') && !send_truncate(s, err))
        return false;
    s->is_open = true;
    const Table *table = map_get(&s->tables, relid).pointer;
    if (kind == 'S')
        return add_sequence(s, line[OLD], err);
    if (kind == 'T' && table->awaits_copy)
        return awaited_leave_out(s->herald.roster, s->herald.source, relid, LCR_TRUNCATE, err);
    return kind == 'T' ? publisher_add_truncated(s->herald.publisher, &table->charter.policy,
                                                 &table->relation, &s->truncate, &s->arena, err)
                       : add_row(s, table, line, err);
}

bool scribe_end(Scribe *s, Error *err)
{
    bool ok = send_truncate(s, err) && publisher_end(s->herald.publisher, err);
    s->is_open = false;
    map_clear(&s->tables);
    arena_reset(&s->arena);
    arena_reset(&s->scratch);
    return ok;
}

void scribe_free(Scribe *s)
{
    herald_free(&s->herald);
    map_free(&s->tables);
    arena_free(&s->arena);
    arena_free(&s->scratch);
}
