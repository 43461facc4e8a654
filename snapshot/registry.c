#include "snapshot/registry.h"

#include "common/pg/connect.h"
#include "common/pg/origin.h"
#include "common/pg/quote.h"
#include "common/pg/schema.h"
#include "common/pg/table_def.h"
#include "snapshot/sql.h"

#include <string.h>

const SchemaPart SNAPSHOT_SCHEMA = {
    .name = "snapshot",
    .steps = (const char *const[]){sql_site_v1, NULL},
};

PgOptions registry_options(const Config *config, const Cancel *cancel)
{
    return (PgOptions){.conninfo = config->target,
                       .role = "target",
                       .application = "millrace snapshot",
                       .cancel = cancel,
                       .keep_search_path = true};
}

bool registry_use_own_path(Pg *target, Error *err)
{
    return pg_run(target, "SET search_path = pg_catalog, pg_temp", NULL, err);
}

bool registry_use_users_path(Pg *target, Error *err)
{
    return pg_run(target, "SET search_path TO DEFAULT", NULL, err);
}

/* Runs one statement, which names nothing of its own without a schema, in the role's search path.
 */
static const char *query_in_users_path(Pg *target, const char *sql, const char *const *args,
                                       Arena *arena, Error *err)
{
    if (!registry_use_users_path(target, err))
        return NULL;
    const char *text = pg_query_text(target, sql, args, arena, err);
    return text && registry_use_own_path(target, err) ? text : NULL;
}

bool registry_connect(Pg *target, const Config *config, const Cancel *cancel, bool *has_snapshots,
                      Error *err)
{
    PgOptions options = registry_options(config, cancel);
    int version;
    if (!pg_connect(target, &options, err) || !registry_use_own_path(target, err))
        return false;
    if (!schema_has(target, "snapshot", has_snapshots, err))
        return false;
    if (!*has_snapshots)
        return true;
    /* This refuses a schema that a newer program has installed. */
    return schema_version(target, &SNAPSHOT_SCHEMA, &version, err);
}

bool registry_open(Pg *target, const Config *config, const Cancel *cancel, bool installs,
                   bool *has_snapshots, Error *err)
{
    if (!registry_connect(target, config, cancel, has_snapshots, err))
        return false;
    *has_snapshots |= installs;
    if (!*has_snapshots)
        return true;
    return schema_install(target, &SNAPSHOT_SCHEMA, NULL, err);
}

const char *registry_describe(const Pg *target, Arena *arena)
{
    return arena_format(arena, "%s:%s/%s", PQhost(target->conn), PQport(target->conn),
                        PQdb(target->conn));
}

static const char QUOTE_NAME[] =
    "SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident($1)) part";

bool registry_add(Pg *target, const Config *config, const char *name, const char *text,
                  const char *group, const Query *query, Arena *arena, Error *err)
{
    DatabaseId id;
    const char *table = pg_query_text(target, QUOTE_NAME, PG_ARGS(name), arena, err);
    if (!table || !origin_prepare(target, NULL, &id, err))
        return false;
    /* Free space in each page allows HOT updates, which write to no index. */
    const char *storage = query->key.count ? " WITH (fillfactor = 90)" : "";
    const char *columns =
        quote_definitions(arena, query->columns.names, query->types.names, query->columns.count);
    const char *oid = query_in_users_path(
        target, arena_format(arena, "BEGIN; CREATE TABLE %s (%s)%s", table, columns, storage), NULL,
        arena, err);
    if (oid)
        oid = query_in_users_path(target, "SELECT $1::pg_catalog.regclass::pg_catalog.oid",
                                  PG_ARGS(table), arena, err);
    if (!oid) {
        if (strcmp(err->sqlstate, "42704") == 0)
            error_hint(err, "Create it on the target too, or cast the column in the query.");
        if (strcmp(err->sqlstate, "42P07") == 0)
            error_hint(err, "Choose another name. If that is a snapshot, \"millrace snapshot "
                            "drop\" removes it.");
        return FAIL_CONTEXT(err, "could not create table %s on the target", table);
    }
    return pg_run(target, sql_registry_add,
                  PG_ARGS(oid, config->name, text,
                          quote_array(arena, query->columns.names, query->columns.count),
                          group ? group : "", id.text),
                  err);
}

