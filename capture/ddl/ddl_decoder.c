#include "capture/ddl/ddl_decoder.h"

#include "capture/ddl/ddl_normalize.h"
#include "capture/ddl/ddl_references.h"
#include "capture/ddl/ddl_swap.h"
#include "capture/ddl/hidden_values.h"
#include "capture/ddl/type_users.h"
#include "capture/publish/capture_rules.h"
#include "capture/sql.h"
#include "capture/tables/table_policy.h"
#include "common/pg/quote.h"
#include "common/text.h"
#include "rules/renames.h"
#include "rules/sql/ddl_rewrite.h"

#include <string.h>

DdlDecoder ddl_decoder_new(TableSync *sync, Publisher *publisher)
{
    return (DdlDecoder){.source = sync->source, .sync = sync, .publisher = publisher};
}

void ddl_decoder_free(DdlDecoder *decoder)
{
    arena_free(&decoder->arena);
}

static const char *find_statement(DdlDecoder *decoder, const DdlEvent *event, Arena *arena)
{
    bool backslashes = lcr_has_backslashes(&event->lcr);
    uint64_t scn = decoder->publisher->txn.position.scn;
    if (text_same(event->place, "client")) {
        if (event->text) {
            arena_reset(&decoder->arena);
            decoder->script = script_read(event->text, backslashes, &decoder->arena);
            decoder->script_scn = scn;
        }
        return decoder->script_scn == scn
                   ? script_pick(&decoder->script, COUNT_DEFINING, event->ordinal,
                                 lcr_ddl(&event->lcr)->command, arena)
                   : NULL;
    }
    bool is_context = text_same(event->place, "context");
    const char *text = event->text && is_context
                           ? script_in_context(event->text, backslashes, arena)
                           : event->text;
    Script script = script_read(text ? text : "", backslashes, arena);
    return script_pick(&script, text_same(event->place, "function") ? COUNT_ALL : COUNT_REPEATING,
                       event->ordinal, lcr_ddl(&event->lcr)->command, arena);
}

/* Sets the event's `sql`, or its `problem`. Returns false if the statement names only relations
 * that the target does not get. */
static bool recover_statement(DdlDecoder *decoder, DdlEvent *event, Arena *arena,
                              SchemaRename *rename)
{
    Lcr *lcr = &event->lcr;
    LcrDdl *ddl = lcr_ddl(lcr);
    if (ddl->sql || (!event->place && event->definition_count))
        return true;
    ddl->sql = find_statement(decoder, event, arena);
    if (ddl->sql && text_is_valid(ddl->sql, strlen(ddl->sql))) {
        const char *schema = lcr->schema;
        if (!ddl_leave_out(lcr, event->skipped_relations, event->skipped_relation_count, arena))
            return false;
        ddl_qualify(lcr, &event->schemas, arena);
        ddl_pin_bounds(lcr, event->partition, arena);
        ddl_prepare(lcr, event->is_own, arena);
        ddl_pin_results(lcr, &event->results, arena);
        ddl_leave_unpopulated(lcr, arena);
        ddl_fire_at_origin_only(lcr, arena);
        if (text_same(ddl->command, "ALTER SCHEMA") && !text_same(schema, lcr->schema))
            *rename = (SchemaRename){.from = lcr->schema, .to = schema};
        return true;
    }
    ddl->problem =
        ddl->sql ? "its text is not UTF-8"
                 : "its text could not be told from that of the script or function which ran it";
    ddl->sql = "";
    return true;
}

/* The table is gone, and so are rules that may have hidden something of it. Its statements must
 * still pass, since a later DROP or LIKE means this table, and not one that had its name before. */
static void withhold_values(DdlEvent *event, Arena *arena)
{
    LcrDdl *ddl = lcr_ddl(&event->lcr);
    ddl->fill_values = (LcrRow){0};
    event->new_type_count = 0;
    if (!ddl_has_values(&event->lcr, arena))
        return;
    ddl->sql = "";
    ddl->problem = "its table was dropped, and rules that may have hidden its values are gone";
}

/* Reads the names of the event's table. The event has no relid if that table is partitioned. */
static bool read_subject(DdlDecoder *decoder, const DdlEvent *event, Arena *arena,
                         EventTable *table, Error *err)
{
    Source *source = decoder->source;
    uint32_t relid = event->relid;
    uint64_t scn = decoder->publisher->txn.position.scn;
    if (!relid && table_policy_needs_history(source) &&
        !ddl_swap_find_relid(source, &event->lcr, scn, false, &relid, err))
        return false;
    table->uses_latest_names = !event->relid || table_sync_awaits_copy(decoder->sync, relid);
    return table_policy_read_history(source, relid, arena, &table->history, err);
}

