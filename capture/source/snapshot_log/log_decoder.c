#include "capture/source/snapshot_log/log_decoder.h"

#include "capture/copy/copy_gap.h"
#include "capture/publish/capture_rules.h"
#include "capture/tables/column_types.h"
#include "common/log.h"
#include "common/pg/quote.h"
#include "snapshot/record.h"

#include <stdlib.h>
#include <string.h>

/* The fields of a line. */
enum { KIND, RELID, XID, OLD, NEW, FIELDS };

/* The kinds of line, other than a row change. In the first three, XID is 1 if the table awaits a
 * copy. */
enum {
    LINE_TABLE = 'K',      /* OLD is its definition, and NEW its types. */
    LINE_TABLE_FULL = 'W', /* The same, for one whose changes need whole old rows. */
    LINE_INCOMPLETE = 'X', /* Its log lacks changes. OLD is its name. */
    LINE_TRUNCATE = 'T',
    LINE_SEQUENCE = 'S', /* OLD is the facts of a DDL event. */
};

typedef struct {
    Relation relation;
    RelationPolicy policy;
    LcrNames types; /* One for each field of a row's text; NULL for a generated column. */
    bool awaits_copy;
    bool is_published; /* False if it awaits a copy and is no archive. */
} LoggedTable;

LogDecoder log_decoder_new(TableSync *sync, Publisher *publisher)
{
    return (LogDecoder){.sync = sync,
                        .publisher = publisher,
                        .ddl_decoder = ddl_decoder_new(sync, publisher),
                        .truncate = {.op = LCR_TRUNCATE}};
}

/* `type` is the type's OID and the typmod, with a space between. */
static RelationColumn column_of(const char *name, const char *type, LcrNames key)
{
    char *typmod;
    uint32_t oid = (uint32_t)strtoul(type, &typmod, 10);
    return (RelationColumn){.name = name,
                            .type = oid,
                            .typmod = (int32_t)strtol(typmod, NULL, 10),
                            .in_identity = lcr_names_include(key, name)};
}

static bool add_table(LogDecoder *decoder, uint32_t relid, char *const *line, Error *err)
{
    LoggedTable *table = ARENA_NEW(&decoder->arena, LoggedTable, 1);
    TableDef table_def = table_def_parse(line[OLD], &decoder->arena);
    LcrNames names = table_def_columns(&table_def, &decoder->arena);
    Relation *relation = &table->relation;
    table->types = table_def_parse_names(line[NEW], &decoder->arena);
    *relation = (Relation){.relid = relid,
                           .name = table_def.name,
                           .identity_is_full = *line[KIND] == LINE_TABLE_FULL,
                           .columns = ARENA_NEW(&decoder->arena, RelationColumn, names.count),
                           .key = table_def.key};
    for (size_t i = 0; i < table->types.count && relation->column_count < names.count; i++) {
        const char *name = names.names[relation->column_count];
        if (table->types.names[i])
            relation->columns[relation->column_count++] =
                column_of(name, table->types.names[i], table_def.key);
    }
    map_put(&decoder->tables, relid)->pointer = table;
    table->awaits_copy = *line[XID] == '1';
    table->is_published = true;
    if (table->awaits_copy) {
        table_sync_note(decoder->sync, relid, COPY_EVENT_REQUESTED);
        if (!copy_gap_is_archive(decoder->sync->source, relation, 0, &decoder->scratch,
                                 &table->is_published, err))
            return false;
    }
    if (table->is_published && !table_policy_load(decoder->sync->source, relation, 0,
                                                  &decoder->arena, &table->policy, err))
        return false;
    relation->root = table->policy.root;
    if (!table->is_published)
        return true;
    return column_types_read(&decoder->sync->source->pg, relation, 0, &decoder->arena, err);
}

