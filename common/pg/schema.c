/* Installing and upgrading a part of schema "millrace".
 *
 * Tables are versioned by numbered steps, and functions and views by a hash of their scripts, which
 * run whole. The part's stamp has both. It is the body of the function millrace.PART_stamp(),
 * because a schema-only dump keeps that along with the objects that it describes. Table
 * schema_version has the steps too: every release reads it, and so refuses what a later one has
 * installed.
 *
 * An upgrade is one transaction, so no session sees it half done. It gives up after a short wait
 * for any lock, and tries again, since the application's DDL would queue behind it.
 *
 * Invariant: no process continues with routines that are not its own. So the upgrade ends the
 * connections of every other pipeline that uses the part. Such a process connects again, waits for
 * the upgrade's advisory lock, finds a newer schema and stops. That happens only once the upgrade
 * has locked the part's main table, so one that has to wait for hours, as behind pg_dump, disturbs
 * nobody. */
#include "common/pg/schema.h"

#include "common/buffer.h"
#include "common/log.h"
#include "common/monitor/metrics.h"
#include "common/pg/lease.h"
#include "common/pg/schema_stamp.h"
#include "common/sql.h"
#include "common/text.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

enum { RETRY_MS = 500, TRIES_BEFORE_REPORT = 3 };

static SchemaStamp own_stamp(const SchemaPart *part)
{
    SchemaStamp stamp = {.program = MILLRACE_VERSION};
    uint64_t hash = 0;
    while (part->steps[stamp.tables])
        stamp.tables++;
    for (const char *const *script = part->routines; script && *script; script++)
        hash = hash_string(*script, hash);
    snprintf(stamp.routines, sizeof stamp.routines, "%016" PRIx64, hash);
    return stamp;
}

static bool read_stamp(Pg *pg, const SchemaPart *part, SchemaStamp *stamp, Error *err)
{
    PGresult *r = pg_query(pg, sql_schema_stamp_read, PG_ARGS(part->name), err);
    if (!r)
        return false;
    *stamp = (SchemaStamp){.tables = (int)pg_integer(r, 0, "tables")};
    text_copy(stamp->routines, sizeof stamp->routines, pg_text(r, 0, "routines"));
    text_copy(stamp->program, sizeof stamp->program, pg_text(r, 0, "program"));
    text_copy(stamp->replaced, sizeof stamp->replaced, pg_text(r, 0, "replaced"));
    /* Version 1 has no stamp, and not every role that may use it can read its number. */
    int64_t recorded = pg_bool(r, 0, "has_own_table");
    bool ok = true;
    if (pg_bool(r, 0, "may_read_versions"))
        ok =
            pg_query_integer(pg, "SELECT max(version) FROM millrace.schema_version WHERE part = $1",
                             PG_ARGS(part->name), &recorded, err);
    PQclear(r);
    if (recorded > stamp->tables)
        *stamp = (SchemaStamp){.tables = (int)recorded};
    return ok;
}

static bool refuse_newer(const SchemaPart *part, const SchemaStamp *found, Error *err)
{
    SchemaStamp own = own_stamp(part);
    if (found->tables > own.tables)
        error_set(err, ERROR_SETUP, "its %s tables have version %d, and this program knows only %d",
                  part->name, found->tables, own.tables);
    else
        error_set(err, ERROR_SETUP, "its %s routines are newer than this program's", part->name);
    if (*found->program)
        error_detail(err, "Millrace %s has upgraded them, and this is %s.", found->program,
                     strcmp(found->program, own.program) == 0 ? "an earlier build" : own.program);
    return FAIL_HINT(err, "Run the newer Millrace that last used this database.");
}

/* Reads the stamp, and fails if a newer program has installed the part. */
static bool check_stamp(Pg *pg, const SchemaPart *part, SchemaStamp *found, bool *is_current,
                        Error *err)
{
    if (!read_stamp(pg, part, found, err))
        return false;
    SchemaStamp own = own_stamp(part);
    SchemaAge age = schema_stamp_compare(found, &own);
    *is_current = age == SCHEMA_CURRENT;
    if (age == SCHEMA_NEWER)
        return refuse_newer(part, found, err);
    return true;
}

static bool inspect_stamp(Pg *pg, const SchemaPart *part, SchemaStamp *found, bool *is_current,
                          Error *err)
{
    if (check_stamp(pg, part, found, is_current, err))
        return true;
    if (err->kind == ERROR_SETUP)
        error_context(err, "could not use schema \"millrace\" on the %s", pg->role);
    return false;
}

