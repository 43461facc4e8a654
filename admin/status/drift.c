#include "admin/status/drift.h"

#include "admin/schema_diff/schema_diff.h"
#include "common/clock.h"

enum { TIMEOUT_MS = 10000, REST_PER_COMPARISON = 10 };

static bool compare(AdminSession *session, SchemaDrift *drift, Error *err)
{
    SchemaDiff diff = {0};
    bool ok = admin_session_open(session, err) &&
              schema_diff_run(session, &(SchemaDiffRequest){0}, &diff, err);
    const SchemaDifferences *differences = &diff.findings.differences;
    if (ok)
        drift->count = (int64_t)differences->count;
    if (ok && differences->count)
        drift->first = difference_message(differences->first, session->arena);
    schema_diff_free(&diff);
    return ok;
}

SchemaDrift drift_watch_read(DriftWatch *watch, const Config *config, const Cancel *cancel)
{
    int64_t start_ms = clock_ms();
    if (start_ms < watch->due_ms)
        return watch->last;
    Cancel timeout;
    Error err;
    cancel_init(&timeout, cancel);
    timeout.deadline_ms = start_ms + TIMEOUT_MS;
    arena_reset(&watch->arena);
    AdminSession session = admin_session_new(config, &timeout, &watch->arena);
    watch->last = (SchemaDrift){.is_watched = true, .count = COUNT_UNKNOWN};
    if (!compare(&session, &watch->last, &err))
        watch->last.problem =
            err.kind == ERROR_CANCELLED
                ? arena_format(&watch->arena, "that takes more than %d seconds", TIMEOUT_MS / 1000)
                : arena_string(&watch->arena, err.message);
    admin_session_free(&session);
    cancel_free(&timeout);
    watch->due_ms = clock_ms() + REST_PER_COMPARISON * (clock_ms() - start_ms);
    return watch->last;
}

void drift_watch_free(DriftWatch *watch)
{
    arena_free(&watch->arena);
}
