#include "common/halt.h"

#include "common/clock.h"

#include <assert.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { DEEPEST_CHAIN = 8 };

void halt_init(Halt *halt, const Halt *parent)
{
    *halt = (Halt){.parent = parent, .event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    halt->vitals = parent ? parent->vitals : NULL;
    if (halt->event_fd < 0) {
        perror("millrace: eventfd");
        abort();
    }
}

void halt_free(Halt *halt)
{
    close(halt->event_fd);
}

void halt_raise(Halt *halt)
{
    halt->raised = true;
    eventfd_write(halt->event_fd, 1);
}

bool halt_raised(const Halt *halt)
{
    for (; halt; halt = halt->parent)
        if (halt->raised || (halt->deadline_ms && clock_ms() >= halt->deadline_ms))
            return true;
    return false;
}

bool halt_check(const Halt *halt, Error *err)
{
    return !halt_raised(halt) || FAIL(err, ERROR_HALTED, "interrupted");
}

static int until_deadline(const Halt *halt, int timeout_ms)
{
    if (!halt->deadline_ms)
        return timeout_ms;
    int64_t left_ms = halt->deadline_ms - clock_ms();
    if (timeout_ms >= 0 && timeout_ms < left_ms)
        return timeout_ms;
    if (left_ms > INT32_MAX)
        return INT32_MAX;
    return left_ms < 0 ? 0 : (int)left_ms;
}

bool halt_poll(const Halt *halt, int fd, short events, int timeout_ms, Error *err)
{
    struct pollfd fds[DEEPEST_CHAIN + 1] = {{.fd = fd, .events = events}};
    nfds_t count = 1;
    for (const Halt *link = halt; link; link = link->parent) {
        assert(count <= DEEPEST_CHAIN);
        fds[count++] = (struct pollfd){.fd = link->event_fd, .events = POLLIN};
        timeout_ms = until_deadline(link, timeout_ms);
    }
    poll(fds, count, timeout_ms);
    return halt_check(halt, err);
}

bool halt_sleep(const Halt *halt, int duration_ms, Error *err)
{
    return halt_poll(halt, -1, 0, duration_ms, err);
}

bool halt_sleep_until(const Halt *halt, int64_t due_ms, Error *err)
{
    for (int64_t left_ms; (left_ms = due_ms - clock_ms()) > 0;)
        if (!halt_sleep(halt, left_ms < INT32_MAX ? (int)left_ms : INT32_MAX, err))
            return false;
    return halt_check(halt, err);
}
