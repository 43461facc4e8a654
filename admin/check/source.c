/* Checks the source, and the topic that it fills. */
#include "admin/check/checker.h"
#include "admin/sql.h"
#include "capture/delegation.h"
#include "capture/schema.h"
#include "common/pg/login_failure.h"
#include "common/pg/pooler.h"
#include "common/pg/quote.h"
#include "common/transport/kafka/topic.h"
#include "rules/rule_check.h"

static bool add_rule_finding(void *checker, FindingSeverity severity, const Error *finding)
{
    checker_add(checker, severity == FINDING_MISTAKE ? CHECK_ERROR : CHECK_ADVICE, finding->message,
                finding->hint, NULL);
    return true;
}

static void check_rules(Checker *checker)
{
    AdminSession *session = checker->session;
    TableDefs tables = {.tables = ARENA_NEW(session->arena, TableDef, session->mapping_count),
                        .count = session->mapping_count};
    FindingReporter reporter = {.report = add_rule_finding, .context = checker};
    for (size_t i = 0; i < tables.count; i++)
        tables.tables[i] = session->mappings[i].table;
    rule_check_file(&session->rules[STAGE_APPLY], &reporter);
    rule_check_file(&session->rules[STAGE_CAPTURE], &reporter);
    rule_check_sets(&session->rules[STAGE_CAPTURE], session->config->name, tables, &reporter);
}

/* Managed servers grant replication in ways of their own, so the only test is to connect. */
static void check_replication(Checker *checker)
{
    AdminSession *session = checker->session;
    PgOptions options = admin_source_options(session);
    Pg pg = {0};
    Error err;
    options.replication = true;
    bool has_connected = pg_connect(&pg, &options, &err);
    pg_close(&pg);
    if (has_connected)
        return;
    if (login_failure_lacks_privilege(err.message)) {
        const char *role = quote_name_label(session->arena, PQuser(session->source.conn));
        checker_add(checker, CHECK_ERROR, err.message, NULL,
                    arena_format(session->arena, "ALTER ROLE %s REPLICATION;", role));
    } else if (pooler_refused_replication(&err)) {
        checker_add(checker, CHECK_ERROR, err.message, err.hint, NULL);
    } else {
        checker_add(checker, CHECK_ERROR, err.message,
                    "Capture needs a replication connection: see pg_hba.conf and max_wal_senders.",
                    NULL);
    }
}

static bool add_delegation(Checker *checker, CheckLevel level, const char *message, Error *err)
{
    Buffer sql = {0};
    bool ok = delegation_script(&checker->session->source, &sql, err);
    CheckFinding *finding =
        ok ? checker_add(checker, level, message,
                         "An administrator runs the output of \"millrace check --print-sql --only "
                         "source\" once, while capture is not running.",
                         buffer_string(&sql))
           : NULL;
    if (finding)
        finding->is_script = finding->is_advised = true;
    buffer_free(&sql);
    return ok;
}

static bool check_event_triggers(Checker *checker, Error *err)
{
    Pg *source = &checker->session->source;
    bool awaits_upgrade;
    if (checker_may_create_event_triggers(source))
        return true;
    if (!schema_awaits_upgrade(source, &CAPTURE_SCHEMA, &awaits_upgrade, err))
        return false;
    PGresult *state = pg_query(source, sql_check_event_triggers, NULL, err);
    if (!state)
        return false;
    bool is_missing = pg_bool(state, 0, "is_missing");
    bool is_own = pg_bool(state, 0, "is_own");
    bool is_granted = !is_own && pg_bool(state, 0, "may_write");
    bool is_delegated = pg_bool(state, 0, "is_delegated");
    bool has_triggers = pg_bool(state, 0, "has_triggers");
    PQclear(state);

    const char *no_triggers = "the role may not create event triggers, so DDL is not replicated, a "
                              "new table is noticed only after a second or so, and updates to a "
                              "table that has just lost its key fail until then";
    if (is_granted && (awaits_upgrade || !is_delegated))
        return add_delegation(checker, CHECK_ERROR,
                              "schema millrace needs an upgrade, which only its owner may run",
                              err);
    if (has_triggers)
        return true;
    if (is_missing || is_granted)
        return add_delegation(checker, CHECK_ADVICE, no_triggers, err);
    if (is_own)
        checker_add(
            checker, CHECK_ADVICE, no_triggers,
            "The role owns schema millrace, so triggers there would let it run code as any "
            "administrator. "
            "To get them, remove the schema with \"millrace drop\", and run this command again.",
            NULL);
    return true;
}

static json_t *describe_tables(const AdminSession *session)
{
    json_t *list = json_array();
    for (size_t i = 0; i < session->mapping_count; i++) {
        const TableDef *table = &session->mappings[i].table;
        const Policy *policy = &session->mappings[i].policy;
        if (table_def_has_rows(table))
            json_array_append_new(list,
                                  json_pack("{ss ss sb sb}", "schema", table->name.schema, "name",
                                            table->name.table, "is_captured", policy->ops != 0,
                                            "needs_old", policy_needs_old(policy, table)));
    }
    return list;
}

bool check_source(Checker *checker, Error *err)
{
    AdminSession *session = checker->session;
    const CaptureConfig *capture = &session->config->capture;
    if (!admin_map_tables(session, err))
        return false;
    check_rules(checker);
    if (!config_uses_logs(session->config))
        check_replication(checker);
    const char *stream = admin_source_stream(session, err);
    if (!stream)
        return false;
    const char *tables = checker_parameter(checker, describe_tables(session));
    bool ok = checker_add_rows(checker, &session->source, sql_check_source,
                               PG_ARGS(session->config->name, *stream ? "t" : "f", capture->method,
                                       capture->ddl ? "t" : "f", capture->replica_identity, tables),
                               err);
    return ok && (config_uses_logs(session->config) || check_event_triggers(checker, err));
}

bool check_kafka(Checker *checker, Error *err)
{
    AdminSession *session = checker->session;
    bool exists;
    TopicContent content;
    if (!kafka_topic_inspect(&session->config->kafka, session->cancel, &exists, err))
        return false;
    if (!exists || !session->source.conn)
        return true;
    const char *stream = admin_source_stream(session, err);
    if (!stream)
        return false;
    if (!admin_read_topic_content(session, stream, &content, err))
        return false;
    /* Once capture has run, a foreign record at the end does not make the topic another's. */
    if (content == TOPIC_OTHER_STREAM || (content == TOPIC_NOT_AN_LCR && !*stream))
        checker_add(
            checker, CHECK_ERROR,
            arena_format(session->arena, "topic \"%s\" already holds another stream",
                         session->config->kafka.topic),
            "Set kafka.topic to a new name, or delete the topic if nothing needs it any more.",
            NULL);
    return true;
}