/* Finds the policy for the rows of the event's table, which may follow a former name or parent. */
static bool find_policy(DdlDecoder *decoder, DdlEvent *event, Arena *arena, Policy *policy,
                        Error *err)
{
    Source *source = decoder->source;
    const RuleFile *rules = &source->loader->current;
    Lcr *lcr = &event->lcr;
    Relation relation = {.relid = event->relid, .name = event->subject.name};
    event->subject.name =
        lcr->table ? (LcrTable){.schema = lcr->schema, .table = lcr->table} : (LcrTable){0};
    lcr->root = event->subject.ancestor_count ? event->subject.ancestors[0] : (LcrTable){0};
    *policy = policy_for(rules, &event->subject, source->config->name, arena);
    if (lcr->op == LCR_SEQUENCE || !event->subject.columns.names || !relation.name.table)
        return true;
    lcr_ddl(lcr)->columns = table_def_columns(&event->subject, arena);
    if (!event->relid)
        return true;
    relation.columns = ARENA_NEW(arena, RelationColumn, lcr_ddl(lcr)->columns.count);
    for (; relation.column_count < lcr_ddl(lcr)->columns.count; relation.column_count++)
        relation.columns[relation.column_count] = (RelationColumn){
            .name = lcr_ddl(lcr)->columns.names[relation.column_count], .typmod = -1};
    RelationPolicy relation_policy;
    if (!rules->version)
        return true;
    uint64_t xid = decoder->publisher->txn.xid;
    bool loaded =
        table_sync_awaits_copy(decoder->sync, event->relid)
            ? table_policy_load_before_copy(source, &relation, xid, arena, &relation_policy, err)
            : table_policy_load(source, &relation, xid, arena, &relation_policy, err);
    if (!loaded)
        return false;
    if (relation_policy.is_orphaned)
        withhold_values(event, arena);
    else if (relation_policy.is_known && lcr_same_table(relation.name, event->subject.name))
        *policy = relation_policy.policy;
    return true;
}

/* A rewrite sends no rows, so the target has to come to the same values by itself. */
static bool may_differ(DdlDecoder *decoder, const DdlEvent *event, const RelatedTable *table,
                       const Policy *policy, Arena *arena, bool *differs, Error *err)
{
    const Lcr *lcr = &event->lcr;
    /* Any rewrite fills the new columns, and keeps no record of a default that it evaluated once.
     */
    *differs = table->is_filled || !*lcr_ddl(lcr)->sql || ddl_adds_column(lcr, arena);
    if (*differs || !table->is_converted)
        return true;
    *differs = !type_conversion_is_repeatable(lcr, &event->conversion, arena);
    for (size_t i = 0; i < policy->count; i++)
        *differs |= policy->rules[i]->subset || policy->rules[i]->steps;
    LcrNames calls = ddl_calls(lcr, arena);
    if (*differs)
        return true;
    return pg_query_bool(&decoder->source->pg, sql_calls_may_vary,
                         PG_ARGS(quote_array(arena, calls.names, calls.count)), differs, err);
}

/* Whether a table that was not yet published at the statement will get a copy. The statement's
 * locks keep capture from publishing it, so that copy comes later in the stream. */
static bool awaits_initial_load(DdlDecoder *decoder, const RelatedTable *table, Arena *arena,
                                bool *awaits, Error *err)
{
    Source *source = decoder->source;
    *awaits = table->published_by.names && !lcr_names_include(table->published_by, source->slot);
    if (!*awaits || !source->loader->current.version)
        return true;
    TableState table_state;
    if (!table_state_await(source, table->relid, decoder->publisher->txn.xid, arena, &table_state,
                           err))
        return false;
    TableDef table_def = table_state.merged;
    table_def.name = table_def.name.table ? table_def.name : table->name;
    *awaits = policy_for(&source->loader->current, &table_def, source->config->name, arena).ops &
              OP_INSERT;
    return true;
}

/* If an apply ran the statement here, a copy from its own source is about to bring the right rows.
 * Readers further down a chain have generated other values than this database, and need a copy too.
 * In a two-way pair, though, that copy would overwrite the right values with this database's. */
