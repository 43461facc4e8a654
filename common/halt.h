/* A flag that ends waiting. Every wait for a server watches one, so that a signal, a deadline or
 * another thread's failure takes effect at once. Thread: any. */
#pragma once
#include "common/error.h"

#include <stdatomic.h>
#include <stdint.h>

typedef struct Halt {
    const struct Halt *parent; /* Raising the parent raises this one. */
    int64_t deadline_ms;       /* If not 0, it counts as raised from then on. Owner: its creator. */
    int event_fd;
    atomic_bool raised;
    struct Vitals
        *vitals; /* Where a long wait says what it is for, or NULL. Children inherit it. */
} Halt;

void halt_init(Halt *halt, const Halt *parent);
void halt_free(Halt *halt);
/* Safe in a signal handler. */
void halt_raise(Halt *halt);
bool halt_raised(const Halt *halt);
/* Fails with ERROR_HALTED once raised. */
bool halt_check(const Halt *halt, Error *err);
/* Waits at most `timeout_ms` (-1: for ever) for poll() `events` on `fd`. It may return early. */
bool halt_poll(const Halt *halt, int fd, short events, int timeout_ms, Error *err);
bool halt_sleep(const Halt *halt, int duration_ms, Error *err);
/* By clock_ms(). */
bool halt_sleep_until(const Halt *halt, int64_t due_ms, Error *err);
