#include "cli/migration/migration.h"

#include "apply/target/schema.h"
#include "capture/schema.h"
#include "cli/sql.h"
#include "common/pg/lease.h"
#include "common/stream/kafka/kafka.h"
#include "common/text.h"

#include <string.h>

Status migration_run(const Invocation *invocation, bool (*work)(Migration *, Error *), Error *err)
{
    Migration m = {invocation, invocation->config};
    halt_init(&m.halt, invocation->stop);
    Status status = work(&m, err) ? STATUS_OK : command_failed(err);
    if (status != STATUS_OK && err->kind == ERROR_HALTED && halt_raised(&m.halt) &&
        !halt_raised(invocation->stop)) {
        status = STATUS_TIMED_OUT;
        text_copy(err->message, sizeof err->message, "timed out");
    }
    pg_close(&m.source);
    pg_close(&m.target);
    for (size_t stage = 0; stage < JOURNEY_STAGES; stage++)
        rule_file_free(&m.rules[stage]);
    arena_free(&m.arena);
    halt_free(&m.halt);
    return status;
}

PgOptions migration_options(const Migration *m, const char *role)
{
    return (PgOptions){strcmp(role, "source") == 0 ? m->config->source : m->config->target, role,
                       "millrace", &m->halt};
}

bool migration_connect(Migration *m, Pg *pg, const char *role, Error *err)
{
    PgOptions options = migration_options(m, role);
    const SchemaPart *part = strcmp(role, "source") == 0 ? &CAPTURE_SCHEMA : &APPLY_SCHEMA;
    int version;
    if (pg->conn || (pg_connect(pg, &options, err) && schema_version(pg, part, &version, err)))
        return true;
    pg_close(pg);
    return false;
}

bool migration_load_rules(Migration *m, Error *err)
{
    return rule_file_load_for(&m->rules[STAGE_CAPTURE], m->config, STAGE_CAPTURE, err) &&
           rule_file_load_for(&m->rules[STAGE_APPLY], m->config, STAGE_APPLY, err);
}

bool migration_plan(Migration *m, Error *err)
{
    Outlines tables;
    if (!outline_list(&m->source, &m->arena, &tables, err))
        return false;
    m->journeys = ARENA_NEW(&m->arena, Journey, tables.count);
    for (m->journey_count = 0; m->journey_count < tables.count; m->journey_count++)
        m->journeys[m->journey_count] =
            journey_plan(m->rules, m->config->name, &tables.tables[m->journey_count], &m->arena);
    return true;
}

bool migration_open(Migration *m, Error *err)
{
    return migration_load_rules(m, err) && migration_connect(m, &m->source, "source", err) &&
           migration_connect(m, &m->target, "target", err) && migration_plan(m, err);
}

bool migration_layout(Migration *m, Pg *pg, LcrTable name, Layout *layout, Error *err)
{
    PGresult *r = pg_query_often(pg, sql_table_layout, PG_ARGS(name.schema, name.table), err);
    if (!r)
        return false;
    *layout = (Layout){0};
    if (PQntuples(r))
        *layout = (Layout){true,
                           pg_bool(r, 0, "is_partitioned"),
                           outline_parse_names(pg_text(r, 0, "columns"), &m->arena),
                           outline_parse_names(pg_text(r, 0, "types"), &m->arena),
                           outline_parse_names(pg_text(r, 0, "type_oids"), &m->arena),
                           outline_parse_names(pg_text(r, 0, "generated"), &m->arena)};
    PQclear(r);
    return true;
}

const char *layout_type(const Layout *layout, const char *column)
{
    size_t place = column ? lcr_names_find(layout->columns, column) : layout->columns.count;
    return place < layout->columns.count ? layout->types.names[place] : NULL;
}

bool migration_choose(Migration *m, bool **chosen, Error *err)
{
    const char *const *operand = m->invocation->operands;
    *chosen = ARENA_NEW(&m->arena, bool, m->journey_count);
    memset(*chosen, !*operand, m->journey_count);
    for (; *operand; operand++) {
        TablePattern pattern;
        bool found = false;
        if (!name_parse_pattern(*operand, &m->arena, &pattern, err))
            return false;
        for (size_t i = 0; i < m->journey_count; i++) {
            const Outline *table = &m->journeys[i].table;
            if (m->journeys[i].policy.ops && outline_has_rows(table) &&
                name_matches_any(pattern, table->name, table->ancestors, table->ancestor_count))
                found = (*chosen)[i] = true;
        }
        if (!found) {
            error_set(err, ERROR_SETUP, "no table of the source named %s is replicated", *operand);
            return FAIL_HINT(
                err, "Give its name on the source. \"millrace check\" lists what is left out.");
        }
    }
    return true;
}

const char *migration_stream(Migration *m, Error *err)
{
    bool installed;
    if (!schema_has(&m->source, "capture", &installed, err))
        return NULL;
    return installed ? pg_string(&m->source, "SELECT stream FROM millrace.capture WHERE name = $1",
                                 PG_ARGS(m->config->name), &m->arena, err)
                     : "";
}

bool migration_apply_is_foreign(Migration *m, bool *is_foreign, Error *err)
{
    bool installed;
    *is_foreign = false;
    if (!m->source.conn || !m->target.conn)
        return true;
    const char *own = migration_stream(m, err);
    return own && schema_has(&m->target, "apply", &installed, err) &&
           (!*own || !installed ||
            pg_ask(&m->target, "SELECT true FROM millrace.apply WHERE name = $1 AND stream <> $2",
                   PG_ARGS(m->config->apply.name, own), is_foreign, err));
}

const char *migration_topic_stream(Migration *m, Error *err)
{
    Transport transport = kafka_transport(&m->config->kafka);
    Feed *feed = transport.open_feed(&transport, &m->halt, err);
    int64_t first;
    int64_t end;
    Record record = {0};
    Lcr last;
    const char *stream = NULL;
    if (!feed)
        return NULL;
    if (feed->bounds(feed, &first, &end, err) &&
        (first == end || feed_read_at(feed, transport.topic, end - 1, &record, err)))
        stream = first == end ? "" : "?";
    if (record.data && lcr_decode(record.data, record.length, &m->arena, &last, err))
        stream = arena_string(&m->arena, last.stream);
    feed->close(feed);
    return stream;
}

bool migration_find_idle(Migration *m, const char **idle, Error *err)
{
    bool captures;
    bool applies;
    if (!lease_is_held(&m->source, "capture", m->config->name, &captures, err) ||
        !lease_is_held(&m->target, "apply", m->config->apply.name, &applies, err))
        return false;
    *idle = !captures ? "capture" : applies ? NULL : "apply";
    return true;
}