bool schema_version(Pg *pg, const SchemaPart *part, int *version, Error *err)
{
    SchemaStamp found = {0};
    bool is_current;
    bool ok = inspect_stamp(pg, part, &found, &is_current, err);
    *version = found.tables;
    return ok;
}

bool schema_awaits_upgrade(Pg *pg, const SchemaPart *part, bool *awaits, Error *err)
{
    SchemaStamp found;
    bool is_current;
    bool ok = inspect_stamp(pg, part, &found, &is_current, err);
    *awaits = ok && found.tables && !is_current;
    return ok;
}

bool schema_require(Pg *pg, const SchemaPart *part, Error *err)
{
    bool awaits;
    if (!schema_awaits_upgrade(pg, part, &awaits, err))
        return false;
    if (!awaits)
        return true;
    error_set(err, ERROR_SETUP,
              "the %s part of schema \"millrace\" on the %s is from an older Millrace, and this "
              "command does not upgrade it",
              part->name, pg->role);
    return FAIL_HINT(err, "Start this version's %s first, or use the older program.",
                     part->has_leases ? part->name : "\"millrace snapshot refresh\"");
}

static bool stop_process(Pg *pg, const SchemaPart *part, const char *name, Error *err)
{
    bool was_running;
    if (lease_revoke(pg, part->name, name, &was_running, err)) {
        if (was_running)
            log_info("disconnected %s \"%s\" from the %s for the upgrade; it stops if it is older",
                     part->name, name, pg->role);
        return true;
    }
    if (err->kind != ERROR_DATA)
        return false;
    error_set(err, ERROR_OUTAGE, "an older %s \"%s\" still runs there, as another role", part->name,
              name);
    return FAIL_HINT(err, "Stop it. The upgrade then goes on by itself.");
}

static bool stop_other_processes(Pg *pg, const SchemaPart *part, Error *err)
{
    char sql[128];
    snprintf(sql, sizeof sql, "LOCK TABLE millrace.%s; SELECT name FROM millrace.%s", part->name,
             part->name);
    PGresult *r = pg_query(pg, sql, NULL, err);
    bool ok = r != NULL;
    for (int i = 0; ok && i < PQntuples(r); i++)
        ok = stop_process(pg, part, pg_text(r, i, "name"), err);
    PQclear(r);
    return ok;
}

/* If an administrator runs the upgrade, the new objects must still belong to the pipeline's role.
 */
static bool become_owner(Pg *pg, const SchemaPart *part, Error *err)
{
    return pg_run(pg,
                  "SELECT set_config('role', pg_get_userbyid(relowner), true) FROM pg_class "
                  "WHERE relnamespace = 'millrace'::regnamespace AND relname = $1 "
                  "AND pg_has_role(relowner, CASE WHEN current_setting('server_version_num')::int "
                  "< 160000 THEN 'MEMBER' ELSE 'SET' END)",
                  PG_ARGS(part->name), err);
}

static void add_scripts(const SchemaPart *part, const SchemaStamp *found, Buffer *sql)
{
    SchemaStamp own = own_stamp(part);
    SchemaStamp next = schema_stamp_next(found, &own);
    assert(found->tables <= own.tables);
    buffer_format(sql, "%s\n;", part->prologue ? part->prologue : "");
    for (int step = found->tables; step < own.tables; step++)
        buffer_format(sql, "%s\n;", part->steps[step]);
    for (const char *const *script = part->routines; script && *script; script++)
        buffer_format(sql, "%s\n;", *script);
    /* The list of hashes was read from the database, so it is sanitized before it goes into SQL. */
    next.replaced[strspn(next.replaced, "0123456789abcdef ")] = '\0';
    buffer_format(sql,
                  "CREATE OR REPLACE FUNCTION millrace.%s_stamp() RETURNS jsonb LANGUAGE sql "
                  "SET search_path = pg_catalog, pg_temp AS $$"
                  "SELECT '{\"tables\": %d, \"routines\": \"%s\", \"program\": \"%s\", "
                  "\"replaced\": \"%s\"}'::jsonb$$;"
                  "DELETE FROM millrace.schema_version WHERE part = '%s';"
                  "INSERT INTO millrace.schema_version VALUES ('%s', %d);\n",
                  part->name, next.tables, next.routines, next.program, next.replaced, part->name,
                  part->name, next.tables);
}

