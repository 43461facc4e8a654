#include "admin/session.h"

#include "apply/login/login.h"
#include "apply/schema/schema.h"
#include "capture/schema.h"
#include "common/format/codec.h"
#include "common/pg/lease.h"
#include "common/transport/kafka/kafka.h"

#include <assert.h>
#include <string.h>

AdminSession admin_session_new(const Config *config, const Cancel *cancel, Arena *arena)
{
    return (AdminSession){.config = config, .cancel = cancel, .arena = arena};
}

void admin_session_free(AdminSession *session)
{
    pg_close(&session->source);
    pg_close(&session->target);
    for (size_t stage = 0; stage < TABLE_MAPPING_STAGES; stage++)
        rule_file_free(&session->rules[stage]);
}

AdminSession admin_session_fork(const AdminSession *session, const Cancel *cancel, Arena *arena)
{
    AdminSession fork = *session;
    fork.cancel = cancel;
    fork.arena = arena;
    fork.source = fork.target = (Pg){0};
    return fork;
}

static PgOptions options_for(const AdminSession *session, const char *conninfo, const char *role)
{
    return (PgOptions){
        .conninfo = conninfo, .role = role, .application = "millrace", .cancel = session->cancel};
}

PgOptions admin_source_options(const AdminSession *session)
{
    return options_for(session, session->config->source, "source");
}

static bool ensure_connected(Pg *pg, PgOptions options, const SchemaPart *part, Error *err)
{
    int version;
    if (pg->conn)
        return true;
    if (pg_connect(pg, &options, err) && schema_version(pg, part, &version, err))
        return true;
    pg_close(pg);
    return false;
}

bool admin_connect_source(AdminSession *session, Error *err)
{
    return ensure_connected(&session->source, admin_source_options(session), &CAPTURE_SCHEMA, err);
}

bool admin_connect_target_again(const AdminSession *session, Pg *pg, Error *err)
{
    return ensure_connected(pg, options_for(session, session->config->target, "target"),
                            &APPLY_SCHEMA, err);
}

bool admin_connect_target(AdminSession *session, Error *err)
{
    return admin_connect_target_again(session, &session->target, err);
}

bool admin_prepare_login(AdminSession *session, LoginNeed need, Error *err)
{
    return *session->login.name ||
           restricted_login_prepare(&session->target, need, &session->login, err);
}

bool admin_admit_table(AdminSession *session, LcrTable table, Error *err)
{
    return !*session->login.name || login_admit_table(&session->target, table, err);
}

bool admin_connect_target_restricted(const AdminSession *session, Pg *pg, Error *err)
{
    if (pg->conn || !*session->login.name)
        return admin_connect_target_again(session, pg, err);
    /* The session's own connection may be another thread's, or in a transaction. */
    Pg admin = {0};
    PgOptions options = options_for(session, session->config->target, "target");
    bool ok = pg_connect(&admin, &options, err) &&
              restricted_login_connect(&admin, &session->login, &options, pg, err);
    pg_close(&admin);
    return ok;
}

bool admin_load_rules(AdminSession *session, Error *err)
{
    for (RuleStage stage = STAGE_CAPTURE; stage <= STAGE_APPLY; stage++)
        if (!rule_file_load_for(&session->rules[stage], session->config, stage, err))
            return false;
    return true;
}

bool admin_map_tables(AdminSession *session, Error *err)
{
    TableDefs tables;
    if (!admin_connect_source(session, err))
        return false;
    if (!table_def_list(&session->source, session->arena, &tables, err))
        return false;
    session->mappings = ARENA_NEW(session->arena, TableMapping, tables.count);
    session->mapping_count = tables.count;
    for (size_t i = 0; i < tables.count; i++)
        session->mappings[i] = table_mapping_plan(session->rules, session->config->name,
                                                  &tables.tables[i], session->arena);
    return true;
}

bool admin_session_open(AdminSession *session, Error *err)
{
    if (!admin_load_rules(session, err))
        return false;
    if (!admin_connect_source(session, err))
        return false;
    if (!admin_connect_target(session, err))
        return false;
    return admin_map_tables(session, err);
}

