/* Preloaded into a PostgreSQL server: while the file named by $FULL_DISK exists, no other file can
 * grow. A real file system of its own would take root. */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static bool has_no_room(int fd, off_t end)
{
    const char *flag = getenv("FULL_DISK");
    struct stat file;
    int before = errno;
    bool full = fd > STDERR_FILENO && flag && access(flag, F_OK) == 0 && fstat(fd, &file) == 0 &&
                S_ISREG(file.st_mode) && end > file.st_size;
    errno = full ? ENOSPC : before;
    return full;
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
    return has_no_room(fd, offset + (off_t)size) ? -1
                                                 : syscall(SYS_pwrite64, fd, data, size, offset);
}

ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset)
{
    return has_no_room(fd, offset + 1) ? -1 : syscall(SYS_pwritev, fd, parts, count, offset, 0);
}

int posix_fallocate(int fd, off_t offset, off_t size)
{
    return has_no_room(fd, offset + size) || fallocate(fd, 0, offset, size) != 0 ? errno : 0;
}
