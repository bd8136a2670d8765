#include "base/infile.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

rv_status rv_infile_open(const char *path, int *fd, int64_t *size, rv_error *err)
{
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not hang us */
    if (*fd < 0)
        return rv_fail(err, RV_INPUT, "%s: cannot open: %m. Check its name and permissions.", path);
    struct stat info;
    if (fstat(*fd, &info) != 0 || !S_ISREG(info.st_mode)) {
        close(*fd);
        *fd = -1;
        return rv_fail(err, RV_INPUT, "%s: not a regular file. Name a file on disk.", path);
    }
    if (size)
        *size = info.st_size;
    return RV_OK;
}

rv_status rv_infile_read(int fd, const char *path, void *buffer, size_t bytes, int64_t offset,
                         rv_error *err)
{
    for (size_t done = 0; done < bytes;) {
        int64_t at = offset + (int64_t)done;
        ssize_t n = pread(fd, (char *)buffer + done, bytes - done, at);
        if (n > 0)
            done += (size_t)n;
        else if (n == 0)
            return rv_fail(err, RV_IO,
                           "%s: it has shrunk, and now ends before byte %" PRId64
                           ". Run again once nothing else is changing it.",
                           path, at);
        else if (errno != EINTR)
            return rv_fail(err, RV_IO,
                           "%s: cannot read at byte %" PRId64
                           ": %m. Check the disk, then run again.",
                           path, at);
    }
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
