/* Preloaded, it records how the files under SHIM_FOLDER are opened and read, and fails as a shared
 * file system does. Waits are recorded and not waited. See shim.py. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const char *text(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static long number(const char *name)
{
    return strtol(text(name), NULL, 10);
}

static void record(const char *call, long first, long count, const char *path)
{
    int log = (int)syscall(SYS_openat, AT_FDCWD, "shim.log", O_WRONLY | O_APPEND | O_CREAT, 0600);
    dprintf(log, "%s %ld %ld %s\n", call, first, count, path);
    close(log);
}

/* Of the calls that match, those from number SHIM_FIRST to before SHIM_END meet the fault. */
static bool fails(const char *call, long first, long count, const char *path)
{
    static _Atomic long n_matched;
    if (!strstr(path, text("SHIM_FOLDER")))
        return false;
    record(call, first, count, path);
    long byte = number("SHIM_BYTE");
    if (!strstr(text("SHIM_CALLS"), call) || !strstr(path, text("SHIM_FILE")) ||
        (byte >= 0 && (byte < first || byte >= first + count)))
        return false;
    long n = n_matched++;
    if (n < number("SHIM_FIRST") || n >= number("SHIM_END"))
        return false;
    if (strcmp(text("SHIM_FAULT"), "shrink") == 0)
        return truncate(path, 100) != 0;
    if (strcmp(text("SHIM_FAULT"), "vanish") == 0)
        return unlink(path) != 0;
    errno = (int)number("SHIM_FAULT");
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (!(flags & O_PATH) && fails("open", 0, 0, path))
        return -1;
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

ssize_t pread(int fd, void *buffer, size_t count, off_t offset)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && fails("read", offset, (long)count, path))
        return -1;
    return syscall(SYS_pread64, fd, buffer, count, offset);
}

int nanosleep(const struct timespec *wait, struct timespec *left)
{
    (void)left;
    record("wait", 0, wait->tv_sec * 1000 + wait->tv_nsec / 1000000, "-");
    return 0;
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));
ssize_t pread64(int fd, void *buffer, size_t count, off64_t offset) __attribute__((alias("pread")));
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
