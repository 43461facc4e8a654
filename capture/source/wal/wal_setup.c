#include "capture/source/wal/wal_setup.h"

#include "capture/source/slot.h"
#include "capture/sql.h"
#include "common/log.h"

#include <stdlib.h>

static bool identify_system(Source *source, Pg *replication, Error *err)
{
    if (!lease_connect(source->lease, LEASE_REPLICATION, replication, err)) {
        if (err->kind == ERROR_SETUP && strstr(err->message, "42501"))
            error_hint(err,
                       "Capture's role must be allowed to replicate: ALTER ROLE %s REPLICATION.",
                       PQuser(source->pg.conn));
        return false;
    }
    PGresult *result = pg_query(replication, "IDENTIFY_SYSTEM", NULL, err);
    if (!result)
        return false;
    source->system = strtoull(pg_text(result, 0, "systemid"), NULL, 10);
    source->timeline = (uint64_t)pg_integer(result, 0, "timeline");
    PQclear(result);
    return true;
}

bool wal_setup_check_server(Source *source, Error *err)
{
    bool logical;
    if (!pg_query_bool(&source->pg, "SELECT current_setting('wal_level') = 'logical'", NULL,
                       &logical, err))
        return false;
    if (!logical) {
        error_set(err, ERROR_SETUP, "the source's wal_level is not \"logical\"");
        return FAIL_HINT(err,
                         "Run ALTER SYSTEM SET wal_level = logical on the source, and restart it. "
                         "capture.method: snapshot_log does without.");
    }
    /* This also reveals a missing right to replicate, before anything has been set up. */
    Pg replication = {0};
    bool ok = identify_system(source, &replication, err);
    pg_close(&replication);
    return ok;
}

bool wal_setup_install(Source *source, Error *err)
{
    source->has_event_triggers = pg_run(&source->pg, sql_event_triggers, NULL, err);
    if (source->has_event_triggers)
        return true;
    if (strcmp(err->sqlstate, "42501") != 0)
        return FAIL_CONTEXT(err, "could not create the event triggers on the source");
    if (source->config->capture.ddl)
        log_warning("DDL is not replicated, as this role may not create event triggers; \"millrace "
                    "check\" says what to do, and "
                    "capture.ddl: false says that you know");
    log_info("this role may not create event triggers, so new tables and lost replica identities "
             "are noticed only after a second or so, and only while capture runs");
    return true;
}

bool wal_setup_begin_stream(Source *source, ExportedSnapshot *export, Error *err)
{
    if (!slot_create(source, export, err))
        return false;
    if (source->target_schema &&
        !target_schema_confirm(source->target_schema, source->config, source->pg.cancel, err))
        return false;
    if (!source_record_ready(source, "", err))
        return false;
    log_info("created replication slot and publication \"%s\"", source->slot);
    return true;
}

bool wal_setup_repair(Source *source, Error *err)
{
    PGresult *repairs = pg_query(&source->pg, "SELECT millrace.repair_publication($1) AS line",
                                 PG_ARGS(source->config->name), err);
    if (!repairs) {
        if (strcmp(err->sqlstate, "42501") == 0)
            error_hint(err, "Capture's role must own it: ALTER PUBLICATION %s OWNER TO %s.",
                       source->slot, PQuser(source->pg.conn));
        return FAIL_CONTEXT(err, "could not repair publication \"%s\"", source->slot);
    }
    int count = PQntuples(repairs);
    for (int i = 0; i < count; i++)
        log_warning("%s", pg_text(repairs, i, "line"));
    PQclear(repairs);
    if (!count || !source->has_event_triggers)
        return true;
    return wal_setup_install(source, err);
}
