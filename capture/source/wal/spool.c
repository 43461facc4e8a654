#include "capture/source/wal/spool.h"

#include "common/temp_file.h"

#include <assert.h>

static bool open_file(Spool *spool, Error *err)
{
    int fd = temp_file_open();
    spool->file = fd < 0 ? NULL : fdopen(fd, "w+");
    if (!spool->file)
        return temp_file_fail(err);
    return true;
}

/* What comes before each message. */
typedef struct {
    uint64_t lsn;
    size_t length;
} Prefix;

bool spool_add(Spool *spool, SpoolMessage message, Error *err)
{
    assert(!spool->taken && !spool->reading_file);
    Prefix prefix = {.lsn = message.lsn, .length = message.length};
    if (!spool->file && spool->memory.length + message.length <= SPOOL_MEMORY_BYTES) {
        buffer_add(&spool->memory, &prefix, sizeof prefix);
        buffer_add(&spool->memory, message.data, message.length);
        return true;
    }
    if (!spool->file && !open_file(spool, err))
        return false;
    if (fwrite(&prefix, sizeof prefix, 1, spool->file) != 1)
        return temp_file_fail(err);
    if (fwrite(message.data, 1, message.length, spool->file) != message.length)
        return temp_file_fail(err);
    return true;
}

static bool take_from_file(Spool *spool, SpoolMessage *message, Error *err)
{
    if (!spool->reading_file && (fflush(spool->file) != 0 || fseek(spool->file, 0, SEEK_SET) != 0))
        return temp_file_fail(err);
    spool->reading_file = true;
    Prefix prefix;
    if (fread(&prefix, sizeof prefix, 1, spool->file) != 1) {
        if (ferror(spool->file))
            return temp_file_fail(err);
        spool_free(spool);
        return true;
    }
    char *room = buffer_reserve(&spool->memory, prefix.length);
    *message = (SpoolMessage){.data = room, .length = prefix.length, .lsn = prefix.lsn};
    if (fread(room, 1, prefix.length, spool->file) != prefix.length)
        return temp_file_fail(err);
    return true;
}

bool spool_take(Spool *spool, SpoolMessage *message, Error *err)
{
    if (spool->taken < spool->memory.length) {
        Prefix prefix;
        const char *at = spool->memory.data + spool->taken;
        memcpy(&prefix, at, sizeof prefix);
        *message =
            (SpoolMessage){.data = at + sizeof prefix, .length = prefix.length, .lsn = prefix.lsn};
        spool->taken += sizeof prefix + prefix.length;
        return true;
    }
    buffer_clear(&spool->memory);
    spool->taken = 0;
    *message = (SpoolMessage){0};
    if (!spool->file)
        return true;
    return take_from_file(spool, message, err);
}

void spool_free(Spool *spool)
{
    if (spool->file)
        fclose(spool->file);
    buffer_free(&spool->memory);
    *spool = (Spool){0};
}
