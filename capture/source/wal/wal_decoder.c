#include "capture/source/wal/wal_decoder.h"

#include "capture/copy/copy_gap.h"
#include "capture/publish/capture_rules.h"
#include "capture/source/sync_point.h"
#include "capture/source/wal/pgoutput.h"
#include "capture/tables/column_types.h"
#include "capture/tables/table_policy.h"
#include "common/log.h"
#include "common/memory.h"

#include <stdlib.h>

typedef struct {
    Arena arena;
    Relation relation;
    bool is_ours; /* One of Millrace's own tables, which only an altered publication carries. */
    bool has_policy;
    RelationPolicy policy;
    bool knows_if_archive; /* Found out only once the table awaits a copy. */
    bool is_archive;
    Arena types_arena;
    /* When the column types were last read: the decoder's count, and the change's position. */
    uint64_t type_renames;
    uint64_t types_lsn;
} KnownRelation;

void wal_decoder_init(WalDecoder *decoder, TableSync *sync, Publisher *publisher)
{
    Source *source = sync->source;
    const Config *config = source->config;
    *decoder = (WalDecoder){.source = source,
                            .sync = sync,
                            .publisher = publisher,
                            .ddl_decoder = ddl_decoder_new(sync, publisher)};
    for (size_t i = 0; i < config->capture.message_count; i++)
        decoder->message_prefixes = lcr_names_with(
            decoder->message_prefixes, glob_parse(config->capture.messages[i], &decoder->arena),
            &decoder->arena);
    decoder->message_policy =
        policy_for(&source->loader->current, &(TableDef){0}, config->name, &decoder->arena);
}

static void free_relation(KnownRelation *known)
{
    if (!known)
        return;
    arena_free(&known->arena);
    arena_free(&known->types_arena);
    free(known);
}

static bool cache_relation(WalDecoder *decoder, const char *data, size_t length, Error *err)
{
    KnownRelation *known = memory_new(sizeof *known);
    PgoutputMessage message;
    if (!pgoutput_parse(arena_copy(&known->arena, data, length), length, &known->arena, &message,
                        err)) {
        free_relation(known);
        return false;
    }
    known->relation = message.relation;
    known->is_ours = strcmp(known->relation.name.schema, "millrace") == 0 ||
                     strncmp(known->relation.name.table, "mlog$_", strlen("mlog$_")) == 0;
    MapValue *slot = map_put(&decoder->relations, known->relation.relid);
    free_relation(slot->pointer);
    slot->pointer = known;
    table_sync_forget_presumed(decoder->sync, known->relation.relid);
    return true;
}

/* Under FULL the message does not name the primary key, so today's catalog must, unless the
 * columns' history knows better. It counts only if the table had those columns at the time. */
static void find_key(Relation *relation, LcrNames key, Arena *arena)
{
    relation->key = (LcrNames){.names = ARENA_NEW(arena, const char *, relation->column_count)};
    for (size_t i = 0; i < relation->column_count; i++)
        if (lcr_names_include(key, relation->columns[i].name))
            relation->key.names[relation->key.count++] = relation->columns[i].name;
    if (relation->key.count != key.count)
        relation->key.count = 0;
}

static bool is_internal(const WalDecoder *decoder, uint32_t relid, const KnownRelation *known)
{
    return relid == decoder->source->origin_relid || relid == decoder->source->ddl_event_relid ||
           (known && known->is_ours);
}

/* `known` is the cache's entry for `relid`, or NULL. */
static bool ensure_policy(const WalDecoder *decoder, uint32_t relid, KnownRelation *known,
                          Error *err)
{
    if (!known)
        return FAIL(err, ERROR_SETUP, "the source sent a change to table %u without describing it",
                    relid);
    if (known->has_policy)
        return true;
    if (!table_policy_load(decoder->source, &known->relation, decoder->publisher->txn.xid,
                           &known->arena, &known->policy, err))
        return false;
    if (known->policy.is_swapped_in && !table_sync_request_copy(decoder->sync, relid, err))
        return false;
    if (known->policy.awaits_copy)
        table_sync_note(decoder->sync, relid, COPY_EVENT_REQUESTED);
    known->has_policy = true;
    known->relation.root = known->policy.root;
    return true;
}

/* Renaming a type locks no table, so the changes that follow it in commit order may be older. The
 * types are therefore read again at the first change that follows its commit in the WAL too. */
static bool may_have_old_type_names(const WalDecoder *decoder, const KnownRelation *known)
{
    bool has_passed_commit =
        known->types_lsn < decoder->type_rename_scn && decoder->lsn >= decoder->type_rename_scn;
    return (known->type_renames != decoder->type_renames || has_passed_commit) &&
           column_types_may_be_renamed(&known->relation);
}