static bool is_from_two_way_peer(DdlDecoder *decoder, bool *is_from_peer, Error *err)
{
    *is_from_peer = false;
    if (!decoder->publisher->txn.origin)
        return true;
    return pg_query_bool(&decoder->source->pg, "SELECT millrace.is_two_way()", NULL, is_from_peer,
                         err);
}

static bool copy_if_differs(DdlDecoder *decoder, const DdlEvent *event, const RelatedTable *table,
                            const Policy *policy, Arena *arena, Error *err)
{
    bool is_from_peer;
    if (!is_from_two_way_peer(decoder, &is_from_peer, err))
        return false;
    if (is_from_peer)
        return true;
    bool differs;
    if (!may_differ(decoder, event, table, policy, arena, &differs, err))
        return false;
    if (!differs)
        return true;
    return table_sync_request_copy_after_rewrite(decoder->sync, table->relid,
                                                 decoder->publisher->txn.xid, err);
}

/* Also lists in the statement those of its tables that await a copy. */
static bool request_copies(DdlDecoder *decoder, DdlEvent *event, const Policy *policy, Arena *arena,
                           Error *err)
{
    LcrDdl *ddl = lcr_ddl(&event->lcr);
    for (const RelatedTable *table = event->related; table < event->related + event->related_count;
         table++) {
        if (text_same(ddl->command, "CREATE TABLE AS") || text_same(ddl->command, "SELECT INTO"))
            table_sync_note(decoder->sync, table->relid, COPY_EVENT_REQUESTED);
        if (table->is_rewritten && !table_sync_awaits_copy(decoder->sync, table->relid) &&
            !copy_if_differs(decoder, event, table, policy, arena, err))
            return false;
        bool awaits = table_sync_awaits_copy(decoder->sync, table->relid);
        if (!awaits && text_same(ddl->command, "ALTER TABLE") &&
            !awaits_initial_load(decoder, table, arena, &awaits, err))
            return false;
        if (awaits)
            lcr_tables_add(&ddl->awaiting_copy, (LcrTableEntry){.name = table->name}, arena);
    }
    return true;
}

static bool hides_all(const Policy *policy, LcrNames columns)
{
    for (size_t i = 0; i < columns.count; i++)
        if (!policy_hides(policy, columns.names[i]))
            return false;
    return true;
}

static bool has_transform(const Policy *policy)
{
    for (size_t i = 0; i < policy->count; i++)
        if (policy->rules[i]->steps)
            return true;
    return false;
}

/* An enum's labels are values, so the type of a hidden column is not published. */
static void add_new_types(DdlEvent *event, const Policy *policy, Arena *arena)
{
    LcrDdl *ddl = lcr_ddl(&event->lcr);
    for (const NewType *type = event->new_types; type < event->new_types + event->new_type_count;
         type++) {
        if (!type->name || !type->definition || hides_all(policy, type->columns))
            continue;
        ddl->types = lcr_names_with(ddl->types, type->name, arena);
        ddl->definitions = lcr_names_with(ddl->definitions, type->definition, arena);
    }
}

/* The policy by which the rules will rewrite the statement, once it has its former names. */
static Policy follow_renames(const Source *source, const DdlEvent *event, const Policy *policy,
                             Arena *arena)
{
    if (policy->hides_interim_names)
        return *policy;
    FormerNames formers = formers_read(event->lcr.former, arena);
    EffectiveRules effective = renames_follow(&source->loader->current, &event->subject,
                                              source->config->name, formers, arena);
    return effective.follows ? renames_bind(effective.policy, formers, STAGE_CAPTURE, arena)
                             : *policy;
}

/* The rename guard stops a table's DDL at a hidden column's rename, unless the table is partitioned
 * or awaits a copy. At a swap the former names of columns are only guesses, and the swap has its
 * own check. */
static bool is_rename_checked(DdlDecoder *decoder, const DdlEvent *event, Arena *arena)
{
    return (event->relid && !table_sync_awaits_copy(decoder->sync, event->relid)) ||
           formers_have(formers_read(event->lcr.former, arena), FORMER_DEFINITION);
}

/* Takes out of the event the values that only the table's name history shows to be hidden. */
static bool redact_by_history(DdlDecoder *decoder, DdlEvent *event, const Policy *policy,
                              Arena *arena, Error *err)
{
    if (!event->lcr.table || !has_transform(policy))
        return true;
    bool is_checked = is_rename_checked(decoder, event, arena);
    if (is_checked && !event->new_type_count)
        return true;
    EventTable table;
    if (!read_subject(decoder, event, arena, &table, err))
        return false;
    if (!is_checked)
        hidden_values_redact_renamed(&table, policy, event, arena);
    hidden_values_remove_generated_types(&table, policy, event, arena);
    return true;
}

