#include "admin/errors/delete.h"

#include "admin/verify/verification_record.h"
#include "apply/error_queue/dependents.h"
#include "common/pg/connect.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    ErrorsContext *context;
    const DeleteRequest *request;
    DeletePlan *plan;
    FILE *export_file; /* Or NULL. */
    IdSet deleted;
} Deletion;

static bool export_failed(const Deletion *deletion, Error *err)
{
    error_set(err, ERROR_SETUP, "could not write \"%s\": %s", deletion->request->export_path,
              strerror(errno));
    return FAIL_HINT(err, "Nothing was deleted.");
}

static bool open_export(Deletion *deletion, Error *err)
{
    const char *path = deletion->request->export_path;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    deletion->export_file = fd < 0 ? NULL : fdopen(fd, "a");
    struct stat status;
    if (!deletion->export_file || fstat(fd, &status) != 0)
        return export_failed(deletion, err);
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return true;
    error_set(err, ERROR_USAGE, "\"%s\" already exists", path);
    return FAIL_HINT(err, "Name a new file. Nothing was deleted.");
}

static bool write_lcrs(Deletion *deletion, ParkedLcrReader *reader, Error *err)
{
    JsonWriter writer = json_writer_new(deletion->export_file);
    while (parked_lcr_reader_next(reader, err)) {
        if (reader->is_at_end)
            return true;
        json_writer_object(&writer, NULL);
        parked_lcr_write_members(&writer, &reader->parked);
        json_writer_end(&writer);
        if (ferror(deletion->export_file))
            return export_failed(deletion, err);
    }
    return false;
}

/* The file is on disk before anything is deleted, since it may then be the only copy. */
static bool export_entries(Deletion *deletion, const char *ids, Error *err)
{
    ParkedLcrReader reader;
    bool ok = parked_lcr_reader_open(&reader, deletion->context, ids, err);
    if (ok)
        ok = write_lcrs(deletion, &reader, err);
    parked_lcr_reader_close(&reader);
    /* The session's apply servers may need this connection's slot. */
    pg_close(&deletion->context->scan_pg);
    if (!ok)
        return false;
    if (fflush(deletion->export_file) != 0)
        return export_failed(deletion, err);
    /* A pipe or a terminal gives EINVAL. */
    if (fsync(fileno(deletion->export_file)) != 0 && errno != EINVAL)
        return export_failed(deletion, err);
    return true;
}

static bool find_dependents(ErrorsContext *context, Pg *pg, DeletePlan *plan, Error *err)
{
    return dependents_find(pg, context->config, &context->rules, &context->selected,
                           &plan->dependents, err);
}

/* Runs while the session holds the apply's lease, so that nothing else changes the queue. */
static bool delete_entries(void *argument, Pg *pg, Error *err)
{
    Deletion *deletion = argument;
    ErrorsContext *context = deletion->context;
    const IdSet *dependents = &deletion->plan->dependents;
    id_set_add_all(&deletion->deleted, &context->selected);
    if (deletion->request->cascade) {
        if (!find_dependents(context, pg, deletion->plan, err))
            return false;
        id_set_add_all(&deletion->deleted, dependents);
    }
    const char *ids = errors_context_ids(context, &deletion->deleted);
    if (deletion->export_file && !export_entries(deletion, ids, err))
        return false;
    return queue_store_remove(pg, ids, errors_context_ids(context, dependents), err);
}

bool errors_delete_plan(ErrorsContext *context, DeletePlan *plan, Error *err)
{
    *plan = (DeletePlan){0};
    if (!context->selected.count)
        return true;
    return find_dependents(context, &context->pg, plan, err);
}

void errors_delete_plan_free(DeletePlan *plan)
{
    id_set_free(&plan->dependents);
}

bool errors_delete_execute(ErrorsContext *context, const DeleteRequest *request, DeletePlan *plan,
                           DeleteReport *report, Error *err)
{
    *report = (DeleteReport){0};
    if (!context->selected.count)
        return true;
    Deletion deletion = {.context = context, .request = request, .plan = plan};
    RetryRequest session = {.config = context->config,
                            .rules = &context->rules,
                            .modify_queue = delete_entries,
                            .context = &deletion};
    bool ok = false;
    if (request->export_path && !open_export(&deletion, err))
        goto done;
    if (!verification_record_void(&context->pg, context->config->apply.name, err))
        goto done;
    ok = errors_context_run_session(context, &session, &report->session, err);
    report->deleted = deletion.deleted.count;
    report->dependents = plan->dependents.count;
done:
    if (deletion.export_file)
        fclose(deletion.export_file);
    id_set_free(&deletion.deleted);
    return ok;
}