static bool split_row(LogDecoder *decoder, const LoggedTable *table, char *text, Datum **row,
                      Error *err)
{
    RecordField *fields = ARENA_NEW(&decoder->scratch, RecordField, table->types.count);
    *row = text ? ARENA_NEW(&decoder->scratch, Datum, table->types.count) : NULL;
    if (text && !record_split(text, fields, table->types.count)) {
        error_set(err, ERROR_SETUP, "a row in the log does not fit table \"%s\"",
                  table->relation.name.table);
        return FAIL_HINT(err, "Run \"millrace resync TABLE\", and start capture again.");
    }
    for (size_t i = 0, count = 0; text && i < table->types.count; i++)
        if (table->types.names[i])
            (*row)[count++] = (Datum){.text = fields[i].text, .length = fields[i].length};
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

/* The change gets as much of the old row as the WAL would have had. */
static bool add_row(LogDecoder *decoder, const LoggedTable *table, char *const *line, Error *err)
{
    const Relation *relation = &table->relation;
    Datum *old;
    Datum *new;

    LcrOp op = line[OLD] && line[NEW] ? LCR_UPDATE : line[OLD] ? LCR_DELETE : LCR_INSERT;
    if (!table->is_published)
        return copy_gap_skip_change(decoder->sync, relation->relid, op, err);
    if (!split_row(decoder, table, line[OLD], &old, err))
        return false;
    if (!split_row(decoder, table, line[NEW], &new, err))
        return false;
    if (op == LCR_UPDATE && !relation->identity_is_full && keeps_key(relation, old, new))
        old = NULL;
    Lcr lcr =
        lcr_from_datums(relation, op, old, relation->identity_is_full, new, &decoder->scratch);
    const Policy *policy = &table->policy.policy;
    if (table->awaits_copy) {
        if (!copy_gap_admit(decoder->sync, decoder->publisher, policy, &lcr, &decoder->scratch,
                            err))
            return false;
        if (!lcr_row(&lcr)->awaits_copy)
            return true;
    }
    return capture_rules_publish(decoder->publisher, policy, &lcr, &decoder->scratch, err);
}

static bool add_sequence(LogDecoder *decoder, const char *facts, Error *err)
{
    DdlEventRow event = {.facts = {.text = facts, .length = strlen(facts)}};
    SchemaRename none;
    return ddl_decoder_accept(&decoder->ddl_decoder, event, &decoder->scratch, &none, err);
}

static bool skip_incomplete_log(LogDecoder *decoder, uint32_t relid, char *const *line, Error *err)
{
    if (!copy_gap_skip_log(decoder->sync, relid, err))
        return false;
    if (*line[XID] == '1')
        return true;
    log_info("the log of table %s lacks changes, so the table will be resynced", line[OLD]);
    return table_sync_request_copy(decoder->sync, relid, err);
}

static bool add_truncated(LogDecoder *decoder, const LoggedTable *table, Error *err)
{
    if (table->awaits_copy)
        return copy_gap_skip_change(decoder->sync, table->relation.relid, LCR_TRUNCATE, err);
    return capture_rules_add_truncated(decoder->publisher, &table->policy.policy, &table->relation,
                                       &decoder->truncate, &decoder->arena, err);
}

static bool publish_truncate(LogDecoder *decoder, Error *err)
{
    bool ok = capture_rules_publish_truncate(decoder->publisher, &decoder->truncate, err);
    decoder->truncate = (Lcr){.op = LCR_TRUNCATE};
    return ok;
}

bool log_decoder_accept(LogDecoder *decoder, uint64_t scn, char *text, Error *err)
{
    char *line[FIELDS];
    size_t length;
    for (size_t i = 0; i < FIELDS; i++)
        line[i] = copy_text_take(&text, &length);
    uint32_t relid = (uint32_t)strtoul(line[RELID], NULL, 10);
    char kind = *line[KIND];
    arena_reset(&decoder->scratch);
    if (kind == LINE_TABLE || kind == LINE_TABLE_FULL)
        return add_table(decoder, relid, line, err);
    if (kind == LINE_INCOMPLETE)
        return skip_incomplete_log(decoder, relid, line, err);

    if (!decoder->in_transaction)
        publisher_begin(decoder->publisher, scn, (uint32_t)strtoull(line[XID], NULL, 10),
                        clock_wall_us());
    decoder->in_transaction = true;
    const LoggedTable *table = map_get(&decoder->tables, relid).pointer;
    if (kind == LINE_TRUNCATE)
        return add_truncated(decoder, table, err);
    if (!publish_truncate(decoder, err))
        return false;
    if (kind == LINE_SEQUENCE)
        return add_sequence(decoder, line[OLD], err);
    return add_row(decoder, table, line, err);
}

bool log_decoder_end(LogDecoder *decoder, Error *err)
{
    bool ok = publish_truncate(decoder, err);
    if (ok)
        ok = publisher_end(decoder->publisher, err);
    decoder->in_transaction = false;
    map_clear(&decoder->tables);
    arena_reset(&decoder->arena);
    arena_reset(&decoder->scratch);
    return ok;
}

void log_decoder_free(LogDecoder *decoder)
{
    ddl_decoder_free(&decoder->ddl_decoder);
    map_free(&decoder->tables);
    arena_free(&decoder->arena);
    arena_free(&decoder->scratch);
}