static bool ensure_column_types(WalDecoder *decoder, KnownRelation *known, Error *err)
{
    Relation *relation = &known->relation;
    uint64_t xid = decoder->publisher->txn.xid;
    if (relation->column_types && !may_have_old_type_names(decoder, known))
        return true;
    /* A commit can be decoded a moment before queries see what its DDL has recorded. */
    if (xid != decoder->visible_xid && !table_state_await_commit(decoder->source, xid, err))
        return false;
    decoder->visible_xid = xid;
    known->type_renames = decoder->type_renames;
    known->types_lsn = decoder->lsn;
    arena_reset(&known->types_arena);
    if (relation->identity_is_full)
        find_key(relation, known->policy.key, &known->types_arena);
    return column_types_read(&decoder->source->pg, relation, decoder->lsn, &known->types_arena,
                             err);
}

/* pgoutput does not describe a table again when its schema is renamed. */
static void rename_schema(WalDecoder *decoder, SchemaRename rename)
{
    for (size_t i = 0; i < decoder->relations.capacity; i++) {
        KnownRelation *known = decoder->relations.slots[i].value.pointer;
        if (!known || strcmp(known->relation.name.schema, rename.from) != 0)
            continue;
        known->relation.name.schema = arena_string(&known->arena, rename.to);
        known->has_policy = known->knows_if_archive = false;
    }
}

static bool decode_ddl_event(WalDecoder *decoder, const PgoutputRow *row, Error *err)
{
    enum { FACTS = 1, TEXT, COLUMNS }; /* Of millrace.notice. */
    DdlEventRow event = {0};
    if (row->count == COLUMNS)
        event = (DdlEventRow){.facts = row->datums[FACTS], .text = row->datums[TEXT]};
    SchemaRename rename;
    if (!ddl_decoder_accept(&decoder->ddl_decoder, event, &decoder->scratch, &rename, err))
        return false;
    if (rename.to)
        rename_schema(decoder, rename);
    return true;
}

static bool find_out_if_archive(WalDecoder *decoder, KnownRelation *known, Error *err)
{
    if (!known->knows_if_archive)
        known->knows_if_archive =
            copy_gap_is_archive(decoder->source, &known->relation, decoder->publisher->txn.xid,
                                &decoder->scratch, &known->is_archive, err);
    return known->knows_if_archive;
}

/* A rule needs a column or an old value that the WAL lacks, because the change is older than the
 * rule. `err` says which. */
static SourceResult handle_missing_value(WalDecoder *decoder, KnownRelation *known, Error *err)
{
    if (known->policy.is_gone) {
        log_warning("%s; the table has been dropped, so its changes are skipped", err->message);
        known->policy.policy = (Policy){0};
        return SOURCE_OK;
    }
    if (!known->policy.copy_helps)
        return SOURCE_FAILED;
    log_warning("%s; the table will be resynced instead", err->message);
    if (!table_sync_request_copy_for_next_epoch(decoder->sync, known->relation.relid, err))
        return SOURCE_FAILED;
    return SOURCE_NEEDS_NEW_EPOCH;
}

/* `awaits_copy` is true only for an archive. */
static SourceResult publish_row(WalDecoder *decoder, KnownRelation *known, LcrOp op,
                                const PgoutputMessage *message, bool awaits_copy, Error *err)
{
    const Relation *relation = &known->relation;
    const Policy *policy = &known->policy.policy;
    if ((message->old.datums && message->old.count != relation->column_count) ||
        (message->new.datums && message->new.count != relation->column_count)) {
        error_set(err, ERROR_SETUP,
                  "the source sent a row that does not fit its description of table \"%s\"",
                  relation->name.table);
        return SOURCE_FAILED;
    }
    Lcr lcr = lcr_from_datums(relation, op, message->old.datums, message->old_is_whole,
                              message->new.datums, &decoder->scratch);
    /* A key that was added after this change need not be unique in it. */
    const LcrHeader *txn = &decoder->publisher->txn;
    KeyAddedAt added = known->policy.key_added_at;
    if (relation->identity_is_full && (txn->position.scn <= added.scn || txn->xid == added.xid))
        lcr_row(&lcr)->key.count = 0;

    if (awaits_copy) {
        if (!copy_gap_admit(decoder->sync, decoder->publisher, policy, &lcr, &decoder->scratch,
                            err))
            return SOURCE_FAILED;
        if (!lcr_row(&lcr)->awaits_copy)
            return SOURCE_OK;
    }
    if (capture_rules_publish(decoder->publisher, policy, &lcr, &decoder->scratch, err))
        return SOURCE_OK;
    return condition_was_lacking(err) ? handle_missing_value(decoder, known, err) : SOURCE_FAILED;
}

