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

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    return has_no_room(fd, offset + (off_t)n) ? -1 : syscall(SYS_pwrite64, fd, buf, n, offset);
}

ssize_t pwritev(int fd, const struct iovec *iovec, int count, off_t offset)
{
    return has_no_room(fd, offset + 1) ? -1 : syscall(SYS_pwritev, fd, iovec, count, offset, 0);
}

int posix_fallocate(int fd, off_t offset, off_t len)
{
    return has_no_room(fd, offset + len) || fallocate(fd, 0, offset, len) != 0 ? errno : 0;
}