/* With a value in it, a statement that names a hidden column would be parked. */
static void pin_defaults(DdlEvent *event, const Policy *policy, Arena *arena)
{
    if (!event->results.defaults.count)
        return;
    SqlTokens tokens = tokens_of(&event->lcr, arena);
    for (const SqlToken *word = tokens.words; word < tokens.words + tokens.count; word++)
        if (word->name && lcr_names_include(lcr_ddl(&event->lcr)->columns, word->name) &&
            policy_hides(policy, word->name))
            return;
    ddl_pin_defaults(&event->lcr, &event->results.defaults, arena);
}

/* `lcr` must have its header. */
static PipelineRules pipeline_rules(Source *source, const Lcr *lcr)
{
    return (PipelineRules){.capture = &source->loader->current,
                           .apply = apply_rules_get(&source->apply_rules, source->config),
                           .header = &lcr->header};
}

static bool publish_ddl(DdlDecoder *decoder, DdlEvent *event, const Policy *policy, Arena *arena,
                        Error *err)
{
    Lcr *lcr = &event->lcr;
    if (!ddl_swap_prepare(decoder->sync, decoder->publisher, event->relid, !event->definition_count,
                          lcr, arena, err))
        return false;
    PipelineRules pipeline = pipeline_rules(decoder->source, lcr);
    ddl_references_follow(&pipeline, event, arena);
    /* The column's table may be one that the target lacks. */
    if (event->users.count && ddl_gives_owner_column(lcr, arena))
        event->users.count = 0;
    Policy followed = follow_renames(decoder->source, event, policy, arena);
    if (!request_copies(decoder, event, &followed, arena, err))
        return false;
    DdlRules rules = {
        .rules = &decoder->source->loader->current, .subject = &event->subject, .policy = policy};
    if (!type_users_find(decoder->sync, decoder->publisher->txn.xid, event, arena,
                         &rules.type_users, err))
        return false;
    if (!redact_by_history(decoder, event, &followed, arena, err))
        return false;
    add_new_types(event, &followed, arena);
    for (size_t i = 0; i < event->bounded.count; i++)
        if (policy_hides(&followed, event->bounded.names[i]) && ddl_has_bounds(lcr, arena))
            ddl_rewrite_redact_literals(lcr, event->bounded.names[i], arena);
    pin_defaults(event, &followed, arena);
    return capture_rules_publish_ddl(decoder->publisher, &rules, lcr, arena, err);
}

/* A column's sequence follows the rules of its table. */
static bool publish_owned_sequence(DdlDecoder *decoder, DdlEvent *event, Policy policy,
                                   Arena *arena, Error *err)
{
    Source *source = decoder->source;
    EventColumns owner = event->sequence_owner;
    if (policy.ops) {
        EventTable subject;
        if (!read_subject(decoder, event, arena, &subject, err))
            return false;
        const TableDef *table = &event->subject;
        FormerNames all = name_history_formers(&subject.history, table->name,
                                               table_def_columns(table, arena), arena);
        policy = renames_follow(&source->loader->current, table, source->config->name, all, arena)
                     .policy;
        /* A sequence's LCR has only its table's former names. */
        FormerNames own = name_history_formers(&subject.history, table->name, (LcrNames){0}, arena);
        policy = renames_bind(policy, own, STAGE_CAPTURE, arena);
        /* The rules themselves deal with a column that they know by this name, each on its own. */
        if (!hides_all(&policy, owner.names) &&
            hidden_values_cover(&subject, &policy, owner, arena))
            return true;
    }
    return capture_rules_publish(decoder->publisher, &policy, &event->lcr, arena, err);
}

/* A sequence goes by its name if no column owns it, or if the target lacks that column's table and
 * has another that draws from the sequence. */