static Snapshot read_snapshot(const PGresult *r, int row, Arena *arena)
{
    return (Snapshot){
        .oid = (uint32_t)pg_integer(r, row, "oid"),
        .is_gone = pg_bool(r, row, "is_gone"),
        .label = pg_text_dup(r, row, "label", arena),
        .id = pg_text_dup(r, row, "id", arena),
        .query = pg_text_dup(r, row, "query", arena),
        .columns = table_def_parse_names(pg_text(r, row, "columns"), arena),
        .key = table_def_parse_names(pg_text(r, row, "key"), arena),
        .key_name = pg_text_dup(r, row, "key_name", arena),
        .seen = pg_text_dup(r, row, "seen", arena),
        .epoch = pg_text_dup(r, row, "epoch", arena),
        .signature = pg_text_dup(r, row, "signature", arena),
    };
}

static bool check_name(const PGresult *found, const Config *config, const char *name, Arena *arena,
                       Error *err)
{
    for (int i = 0; i < PQntuples(found); i++) {
        const char *pipeline = pg_text(found, i, "pipeline");
        if (!lcr_names_include(table_def_parse_names(pg_text(found, i, "names"), arena), name))
            continue;
        if (strcmp(pipeline, config->name) == 0)
            return true;
        error_set(err, ERROR_SETUP,
                  "snapshot %s was made with a configuration named \"%s\", not \"%s\"", name,
                  pipeline, config->name);
        return FAIL_HINT(err, "Use that one, since this one may have another source.");
    }
    error_set(err, ERROR_SETUP, "the target has no snapshot %s", name);
    return FAIL_HINT(err, "\"millrace snapshot list\" shows those that it has.");
}

bool registry_lock(Pg *target, const Config *config, bool has_snapshots,
                   const SnapshotChoice *choice, Arena *arena, Snapshots *snapshots, Error *err)
{
    const char *names = quote_array(arena, choice->names, pg_count_args(choice->names));
    const char *oids =
        query_in_users_path(target, sql_registry_resolve, PG_ARGS(names), arena, err);
    if (!oids)
        return false;
    PGresult *found =
        has_snapshots ? pg_query(target, sql_registry_select,
                                 PG_ARGS(names, config->name, choice->group ? choice->group : "",
                                         choice->all ? "t" : "f", oids),
                                 err)
                      : NULL;
    bool ok = found || !has_snapshots;
    for (const char *const *name = choice->names; ok && *name; name++)
        ok = check_name(found, config, *name, arena, err);
    *snapshots = (Snapshots){.items = ARENA_NEW(arena, Snapshot, (size_t)PQntuples(found)),
                             .count = (size_t)PQntuples(found)};
    for (int i = 0; i < PQntuples(found); i++)
        snapshots->items[i] = read_snapshot(found, i, arena);
    PQclear(found);
    if (!ok || snapshots->count)
        return ok;
    if (choice->group)
        error_set(err, ERROR_SETUP, "the target has no refresh group \"%s\"", choice->group);
    else
        error_set(err, ERROR_SETUP, "the target has no snapshots of \"%s\"", config->name);
    return FAIL_HINT(err, "\"millrace snapshot list\" shows what it has.");
}

bool registry_record(Pg *target, const Snapshot *snapshot, const char *mvcc_snapshot,
                     const char *epoch, const char *signature, const char *reason, Error *err)
{
    return pg_run(target, sql_registry_record,
                  PG_ARGS(pg_number(snapshot->oid).text, snapshot->label, mvcc_snapshot, epoch,
                          signature, reason ? "complete" : "fast", reason ? reason : ""),
                  err);
}

bool registry_regroup(Pg *target, const Snapshot *snapshot, const char *group, Error *err)
{
    return pg_run(target,
                  "UPDATE millrace.snapshot SET refresh_group = nullif($2, '') WHERE id = $1",
                  PG_ARGS(snapshot->id, group), err);
}

bool registry_remove(Pg *target, const Snapshot *snapshot, Arena *arena, Error *err)
{
    if (!pg_run(target, "DELETE FROM millrace.snapshot WHERE id = $1", PG_ARGS(snapshot->id), err))
        return false;
    if (snapshot->is_gone)
        return true;
    return pg_run(target, arena_format(arena, "DROP TABLE %s", snapshot->label), NULL, err);
}

PGresult *registry_list(Pg *target, Error *err)
{
    return pg_query(target, sql_registry_list, NULL, err);
}
