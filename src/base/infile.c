#include "base/infile.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { FIRST_WAIT_MS = 16, MAX_WAITS = 10, MAX_VAIN_WAITS = 16 };

static _Thread_local rv_infile_fault fault;
static _Atomic int n_vain; /* series of waits since anything was read: a dead disk gets no more */

rv_infile_fault rv_infile_take_fault(void)
{
    rv_infile_fault taken = fault;
    fault = RV_INFILE_SOUND;
    return taken;
}

/* Lustre gives ESHUTDOWN and ENOTCONN after an eviction. Other threads soon close their files. */
static bool may_pass(int cause)
{
    switch (cause) {
    case EIO:
    case ESTALE:
    case EAGAIN:
    case EINTR:
    case ETIMEDOUT:
    case EBUSY:
    case EREMOTEIO:
    case ESHUTDOWN:
    case ENOTCONN:
    case ECONNRESET:
    case ECONNABORTED:
    case ECOMM:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case ENETDOWN:
    case ENETUNREACH:
    case ENOMEM:
    case ENOBUFS:
    case EMFILE:
    case ENFILE: return true;
    default: return false;
    }
}

bool rv_infile_try_again(int cause, int *n_tries)
{
    if (!may_pass(cause) || (*n_tries == 0 && n_vain >= MAX_VAIN_WAITS))
        return false;
    if (*n_tries == MAX_WAITS) {
        n_vain++;
        return false;
    }
    long wait_ms = (long)FIRST_WAIT_MS << (*n_tries)++;
    nanosleep(&(struct timespec){wait_ms / 1000, wait_ms % 1000 * 1000000}, NULL);
    return true;
}

static int open_once(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not hang us */
}

static rv_status refuse_to_open(const char *path, int cause, rv_error *err)
{
    fault = may_pass(cause) ? RV_INFILE_FAILED : RV_INFILE_REFUSED;
    errno = cause;
    return rv_fail(err, may_pass(cause) ? RV_IO : RV_INPUT, "%s: cannot open: %m. %s.", path,
                   cause == EMFILE   ? "Lower --threads, or raise ulimit -n"
                   : may_pass(cause) ? "Check the disk, then run again"
                                     : "Check its name and permissions");
}

rv_status rv_infile_open(const char *path, int *fd, int64_t *size, rv_error *err)
{
    struct stat info;
    for (int n_tries = 0; (*fd = open_once(path)) < 0 || fstat(*fd, &info) != 0;) {
        int cause = errno;
        if (*fd >= 0)
            close(*fd);
        *fd = -1;
        if (!rv_infile_try_again(cause, &n_tries))
            return refuse_to_open(path, cause, err);
    }
    if (!S_ISREG(info.st_mode)) {
        close(*fd);
        *fd = -1;
        return rv_fail(err, RV_INPUT, "%s: not a regular file. Name a file on disk.", path);
    }
    if (size)
        *size = info.st_size;
    return RV_OK;
}

/* Gives 0, or why it could not. */
static int reopen(int fd, const char *path)
{
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return 0;
    int fresh = open_once(path);
    if (fresh < 0)
        return errno;
    dup3(fresh, fd, O_CLOEXEC);
    close(fresh);
    return 0;
}

rv_status rv_infile_shrunk(const char *path, int64_t byte, rv_error *err)
{
    fault = RV_INFILE_SHORT;
    return rv_fail(err, RV_IO,
                   "%s: it has shrunk, and now ends before byte %" PRId64
                   ". Run again once nothing else is changing it.",
                   path, byte);
}

rv_status rv_infile_give_up(const char *path, int cause, rv_error *err)
{
    if (!may_pass(cause))
        return RV_OK;
    int fd = open_once(path);
    if (fd < 0)
        return refuse_to_open(path, errno, err);
    close(fd);
    fault = RV_INFILE_UNREADABLE;
    errno = cause;
    return rv_fail(err, RV_IO, "%s: cannot read: %m. Check the disk, then run again.", path);
}

rv_status rv_infile_read(int fd, const char *path, void *buffer, size_t bytes, int64_t offset,
                         rv_error *err)
{
    int n_tries = 0, open_cause = 0;
    for (size_t done = 0; done < bytes;) {
        int64_t at = offset + (int64_t)done;
        ssize_t n = pread(fd, (char *)buffer + done, bytes - done, at);
        int cause = errno;
        if (n > 0) {
            done += (size_t)n;
        } else if (n == 0) {
            return rv_infile_shrunk(path, at, err);
        } else if (cause == EINTR) {
            continue;
        } else if ((!open_cause || may_pass(open_cause)) && rv_infile_try_again(cause, &n_tries)) {
            open_cause = reopen(fd, path);
        } else if (open_cause) {
            refuse_to_open(path, open_cause, err);
            return RV_IO;
        } else {
            fault = n_tries > 0 ? RV_INFILE_UNREADABLE : RV_INFILE_FAILED;
            errno = cause;
            return rv_fail(err, RV_IO,
                           "%s: cannot read at byte %" PRId64
                           ": %m. Check the disk, then run again.",
                           path, at);
        }
    }
    if (n_vain)
        n_vain = 0;
    return RV_OK;
}

rv_status rv_infile_read_at(const char *path, void *buffer, size_t bytes, int64_t offset,
                            rv_error *err)
{
    int fd;
    RV_TRY(rv_infile_open(path, &fd, NULL, err));
    rv_status st = rv_infile_read(fd, path, buffer, bytes, offset, err);
    close(fd);
    return st;
}
