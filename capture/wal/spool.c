#include "capture/wal/spool.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static const char *folder(void)
{
    const char *path = getenv("TMPDIR");
    return path && *path ? path : "/tmp";
}

static bool file_failed(Error *err)
{
    bool full = errno == ENOSPC || errno == EDQUOT;
    error_set(err, full ? ERROR_OUTAGE : ERROR_SETUP,
              "could not keep a large transaction in a temporary file under \"%s\": %s", folder(),
              strerror(errno));
    return FAIL_HINT(
        err, "Set TMPDIR to a writable folder with room for the source's largest transaction.");
}

static bool open_file(Spool *spool, Error *err)
{
    Buffer path = {0};
    buffer_format(&path, "%s/millrace-spool-XXXXXX", folder());
    int fd = mkstemp(path.data);
    spool->file = fd < 0 ? NULL : fdopen(fd, "w+");
    bool ok = spool->file || file_failed(err);
    if (fd >= 0)
        unlink(path.data);
    buffer_free(&path);
    return ok;
}

bool spool_add(Spool *spool, const char *data, size_t length, Error *err)
{
    uint32_t size = (uint32_t)length; /* A message is under 1 GB. */
    if (!spool->file && spool->memory.length + length <= SPOOL_MEMORY_BYTES) {
        buffer_add(&spool->memory, &size, sizeof size);
        buffer_add(&spool->memory, data, length);
        return true;
    }
    if (!spool->file && !open_file(spool, err))
        return false;
    return (fwrite(&size, sizeof size, 1, spool->file) == 1 &&
            fwrite(data, 1, length, spool->file) == length) ||
           file_failed(err);
}

static bool take_from_file(Spool *spool, const char **data, size_t *length, Error *err)
{
    if (!spool->reading_file && (fflush(spool->file) != 0 || fseek(spool->file, 0, SEEK_SET) != 0))
        return file_failed(err);
    spool->reading_file = true;
    uint32_t size;
    if (fread(&size, sizeof size, 1, spool->file) != 1) {
        if (ferror(spool->file))
            return file_failed(err);
        spool_free(spool);
        return true;
    }
    char *room = buffer_reserve(&spool->memory, size);
    *data = room;
    *length = size;
    return fread(room, 1, size, spool->file) == size || file_failed(err);
}

bool spool_take(Spool *spool, const char **data, size_t *length, Error *err)
{
    if (spool->taken < spool->memory.length) {
        uint32_t size;
        memcpy(&size, spool->memory.data + spool->taken, sizeof size);
        *data = spool->memory.data + spool->taken + sizeof size;
        *length = size;
        spool->taken += sizeof size + size;
        return true;
    }
    buffer_clear(&spool->memory);
    spool->taken = 0;
    *data = NULL;
    return !spool->file || take_from_file(spool, data, length, err);
}

void spool_free(Spool *spool)
{
    if (spool->file)
        fclose(spool->file);
    buffer_free(&spool->memory);
    *spool = (Spool){0};
}