static bool choose_matching(AdminSession *session, const char *text, bool *chosen, Error *err)
{
    TablePattern pattern;
    bool found = false;
    if (!name_parse_pattern(text, session->arena, &pattern, err))
        return false;
    for (size_t i = 0; i < session->mapping_count; i++) {
        const TableDef *table = &session->mappings[i].table;
        if (session->mappings[i].policy.ops && table_def_has_rows(table) &&
            name_matches_any(pattern, table->name, table->ancestors, table->ancestor_count))
            found = chosen[i] = true;
    }
    if (found)
        return true;
    error_set(err, ERROR_SETUP, "no table of the source named %s is replicated", text);
    return FAIL_HINT(err,
                     "Give its name on the source. \"millrace check\" lists what is left out.");
}

const bool *admin_choose_tables(AdminSession *session, const char *const *patterns, Error *err)
{
    bool *chosen = ARENA_NEW(session->arena, bool, session->mapping_count);
    memset(chosen, !*patterns, session->mapping_count);
    for (; *patterns; patterns++)
        if (!choose_matching(session, *patterns, chosen, err))
            return NULL;
    return chosen;
}

const char *admin_source_stream(AdminSession *session, Error *err)
{
    bool installed;
    assert(session->source.conn);
    if (!schema_has(&session->source, "capture", &installed, err))
        return NULL;
    if (!installed)
        return "";
    return pg_query_text(&session->source, "SELECT stream FROM millrace.capture WHERE name = $1",
                         PG_ARGS(session->config->name), session->arena, err);
}

bool admin_source_replicates_ddl(AdminSession *session, bool *replicates, Error *err)
{
    *replicates = false;
    if (!session->config->capture.ddl || config_uses_logs(session->config))
        return true;
    return pg_query_bool(
        &session->source,
        "SELECT true FROM pg_event_trigger WHERE evtname LIKE '!millrace%' LIMIT 1", NULL,
        replicates, err);
}

bool admin_apply_is_foreign(AdminSession *session, bool *is_foreign, Error *err)
{
    bool installed;
    *is_foreign = false;
    if (!session->source.conn || !session->target.conn)
        return true;
    const char *stream = admin_source_stream(session, err);
    if (!stream)
        return false;
    if (!schema_has(&session->target, "apply", &installed, err))
        return false;
    if (!*stream || !installed)
        return true;
    return pg_query_bool(&session->target,
                         "SELECT true FROM millrace.apply WHERE name = $1 AND stream <> $2",
                         PG_ARGS(session->config->apply.name, stream), is_foreign, err);
}

static TopicContent classify_record(const Record *record, const char *stream, Arena *arena)
{
    MessageHeaders headers;
    Error ignored;
    if (!record->data || !codec_read_headers(record->data, record->length, FORMAT_RECORDS, arena,
                                             &headers, &ignored))
        return TOPIC_NOT_AN_LCR;
    return strcmp(headers.last.stream, stream) == 0 ? TOPIC_OWN_STREAM : TOPIC_OTHER_STREAM;
}

bool admin_read_topic_content(AdminSession *session, const char *stream, TopicContent *content,
                              Error *err)
{
    KafkaOptions kafka = kafka_options(session->config);
    Transport transport = kafka_transport(&kafka);
    Consumer *consumer = transport.open_consumer(&transport, session->cancel, err);
    if (!consumer)
        return false;
    int64_t first;
    int64_t end;
    *content = TOPIC_EMPTY;
    bool ok = consumer->bounds(consumer, &first, &end, err);
    if (ok && first != end) {
        Record record = {0};
        ok = consumer_read_at(consumer, transport.topic, end - 1, &record, err);
        if (ok)
            *content = classify_record(&record, stream, session->arena);
    }
    consumer->close(consumer);
    return ok;
}

bool admin_find_stopped_stage(AdminSession *session, const char **stage, Error *err)
{
    bool capture_runs;
    bool apply_runs;
    if (!lease_is_held(&session->source, "capture", session->config->name, &capture_runs, err))
        return false;
    if (!lease_is_held(&session->target, "apply", session->config->apply.name, &apply_runs, err))
        return false;
    if (!capture_runs)
        *stage = "capture";
    else
        *stage = apply_runs ? NULL : "apply";
    return true;
}
