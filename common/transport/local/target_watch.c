#include "common/transport/local/target_watch.h"

#include "common/clock.h"
#include "common/memory.h"
#include "common/service.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { POLL_MS = 100, IDLE_MS = 60000, POLL_TIMEOUT_MS = 5000 };

struct TargetWatch {
    /* Read-only. */
    const LocalTransport *local_transport;
    const char *stream;
    Metrics *metrics;
    Cancel cancel;
    int wake_fd;
    pthread_t thread;

    pthread_mutex_t lock; /* Guards the rest. */
    Position published;
    Position durable;
    bool is_idle; /* The thread has found nothing to ask about, and sleeps until it is woken. */
};

/* A failure only means that nothing more counts as durable yet. */
static Position ask_target(TargetWatch *watch, Position known)
{
    const LocalTransport *transport = watch->local_transport;
    Cancel timeout;
    Arena arena = {0};
    LcrHeader last;
    Error failure;
    cancel_init(&timeout, &watch->cancel);
    timeout.deadline_ms = clock_ms() + POLL_TIMEOUT_MS;
    bool ok =
        transport->read_position(transport->context, &timeout, known, &arena, &last, &failure);
    const char *stall = NULL;
    if (!ok)
        stall = failure.kind == ERROR_CANCELLED ? "the target does not answer" : failure.message;
    metrics_stall(watch->metrics, STALL_CONFIRMING, stall);
    if (ok && strcmp(last.stream, watch->stream) == 0 && position_before(known, last.position))
        known = last.position;
    cancel_free(&timeout);
    arena_free(&arena);
    return known;
}

static void *watch_target(void *context)
{
    TargetWatch *watch = context;
    Position durable = {0};
    Error stopped;
    for (int wait_ms = 0; cancel_poll(&watch->cancel, watch->wake_fd, POLLIN, wait_ms, &stopped);) {
        eventfd_read(watch->wake_fd, &(eventfd_t){0});
        pthread_mutex_lock(&watch->lock);
        bool is_behind = position_before(durable, watch->published);
        watch->is_idle = !is_behind;
        pthread_mutex_unlock(&watch->lock);
        wait_ms = is_behind ? POLL_MS : IDLE_MS;
        if (!is_behind)
            continue;
        durable = ask_target(watch, durable);
        pthread_mutex_lock(&watch->lock);
        watch->durable = durable;
        pthread_mutex_unlock(&watch->lock);
    }
    metrics_stall(watch->metrics, STALL_CONFIRMING, NULL);
    return NULL;
}

TargetWatch *target_watch_start(const LocalTransport *local_transport, const char *stream,
                                const Cancel *cancel, Metrics *metrics)
{
    TargetWatch *watch = memory_new(sizeof *watch);
    *watch = (TargetWatch){.local_transport = local_transport,
                           .stream = stream,
                           .metrics = metrics,
                           .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    cancel_init(&watch->cancel, cancel);
    watch->thread = service_thread("target watch", watch_target, watch);
    return watch;
}

void target_watch_stop(TargetWatch *watch)
{
    if (!watch)
        return;
    cancel_request(&watch->cancel);
    pthread_join(watch->thread, NULL);
    cancel_free(&watch->cancel);
    close(watch->wake_fd);
    free(watch);
}

Position target_watch_update(TargetWatch *watch, Position published, bool is_waiting)
{
    pthread_mutex_lock(&watch->lock);
    bool wakes = is_waiting || watch->is_idle;
    watch->is_idle = false;
    watch->published = published;
    Position durable = watch->durable;
    pthread_mutex_unlock(&watch->lock);
    if (wakes)
        eventfd_write(watch->wake_fd, 1);
    return durable;
}