static bool publish_sequence(DdlDecoder *decoder, DdlEvent *event, Policy policy, Arena *arena,
                             Error *err)
{
    Source *source = decoder->source;
    PipelineRules rules = pipeline_rules(source, &event->lcr);
    bool is_owned = event->sequence_owner.names.count;
    bool lacks_owner =
        is_owned && event->users.count && ddl_references_lacks(&rules, &event->subject, arena);
    if (is_owned && !publish_owned_sequence(decoder, event, policy, arena, err))
        return false;
    if (is_owned && !lacks_owner)
        return true;
    TableDefs users;
    if (!type_users_find(decoder->sync, decoder->publisher->txn.xid, event, arena, &users, err))
        return false;
    Lcr lcr = event->lcr;
    for (const TableDef *user = users.tables; user < users.tables + users.count; user++)
        if (policy_for(rules.capture, user, source->config->name, arena).ops & OP_INSERT)
            lcr_tables_add(&lcr_sequence(&lcr)->used_by, table_def_entry(user), arena);
    if (is_owned) {
        if (!lcr_sequence(&lcr)->used_by.count)
            return true;
        lcr.schema = event->sequence_name.schema;
        lcr.table = event->sequence_name.table;
        lcr.root = (LcrTable){0};
        lcr_sequence(&lcr)->owner = (LcrNames){0};
        policy = policy_for(rules.capture, &(TableDef){.name = event->sequence_name},
                            source->config->name, arena);
    }
    return capture_rules_publish(decoder->publisher, &policy, &lcr, arena, err);
}

static bool publish_event(DdlDecoder *decoder, DdlEvent *event, Arena *arena, Error *err)
{
    Policy policy;
    if (!find_policy(decoder, event, arena, &policy, err))
        return false;
    publisher_fill_header(decoder->publisher, &event->lcr);
    return event->lcr.op == LCR_DDL ? publish_ddl(decoder, event, &policy, arena, err)
                                    : publish_sequence(decoder, event, policy, arena, err);
}

/* Tells apply, for its log, which relations were taken out of a GRANT or a REVOKE. Temporary ones
 * are not reported. */
static bool publish_skipped_relations(DdlDecoder *decoder, const DdlEvent *event, Arena *arena,
                                      Error *err)
{
    for (const SkippedRelation *skipped_relation = event->skipped_relations;
         skipped_relation < event->skipped_relations + event->skipped_relation_count;
         skipped_relation++) {
        DdlEvent skip = {
            .lcr = {
                .op = LCR_DDL,
                .schema = skipped_relation->name.schema,
                .table = skipped_relation->name.table,
                .as.ddl = {.command = lcr_ddl(&event->lcr)->command, .sql = "", .skipped = true}}};
        if (skipped_relation->is_named && !skipped_relation->is_temporary &&
            !publish_event(decoder, &skip, arena, err))
            return false;
    }
    return true;
}

/* A GRANT or a REVOKE on several tables becomes one statement for each. */
static bool publish_each_statement(DdlDecoder *decoder, DdlEvent *event, Arena *arena, Error *err)
{
    DdlStatements statements = ddl_split_grant(&event->lcr, arena);
    for (size_t i = 0; i < statements.count; i++) {
        DdlEvent part = *event;
        part.lcr = statements.items[i];
        if (!publish_event(decoder, &part, arena, err))
            return false;
    }
    return true;
}

static bool publish_definition(DdlDecoder *decoder, const DdlEvent *event, Arena *arena, Error *err)
{
    for (size_t i = 0; i < event->definition_count; i++) {
        DdlEvent part = *event;
        part.lcr = event->definition[i];
        part.results = (DdlResults){0};
        part.referred = (References){0};
        part.new_type_count = i ? 0 : part.new_type_count;
        if (!publish_event(decoder, &part, arena, err))
            return false;
    }
    return true;
}

bool ddl_decoder_accept(DdlDecoder *decoder, DdlEventRow row, Arena *arena, SchemaRename *rename,
                        Error *err)
{
    const Config *config = decoder->source->config;
    DdlEvent event = ddl_event_read(row, arena);
    *rename = (SchemaRename){0};
    if (event.capture && !text_same(event.capture, config->name))
        return true;
    if (event.lcr.op == LCR_SEQUENCE)
        return publish_event(decoder, &event, arena, err);
    if (!config->capture.ddl)
        return true;
    bool is_for_target = recover_statement(decoder, &event, arena, rename);
    if (!publish_skipped_relations(decoder, &event, arena, err))
        return false;
    publisher_fill_header(decoder->publisher, &event.lcr);
    PipelineRules rules = pipeline_rules(decoder->source, &event.lcr);
    if (ddl_references_needs_definition(&rules, &event, arena))
        return publish_definition(decoder, &event, arena, err);
    if (!is_for_target || !lcr_ddl(&event.lcr)->sql)
        return true;
    return publish_each_statement(decoder, &event, arena, err);
}
