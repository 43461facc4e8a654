#include "apply/index_build/index_builder.h"

#include "apply/index_build/index_build.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/queue.h"
#include "common/service.h"

#include <stdlib.h>

enum { FIRST_RETRY_MS = 1000, LONGEST_RETRY_MS = 600000, OUTAGE_RETRY_MS = 2000 };

struct IndexBuilder {
    const Config *config; /* Read-only. */
    Cancel end;
    Queue *wakeups; /* Of bool, whose value means nothing. Locks itself. */
    pthread_t thread;
};

/* Returns how long to wait for a wakeup before it is called again, or -1 for no limit. */
static int build(IndexBuilder *builder, int *backoff_ms)
{
    Error err;
    bool has_failed_builds;
    if (!index_build_all(builder->config, &builder->end, &has_failed_builds, &err)) {
        error_context(&err, "waiting to build an index");
        if (err.kind != ERROR_CANCELLED)
            log_error("WARNING", &err);
        if (err.kind == ERROR_OUTAGE || err.kind == ERROR_CONTENTION)
            return OUTAGE_RETRY_MS;
    } else if (!has_failed_builds) {
        *backoff_ms = FIRST_RETRY_MS;
        return -1;
    }
    *backoff_ms = *backoff_ms > LONGEST_RETRY_MS / 2 ? LONGEST_RETRY_MS : 2 * *backoff_ms;
    return *backoff_ms;
}

static void *run(void *context)
{
    IndexBuilder *builder = context;
    int backoff_ms = FIRST_RETRY_MS;
    for (int wait_ms = -1;; wait_ms = build(builder, &backoff_ms)) {
        bool ignored;
        while (queue_pop(builder->wakeups, &ignored, wait_ms))
            wait_ms = 0;
        if (cancel_requested(&builder->end))
            return NULL;
    }
}

IndexBuilder *index_builder_start(const Config *config)
{
    IndexBuilder *builder = memory_new(sizeof *builder);
    builder->config = config;
    cancel_init(&builder->end, NULL);
    builder->wakeups = queue_new(sizeof(bool));
    builder->thread = service_thread("index builder", run, builder);
    return builder;
}

void index_builder_stop(IndexBuilder *builder)
{
    cancel_request(&builder->end);
    queue_push(builder->wakeups, &(bool){true});
    pthread_join(builder->thread, NULL);
    queue_free(builder->wakeups);
    cancel_free(&builder->end);
    free(builder);
}

bool index_builder_check(IndexBuilder *builder, Pg *pg, Error *err)
{
    bool has_builds = false;
    if (builder && !pg_query_bool(pg,
                                  "SELECT true FROM millrace.postponed_ddl WHERE apply = $1 AND "
                                  "kind LIKE '%index\\_build' LIMIT 1",
                                  PG_ARGS(builder->config->apply.name), &has_builds, err))
        return false;
    if (has_builds)
        queue_push(builder->wakeups, &(bool){true});
    return true;
}