static SourceResult decode_row(WalDecoder *decoder, LcrOp op, const PgoutputMessage *message,
                               Error *err)
{
    uint32_t relid = message->relid;
    if (op == LCR_INSERT && relid == decoder->source->ddl_event_relid)
        return source_result(decode_ddl_event(decoder, &message->new, err));
    KnownRelation *known = map_get(&decoder->relations, relid).pointer;
    bool awaits_copy = table_sync_awaits_copy(decoder->sync, relid);
    if (is_internal(decoder, relid, known) || (awaits_copy && !known))
        return source_result(copy_gap_skip_change(decoder->sync, relid, op, err));
    if (awaits_copy && !find_out_if_archive(decoder, known, err))
        return SOURCE_FAILED;
    if (awaits_copy && !known->is_archive)
        return source_result(copy_gap_skip_change(decoder->sync, relid, op, err));

    if (!ensure_policy(decoder, relid, known, err))
        return SOURCE_FAILED;
    /* Loading the policy may just have requested a copy. */
    if (known->policy.is_swapped_in && table_sync_awaits_copy(decoder->sync, relid))
        return source_result(copy_gap_skip_change(decoder->sync, relid, op, err));
    /* Or it may have found a request that was stored since the last take-over. */
    if (known->policy.awaits_copy && !awaits_copy && table_sync_awaits_copy(decoder->sync, relid))
        return decode_row(decoder, op, message, err);
    if (!ensure_column_types(decoder, known, err))
        return SOURCE_FAILED;
    return publish_row(decoder, known, op, message, awaits_copy, err);
}

static bool decode_truncate(WalDecoder *decoder, const PgoutputMessage *message, Error *err)
{
    Lcr statement = {.op = LCR_TRUNCATE};
    for (size_t i = 0; i < message->relid_count; i++) {
        uint32_t relid = message->relids[i];
        KnownRelation *known = map_get(&decoder->relations, relid).pointer;
        if (!copy_gap_skip_change(decoder->sync, relid, LCR_TRUNCATE, err))
            return false;
        if (is_internal(decoder, relid, known) || table_sync_awaits_copy(decoder->sync, relid))
            continue;
        if (!ensure_policy(decoder, relid, known, err))
            return false;
        if (!capture_rules_add_truncated(decoder->publisher, &known->policy.policy,
                                         &known->relation, &statement, &decoder->scratch, err))
            return false;
    }
    return capture_rules_publish_truncate(decoder->publisher, &statement, err);
}

static bool decode_logical_message(WalDecoder *decoder, const PgoutputMessage *message, Error *err)
{
    decoder->has_sync_point |= strcmp(message->prefix, SYNC_POINT_PREFIX) == 0;
    if (strcmp(message->prefix, TYPE_RENAME_PREFIX) == 0) {
        decoder->type_renames++;
        decoder->type_rename_scn = decoder->publisher->txn.position.scn;
    }
    if (!decoder->message_prefixes.count ||
        !globs_match(decoder->message_prefixes, message->prefix) ||
        strncmp(message->prefix, OWN_PREFIX, strlen(OWN_PREFIX)) == 0)
        return true;
    Lcr lcr = {.op = LCR_MESSAGE,
               .as.message = {.prefix = message->prefix,
                              .content = lcr_content(message->content.text, message->content.length,
                                                     &decoder->scratch)}};
    return capture_rules_publish(decoder->publisher, &decoder->message_policy, &lcr,
                                 &decoder->scratch, err);
}

SourceResult wal_decoder_accept(WalDecoder *decoder, SpoolMessage spooled, Error *err)
{
    const char *data = spooled.data;
    size_t length = spooled.length;
    PgoutputMessage message;
    decoder->lsn = spooled.lsn;
    arena_reset(&decoder->scratch);
    if (*data == PGOUTPUT_RELATION)
        return source_result(cache_relation(decoder, data, length, err));
    if (!pgoutput_parse(data, length, &decoder->scratch, &message, err))
        return SOURCE_FAILED;
    switch (message.kind) {
    case PGOUTPUT_INSERT:
        return decode_row(decoder, LCR_INSERT, &message, err);
    case PGOUTPUT_UPDATE:
        return decode_row(decoder, LCR_UPDATE, &message, err);
    case PGOUTPUT_DELETE:
        return decode_row(decoder, LCR_DELETE, &message, err);
    case PGOUTPUT_TRUNCATE:
        return source_result(decode_truncate(decoder, &message, err));
    case PGOUTPUT_MESSAGE:
        return source_result(decode_logical_message(decoder, &message, err));
    case PGOUTPUT_BEGIN:
    case PGOUTPUT_COMMIT:
    case PGOUTPUT_ORIGIN:
    case PGOUTPUT_RELATION:
    case PGOUTPUT_TYPE:
        break;
    }
    return SOURCE_OK;
}

bool wal_decoder_take_sync_point(WalDecoder *decoder)
{
    bool has_sync_point = decoder->has_sync_point;
    decoder->has_sync_point = false;
    return has_sync_point;
}

void wal_decoder_free(WalDecoder *decoder)
{
    for (size_t i = 0; i < decoder->relations.capacity; i++)
        free_relation(decoder->relations.slots[i].value.pointer);
    ddl_decoder_free(&decoder->ddl_decoder);
    map_free(&decoder->relations);
    arena_free(&decoder->arena);
    arena_free(&decoder->scratch);
}
