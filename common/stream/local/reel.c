#include "common/stream/local/reel.h"

#include "common/memory.h"
#include "common/scratch.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct Reel {
    int fd;
    int news_fd;          /* Signalled at each write, and at each end of a turn. */
    pthread_mutex_t lock; /* Guards the rest. */
    uint64_t turns;
    bool is_open;
    ReelPlace released;
    ReelPlace written;
    int64_t read_bytes;
};

Reel *reel_new(Error *err)
{
    int fd = scratch_open();
    if (fd < 0) {
        scratch_fail(err);
        return NULL;
    }
    Reel *r = memory_new(sizeof *r);
    *r = (Reel){fd, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), PTHREAD_MUTEX_INITIALIZER};
    return r;
}

void reel_free(Reel *r)
{
    close(r->fd);
    close(r->news_fd);
    free(r);
}

static void give_back(const Reel *r, int64_t bytes)
{
    /* Where holes cannot be punched, the file is reused only from the next turn on. */
    if (bytes)
        fallocate(r->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, bytes);
}

void reel_begin_turn(Reel *r)
{
    pthread_mutex_lock(&r->lock);
    give_back(r, r->written.bytes);
    r->turns++;
    r->is_open = true;
    r->released = r->written = (ReelPlace){0};
    r->read_bytes = 0;
    pthread_mutex_unlock(&r->lock);
    eventfd_write(r->news_fd, 1);
}

void reel_end_turn(Reel *r)
{
    pthread_mutex_lock(&r->lock);
    r->is_open = false;
    pthread_mutex_unlock(&r->lock);
    eventfd_write(r->news_fd, 1);
}

bool reel_write(Reel *r, Buffer *data, int64_t records, Error *err)
{
    /* Only this thread changes `written`. */
    for (size_t done = 0; done < data->length;) {
        ssize_t count =
            pwrite(r->fd, data->data + done, data->length - done, r->written.bytes + (off_t)done);
        if (count < 0)
            return scratch_fail(err);
        done += (size_t)count;
    }
    pthread_mutex_lock(&r->lock);
    r->written.bytes += (int64_t)data->length;
    r->written.records += records;
    pthread_mutex_unlock(&r->lock);
    buffer_clear(data);
    eventfd_write(r->news_fd, 1);
    return true;
}

int64_t reel_unread_bytes(Reel *r)
{
    pthread_mutex_lock(&r->lock);
    int64_t unread =
        r->written.bytes - (r->read_bytes > r->released.bytes ? r->read_bytes : r->released.bytes);
    pthread_mutex_unlock(&r->lock);
    return unread;
}

void reel_release(Reel *r, ReelPlace upto)
{
    pthread_mutex_lock(&r->lock);
    r->released = upto;
    int64_t unneeded = upto.bytes < r->read_bytes ? upto.bytes : r->read_bytes;
    pthread_mutex_unlock(&r->lock);
    give_back(r, unneeded);
}

uint64_t reel_turn(Reel *r)
{
    pthread_mutex_lock(&r->lock);
    uint64_t turn = r->is_open ? r->turns : 0;
    pthread_mutex_unlock(&r->lock);
    return turn;
}

void reel_bounds(Reel *r, ReelPlace *first, ReelPlace *end)
{
    pthread_mutex_lock(&r->lock);
    *first = r->released;
    *end = r->written;
    pthread_mutex_unlock(&r->lock);
}

int64_t reel_rewind(Reel *r)
{
    pthread_mutex_lock(&r->lock);
    ReelPlace first = r->released;
    r->read_bytes = first.bytes;
    pthread_mutex_unlock(&r->lock);
    return first.records;
}

bool reel_read(Reel *r, uint64_t turn, size_t most, Buffer *out, Error *err)
{
    pthread_mutex_lock(&r->lock);
    bool is_over = !r->is_open || r->turns != turn;
    size_t left = (size_t)(r->written.bytes - r->read_bytes);
    size_t wanted = left < most ? left : most;
    ssize_t count =
        is_over || !wanted ? 0 : pread(r->fd, buffer_reserve(out, wanted), wanted, r->read_bytes);
    if (count > 0) {
        r->read_bytes += count;
        out->length += (size_t)count;
    }
    pthread_mutex_unlock(&r->lock);
    return is_over ? FAIL(err, ERROR_AGAIN, "capture has started again")
                   : count >= 0 || scratch_fail(err);
}

bool reel_await(Reel *r, const Halt *halt, int timeout_ms, Error *err)
{
    eventfd_t signals;
    bool ok = halt_poll(halt, r->news_fd, POLLIN, timeout_ms, err);
    eventfd_read(r->news_fd, &signals);
    return ok;
}
