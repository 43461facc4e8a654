#include "common/transport/local/spill_file.h"

#include "common/memory.h"
#include "common/temp_file.h"

#include <assert.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { BLOCK_BYTES = 256 * 1024, BLOCKS = 64 };

struct SpillFile {
    int fd;
    int changed_fd;       /* An eventfd, signalled at each write and each change of generation. */
    pthread_mutex_t lock; /* Guards the rest. */
    uint64_t generation;
    bool is_open;
    SpillPosition released;
    SpillPosition written;
    int64_t read_bytes;
    /* The bytes from `memory_start` on. Block n is at index n % BLOCKS. Any earlier bytes that are
     * still needed are in the file, at their own positions. */
    char *blocks[BLOCKS];
    int64_t memory_start;
    bool has_spilled;
};

SpillFile *spill_file_new(Error *err)
{
    int fd = temp_file_open();
    if (fd < 0) {
        temp_file_fail(err);
        return NULL;
    }
    SpillFile *file = memory_new(sizeof *file);
    *file = (SpillFile){.fd = fd,
                        .changed_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    return file;
}

static char **block_at(SpillFile *file, int64_t position)
{
    return &file->blocks[position / BLOCK_BYTES % BLOCKS];
}

static void free_oldest_block(SpillFile *file)
{
    char **block = block_at(file, file->memory_start);
    free(*block);
    *block = NULL;
    file->memory_start += BLOCK_BYTES;
}

static void discard_before(SpillFile *file, int64_t position)
{
    while (file->memory_start + BLOCK_BYTES <= position)
        free_oldest_block(file);
    /* Where holes cannot be punched, the file is reused only from the next generation on. */
    if (file->has_spilled && position)
        fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, position);
    file->has_spilled &= position < file->memory_start;
}

void spill_file_free(SpillFile *file)
{
    for (size_t i = 0; i < BLOCKS; i++)
        free(file->blocks[i]);
    close(file->fd);
    close(file->changed_fd);
    free(file);
}

void spill_file_begin_generation(SpillFile *file)
{
    pthread_mutex_lock(&file->lock);
    discard_before(file, file->written.bytes + BLOCK_BYTES);
    file->generation++;
    file->is_open = true;
    file->released = file->written = (SpillPosition){0};
    file->read_bytes = file->memory_start = 0;
    pthread_mutex_unlock(&file->lock);
    eventfd_write(file->changed_fd, 1);
}

void spill_file_end_generation(SpillFile *file)
{
    pthread_mutex_lock(&file->lock);
    file->is_open = false;
    pthread_mutex_unlock(&file->lock);
    eventfd_write(file->changed_fd, 1);
}

static bool spill_oldest_block(SpillFile *file, Error *err)
{
    const char *block = *block_at(file, file->memory_start);
    file->has_spilled = true;
    for (size_t done = 0; done < BLOCK_BYTES;) {
        ssize_t count =
            pwrite(file->fd, block + done, BLOCK_BYTES - done, file->memory_start + (off_t)done);
        if (count < 0)
            return temp_file_fail(err);
        done += (size_t)count;
    }
    free_oldest_block(file);
    return true;
}

static size_t length_in_block(int64_t position, size_t length)
{
    size_t room = BLOCK_BYTES - (size_t)(position % BLOCK_BYTES);
    return length < room ? length : room;
}

static bool put(SpillFile *file, int64_t *position, const char *data, size_t length, Error *err)
{
    for (size_t count; length; data += count, length -= count, *position += (int64_t)count) {
        bool is_full = *position - file->memory_start == (int64_t)BLOCKS * BLOCK_BYTES;
        if (is_full && !spill_oldest_block(file, err))
            return false;
        char **block = block_at(file, *position);
        if (!*block)
            *block = memory_resize(NULL, BLOCK_BYTES);
        count = length_in_block(*position, length);
        memcpy(*block + *position % BLOCK_BYTES, data, count);
    }
    return true;
}

static bool take(SpillFile *file, char *out, size_t length, Error *err)
{
    while (length) {
        int64_t position = file->read_bytes;
        ssize_t count = (ssize_t)length_in_block(position, length);
        if (position >= file->memory_start)
            memcpy(out, *block_at(file, position) + position % BLOCK_BYTES, (size_t)count);
        else if ((count = pread(file->fd, out, (size_t)count, position)) <= 0)
            return temp_file_fail(err);
        out += count;
        length -= (size_t)count;
        file->read_bytes += count;
    }
    return true;
}

bool spill_file_write(SpillFile *file, const char *data, size_t length, SpillPosition *end,
                      Error *err)
{
    pthread_mutex_lock(&file->lock);
    *end = (SpillPosition){.bytes = file->written.bytes, .records = file->written.records + 1};
    bool ok = put(file, &end->bytes, (const char *)&length, sizeof length, err) &&
              put(file, &end->bytes, data, length, err);
    if (ok)
        file->written = *end;
    pthread_mutex_unlock(&file->lock);
    eventfd_write(file->changed_fd, 1);
    return ok;
}

int64_t spill_file_unread_bytes(SpillFile *file)
{
    pthread_mutex_lock(&file->lock);
    int64_t unread =
        file->written.bytes -
        (file->read_bytes > file->released.bytes ? file->read_bytes : file->released.bytes);
    pthread_mutex_unlock(&file->lock);
    return unread;
}

void spill_file_release(SpillFile *file, SpillPosition upto)
{
    pthread_mutex_lock(&file->lock);
    assert(upto.bytes >= file->released.bytes && upto.bytes <= file->written.bytes);
    file->released = upto;
    discard_before(file, upto.bytes < file->read_bytes ? upto.bytes : file->read_bytes);
    pthread_mutex_unlock(&file->lock);
}

uint64_t spill_file_generation(SpillFile *file)
{
    pthread_mutex_lock(&file->lock);
    uint64_t generation = file->is_open ? file->generation : 0;
    pthread_mutex_unlock(&file->lock);
    return generation;
}

void spill_file_bounds(SpillFile *file, SpillPosition *first, SpillPosition *end)
{
    pthread_mutex_lock(&file->lock);
    *first = file->released;
    *end = file->written;
    pthread_mutex_unlock(&file->lock);
}

int64_t spill_file_rewind(SpillFile *file)
{
    pthread_mutex_lock(&file->lock);
    SpillPosition first = file->released;
    file->read_bytes = first.bytes;
    pthread_mutex_unlock(&file->lock);
    return first.records;
}

static bool read_next(SpillFile *file, uint64_t generation, Buffer *out, Error *err)
{
    size_t length = 0;
    if (!file->is_open || file->generation != generation)
        return FAIL(err, ERROR_STALE, "capture has started again");
    assert(file->read_bytes <= file->written.bytes);
    if (file->read_bytes == file->written.bytes)
        return true;
    if (!take(file, (char *)&length, sizeof length, err))
        return false;
    if (!take(file, buffer_reserve(out, length), length, err))
        return false;
    out->length = length;
    return true;
}

bool spill_file_read(SpillFile *file, uint64_t generation, Buffer *out, Error *err)
{
    buffer_clear(out);
    pthread_mutex_lock(&file->lock);
    bool ok = read_next(file, generation, out, err);
    pthread_mutex_unlock(&file->lock);
    return ok;
}

bool spill_file_await(SpillFile *file, const Cancel *cancel, int timeout_ms, Error *err)
{
    eventfd_t signals;
    bool ok = cancel_poll(cancel, file->changed_fd, POLLIN, timeout_ms, err);
    eventfd_read(file->changed_fd, &signals);
    return ok;
}