/* Sends one string, so that no lock is held across a round trip. */
static bool run_scripts(Pg *pg, const SchemaPart *part, const SchemaStamp *found, Error *err)
{
    Buffer sql = {0};
    add_scripts(part, found, &sql);
    buffer_add_string(&sql, "COMMIT");
    bool ok = pg_run(pg, buffer_string(&sql), NULL, err);
    buffer_free(&sql);
    return ok;
}

void schema_script_begin(Buffer *sql)
{
    buffer_add_string(sql, sql_schema_begin);
}

bool schema_script(Pg *pg, const SchemaPart *part, Buffer *sql, Error *err)
{
    SchemaStamp found;
    bool is_current;
    if (!inspect_stamp(pg, part, &found, &is_current, err))
        return false;
    if (!is_current)
        add_scripts(part, &found, sql);
    return true;
}

/* A schema-only restore has the stamp and not the row, which older programs go by. */
static bool restore_version_row(Pg *pg, const SchemaPart *part, const SchemaStamp *found,
                                Error *err)
{
    bool is_missing;
    if (!pg_query_bool(
            pg,
            "SELECT has_table_privilege('millrace.schema_version', 'INSERT') AND NOT EXISTS "
            "(SELECT FROM millrace.schema_version WHERE part = $1)",
            PG_ARGS(part->name), &is_missing, err))
        return false;
    if (!is_missing)
        return true;
    return pg_run(pg, "INSERT INTO millrace.schema_version VALUES ($1, $2)",
                  PG_ARGS(part->name, pg_number((uint64_t)found->tables).text), err);
}

static bool try_upgrade(Pg *pg, const SchemaPart *part, Error *err)
{
    SchemaStamp found;
    bool is_current;
    if (!pg_run(pg, sql_schema_begin, NULL, err) ||
        !check_stamp(pg, part, &found, &is_current, err))
        return false;
    if (is_current) {
        if (!restore_version_row(pg, part, &found, err))
            return false;
        return pg_run(pg, "COMMIT", NULL, err);
    }
    if (!pg_run(pg, sql_schema_limits, NULL, err))
        return false;
    if (found.tables && part->has_leases && !stop_other_processes(pg, part, err))
        return false;
    if (found.tables && !become_owner(pg, part, err))
        return false;
    if (!run_scripts(pg, part, &found, err))
        return false;
    if (found.tables && part->routines)
        log_info("upgraded the %s part of schema \"millrace\" on the %s to Millrace %s", part->name,
                 pg->role, MILLRACE_VERSION);
    return true;
}

static bool report_wait(Pg *pg, bool logs, Metrics *metrics, Error *err)
{
    Arena arena = {0};
    const char *blocker = pg_query_text(pg, sql_schema_blocker, NULL, &arena, err);
    if (blocker) {
        const char *reason = arena_format(
            &arena, "the upgrade of schema \"millrace\" on the %s waits for %s to release a lock",
            pg->role, *blocker ? blocker : "another transaction");
        if (logs)
            log_warning("%s", reason);
        metrics_enter(metrics, PHASE_WAITING, reason);
    }
    arena_free(&arena);
    return blocker != NULL;
}

static bool upgrade(Pg *pg, const SchemaPart *part, Metrics *metrics, Error *err)
{
    for (int tries = 1; !try_upgrade(pg, part, err); tries++) {
        if (err->kind != ERROR_CONTENTION)
            return false;
        if (!pg_run(pg, "ROLLBACK", NULL, err))
            return false;
        bool logs = tries == TRIES_BEFORE_REPORT;
        if (tries >= TRIES_BEFORE_REPORT && !report_wait(pg, logs, metrics, err))
            return false;
        if (!cancel_sleep(pg->cancel, RETRY_MS, err))
            return false;
    }
    return true;
}

bool schema_install(Pg *pg, const SchemaPart *part, Metrics *metrics, Error *err)
{
    if (upgrade(pg, part, metrics, err))
        return true;
    if (strcmp(err->sqlstate, "42501") == 0)
        error_hint(
            err,
            "The role needs CREATE on the database, or to own schema \"millrace\" in it. If an "
            "administrator has set the schema up, \"millrace check --print-sql\" prints its "
            "upgrade.");
    return FAIL_CONTEXT(err, "could not set up schema \"millrace\" on the %s", pg->role);
}

bool schema_has(Pg *pg, const char *table, bool *has, Error *err)
{
    return pg_query_bool(
        pg,
        "SELECT true FROM pg_class WHERE relnamespace = to_regnamespace('millrace') AND "
        "relname = $1",
        PG_ARGS(table), has, err);
}
