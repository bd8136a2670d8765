/* To be preloaded. It counts the calls that change a file, and spoils call number REVIS_FAULT_AT in
 * the way of REVIS_FAULT: "error" fails it, "full" fails it and every later write, and "kill" ends
 * the process half-way through it. With REVIS_FAULT_SLOW, each takes that many microseconds. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef enum { SOUND, FAILS, KILLS } fate;

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static fate next_fate(bool takes_space)
{
    static atomic_long n_calls;
    const char *way = getenv("REVIS_FAULT");
    long call = ++n_calls, at = setting("REVIS_FAULT_AT");
    usleep((useconds_t)setting("REVIS_FAULT_SLOW"));
    if (!way || call < at || (call > at && !(*way == 'f' && takes_space)))
        return SOUND;
    if (call == at)
        fputs("a planted fault\n", stderr);
    errno = *way == 'f' ? ENOSPC : EIO;
    return *way == 'k' ? KILLS : FAILS;
}

static bool fails(void)
{
    fate f = next_fate(false);
    if (f == KILLS)
        raise(SIGKILL);
    return f == FAILS;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    fate f = next_fate(true);
    ssize_t n = f == FAILS ? -1
                           : syscall(SYS_pwrite64, fd, data,
                                     f == KILLS ? bytes / 1024 * 512 : bytes, offset);
    if (f == KILLS)
        raise(SIGKILL);
    return n;
}

ssize_t pwrite64(int fd, const void *data, size_t bytes, off64_t offset)
{
    return pwrite(fd, data, bytes, offset);
}

int fsync(int fd)
{
    (void)fd;
    return -fails();
}

int fdatasync(int fd)
{
    return fsync(fd);
}

int renameat2(int from_at, const char *from, int to_at, const char *to, unsigned flags)
{
    return fails() ? -1 : (int)syscall(SYS_renameat2, from_at, from, to_at, to, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
