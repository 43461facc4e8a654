#include "capture/export.h"

#include "capture/source/change_source.h"
#include "capture/tables/table_setup.h"

#include <stdlib.h>

/* Begins an epoch of a stream that has no starting point yet. An earlier export's is discarded. */
static bool begin_unstarted_epoch(Source *source, Error *err)
{
    const Config *config = source->config;
    bool has_published;
    if (!source_prepare(source, err))
        return false;
    if (!source_begin_epoch(source, err))
        return false;
    if (!pg_query_bool(&source->pg,
                       "SELECT published_scn > 0 FROM millrace.capture WHERE name = $1",
                       PG_ARGS(config->name), &has_published, err))
        return false;
    if (has_published || source->copies) {
        error_set(err, ERROR_SETUP,
                  "capture \"%s\" has run before, so its stream cannot begin at a new snapshot",
                  config->name);
        return FAIL_HINT(err,
                         "Choose another name, or remove this pipeline with \"millrace drop\".");
    }
    if (!source->slot_ready)
        return true;
    if (!pg_run(&source->pg, "UPDATE millrace.capture SET slot_ready = false WHERE name = $1",
                PG_ARGS(config->name), err))
        return false;
    return source_begin_epoch(source, err);
}

static bool export_under_lease(RuleLoader *loader, const Lease *lease, ExportUser *use,
                               void *context, Error *err)
{
    bool ok = false;
    Source source;
    TableSetup setup = {.source = &source};
    ExportedSnapshot export = {0};
    if (!source_open(&source, loader, lease, NULL, err))
        goto done;
    if (!begin_unstarted_epoch(&source, err))
        goto done;
    if (!table_setup_run(&setup, err))
        goto done;
    if (!source.method->begin_stream(&source, &export, err))
        goto done;
    ok = use(context, export.name, err);
done:
    pg_close(&export.holder);
    table_setup_free(&setup);
    source_close(&source);
    return ok;
}

bool export_snapshot(RuleLoader *loader, const Cancel *stop, ExportUser *use, void *context,
                     Error *err)
{
    const Config *config = loader->config;
    Cancel cancel;
    cancel_init(&cancel, stop);
    Lease *lease = lease_acquire(config->source, "source", "capture", config->name, LEASE_EXCLUSIVE,
                                 &cancel, NULL, err);
    bool ok = false;
    if (lease) {
        ok = export_under_lease(loader, lease, use, context, err);
        lease_release(lease, err);
    }
    cancel_free(&cancel);
    return ok;
}
