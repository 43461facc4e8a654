#include "admin/drop/drop.h"

#include "admin/session.h"
#include "admin/sql.h"
#include "common/buffer.h"
#include "common/memory.h"
#include "common/pg/lease.h"
#include "common/pg/lock_watchdog.h"
#include "common/pg/schema.h"
#include "common/transport/kafka/topic.h"

#include <assert.h>
#include <stdlib.h>

/* The part of a plan for one database. */
typedef struct {
    const char *role;
    const char
        *job; /* "capture" or "apply": also the name of its table, and of its column in others. */
    const char *name;
    const char *plan_sql;
    bool (*connect)(AdminSession *session, Error *err);
    Pg *pg;
    Buffer script;
} DatabaseDrop;

struct DropPlan {
    DropRequest request;
    Arena arena;
    AdminSession session;
    DatabaseDrop source;
    DatabaseDrop target;
    bool deletes_topic;
    bool is_executed;
    DropStep *steps;
    DropStep **tail; /* Where the next step is linked. */
};

static void add_step(DropPlan *plan, const char *where, const char *what)
{
    DropStep *step = ARENA_NEW(&plan->arena, DropStep, 1);
    *step = (DropStep){.where = where, .what = what};
    *plan->tail = step;
    plan->tail = &step->next;
}

/* `sql` gives the columns `statement` and `what`, which is empty for one not worth showing. */
static bool add_statements(DropPlan *plan, DatabaseDrop *database, const char *sql,
                           const char *const *args, Error *err)
{
    PGresult *rows = pg_query(database->pg, sql, args, err);
    if (!rows)
        return false;
    for (int i = 0; i < PQntuples(rows); i++) {
        if (*pg_text(rows, i, "what"))
            add_step(plan, database->role, pg_text_dup(rows, i, "what", &plan->arena));
        buffer_format(&database->script, "%s;\n", pg_text(rows, i, "statement"));
    }
    PQclear(rows);
    return true;
}

typedef enum { SHARED_SCHEMA, SHARED_LOGIN } Shared;

/* Describes something else that needs schema millrace, or the restricted login. Empty if nothing
 * does; NULL if it fails. */
static const char *find_other_user(const DatabaseDrop *database, Shared shared, Arena *arena,
                                   Error *err)
{
    /* A table of ours, and the query for another user in it. Only the first needs no login. */
    static const char *const users[][2] = {
        {"capture",
         "SELECT 'capture ' || name FROM millrace.capture WHERE 'capture:' || name <> $1"},
        {"apply", "SELECT 'apply ' || name FROM millrace.apply WHERE 'apply:' || name <> $1"},
        {"snapshot", "SELECT 'snapshot ' || label FROM millrace.snapshot WHERE id <> $1"},
        {"snapshot_log",
         "SELECT 'the snapshot log on ' || label FROM millrace.snapshot_log l WHERE is_wanted OR "
         "EXISTS (SELECT FROM millrace.snapshot_reader WHERE master = l.master AND id <> $1)"},
    };
    const char *own = arena_format(arena, "%s:%s", database->job, database->name);
    const char *user = shared == SHARED_LOGIN
                           ? ""
                           : pg_query_text(database->pg, sql_drop_dependents, NULL, arena, err);
    for (size_t i = shared == SHARED_LOGIN; user && !*user && i < COUNT_OF(users); i++) {
        bool installed;
        if (!schema_has(database->pg, users[i][0], &installed, err))
            return NULL;
        if (installed)
            user = pg_query_text(database->pg, users[i][1], PG_ARGS(own), arena, err);
    }
    return user;
}

static bool plan_login(DropPlan *plan, DatabaseDrop *database, Error *err)
{
    const char *user = find_other_user(database, SHARED_LOGIN, &plan->arena, err);
    if (!user)
        return false;
    return *user ? true : add_statements(plan, database, sql_drop_login, NULL, err);
}

static bool plan_schema(DropPlan *plan, DatabaseDrop *database, Error *err)
{
    bool has_schema;
    bool installed;
    if (!schema_has(database->pg, "schema_version", &has_schema, err))
        return false;
    if (!has_schema)
        return true;
    if (!schema_has(database->pg, database->job, &installed, err))
        return false;
    if (installed) {
        if (!add_statements(plan, database, database->plan_sql, PG_ARGS(database->name), err))
            return false;
        if (!add_statements(plan, database, sql_drop_rows, PG_ARGS(database->job, database->name),
                            err))
            return false;
    }
    if (!plan_login(plan, database, err))
        return false;
    const char *user = find_other_user(database, SHARED_SCHEMA, &plan->arena, err);
    if (!user)
        return false;
    if (*user) {
        add_step(plan, database->role,
                 arena_format(&plan->arena, "keep schema millrace, for %s", user));
    } else {
        buffer_add_string(&database->script, "DROP SCHEMA millrace CASCADE");
        add_step(plan, database->role, "drop schema millrace, and any event triggers that call it");
    }
    return true;
}

static bool plan_database(DropPlan *plan, DatabaseDrop *database, Error *err)
{
    bool is_foreign;
    bool is_running;
    if (!database->connect(&plan->session, err))
        return false;
    if (!admin_apply_is_foreign(&plan->session, &is_foreign, err))
        return false;
    if (is_foreign) {
        add_step(plan, database->role,
                 arena_format(&plan->arena, "keep apply %s, which follows another stream",
                              database->name));
        return true;
    }
    if (!lease_is_held(database->pg, database->job, database->name, &is_running, err))
        return false;
    if (is_running && !plan->request.is_dry_run) {
        error_set(err, ERROR_SETUP, "%s \"%s\" is still running", database->job, database->name);
        return FAIL_HINT(err, "Stop it, and any standby, first.");
    }
    return plan_schema(plan, database, err);
}

/* The topic is deleted only if it is empty, or this pipeline wrote its last record. */
static bool plan_topic(DropPlan *plan, Error *err)
{
    const KafkaConfig *kafka = &plan->request.config->kafka;
    bool exists = false;
    TopicContent content;
    const char *stream = admin_source_stream(&plan->session, err);
    if (!stream)
        return false;
    if (*stream && !kafka_topic_inspect(kafka, plan->request.cancel, &exists, err))
        return false;
    if (!exists)
        return true;
    if (!admin_read_topic_content(&plan->session, stream, &content, err))
        return false;
    plan->deletes_topic = content == TOPIC_EMPTY || content == TOPIC_OWN_STREAM;
    add_step(plan, "kafka",
             arena_format(&plan->arena,
                          plan->deletes_topic
                              ? "delete topic %s"
                              : "keep topic %s, whose last record is not this pipeline's",
                          kafka->topic));
    return true;
}

/* Returns false. */
static bool suggest_keeping(const char *part, Error *err)
{
    if (err->kind == ERROR_OUTAGE)
        error_hint(err, "To go on without it, add --keep %s.", part);
    return false;
}

static bool plan_all(DropPlan *plan, Error *err)
{
    const DropRequest *request = &plan->request;
    const Config *config = request->config;
    bool drops_source = config->source && config->apply.captured && !request->keeps_source;
    bool drops_target = config->target && !request->keeps_target;
    bool drops_topic = drops_source && config->kafka.brokers && !request->keeps_topic;
    if (drops_source && !plan_database(plan, &plan->source, err))
        return suggest_keeping("source", err);
    if (drops_target && !plan_database(plan, &plan->target, err))
        return suggest_keeping("target", err);
    if (drops_topic && !plan_topic(plan, err))
        return suggest_keeping("topic", err);
    return true;
}

DropPlan *drop_plan_new(const DropRequest *request, Error *err)
{
    const Config *config = request->config;
    DropPlan *plan = memory_new(sizeof *plan);
    *plan = (DropPlan){
        .request = *request,
        .session = admin_session_new(config, request->cancel, &plan->arena),
        .source = {.role = "source",
                   .job = "capture",
                   .name = config->name,
                   .plan_sql = sql_drop_capture,
                   .connect = admin_connect_source,
                   .pg = &plan->session.source},
        .target = {.role = "target",
                   .job = "apply",
                   .name = config->apply.name,
                   .plan_sql = sql_drop_apply,
                   .connect = admin_connect_target,
                   .pg = &plan->session.target},
        .tail = &plan->steps,
    };
    if (plan_all(plan, err))
        return plan;
    drop_plan_free(plan);
    return NULL;
}

void drop_plan_free(DropPlan *plan)
{
    admin_session_free(&plan->session);
    buffer_free(&plan->source.script);
    buffer_free(&plan->target.script);
    arena_free(&plan->arena);
    free(plan);
}

const DropStep *drop_plan_steps(const DropPlan *plan)
{
    return plan->steps;
}

static bool run_script(DatabaseDrop *database, Error *err)
{
    if (!database->script.length)
        return true;
    if (!pg_run(database->pg, "SET lock_timeout = '100ms'", NULL, err))
        goto failed;
    if (!pg_run_with_lock_retry(database->pg, buffer_string(&database->script), NULL, err))
        goto failed;
    return true;
failed:
    return FAIL_CONTEXT(err, "could not clear the %s", database->role);
}

bool drop_plan_execute(DropPlan *plan, Error *err)
{
    const DropRequest *request = &plan->request;
    assert(!request->is_dry_run && !plan->is_executed);
    /* The topic goes first: once the source is cleared, nothing shows whose topic it is. */
    if (plan->deletes_topic && !kafka_topic_delete(&request->config->kafka, request->cancel, err))
        return false;
    if (!run_script(&plan->source, err))
        return false;
    plan->is_executed = run_script(&plan->target, err);
    return plan->is_executed;
}

json_t *drop_plan_json(const DropPlan *plan)
{
    json_t *steps = json_array();
    for (const DropStep *step = plan->steps; step; step = step->next)
        json_array_append_new(steps,
                              json_pack("{ss ss}", "where", step->where, "what", step->what));
    return json_pack("{sb so}", "dropped", plan->is_executed, "steps", steps);
}
