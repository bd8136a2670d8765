#include "base/outfile.h"

#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { WRITE_BEHIND_BYTES = 8 << 20 };

typedef struct {
    char text[PATH_MAX];
} directory_name;

static directory_name directory_of(const char *path)
{
    directory_name copy, name;
    snprintf(copy.text, sizeof copy.text, "%s", path);
    snprintf(name.text, sizeof name.text, "%s", dirname(copy.text));
    return name;
}

bool rv_same_file(const char *a, const char *b)
{
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

bool rv_lies_in(const char *path, const char *directory)
{
    return rv_same_file(directory_of(path).text, directory);
}

static rv_status refuse_existing(const char *path, rv_error *err)
{
    return rv_fail(err, RV_USAGE, "%s: already exists. Choose another name, or add --overwrite.",
                   path);
}

rv_status rv_outfile_check(const char *path, bool overwrite, rv_error *err)
{
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return rv_fail(err, RV_USAGE, "%s: exists and is not a regular file. Choose another name.",
                       path);
    return !overwrite && lstat(path, &info) == 0 ? refuse_existing(path, err) : RV_OK;
}

rv_status rv_outfile_check_space(const char *path, double bytes, rv_error *err)
{
    struct statvfs disk;
    if (statvfs(directory_of(path).text, &disk) != 0 || disk.f_blocks == 0)
        return RV_OK; /* creating the file will tell */
    double free_bytes = (double)disk.f_bavail * (double)disk.f_frsize;
    if (bytes <= free_bytes)
        return RV_OK;
    return rv_fail(err, RV_IO,
                   "%s: not enough space: the output needs %s and the disk has %s free. Free "
                   "some, write elsewhere or ask for less.",
                   path, rv_quantity_label(bytes, RV_BYTES).text,
                   rv_quantity_label(free_bytes, RV_BYTES).text);
}

rv_status rv_make_directory(const char *path, rv_error *err)
{
    directory_name name;
    snprintf(name.text, sizeof name.text, "%s/", path);
    for (char *slash = strchr(name.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat info;
        if ((stat(name.text, &info) != 0 || !S_ISDIR(info.st_mode)) &&
            mkdir(name.text, 0777) != 0 &&
            !(errno == EEXIST && stat(name.text, &info) == 0 && S_ISDIR(info.st_mode)))
            return rv_fail(err, RV_IO, "%s: cannot make this directory: %m. Choose another name.",
                           name.text);
        *slash = '/';
    }
    return RV_OK;
}

static bool still_named(int fd, const char *path)
{
    struct stat ours, named;
    return fstat(fd, &ours) == 0 && lstat(path, &named) == 0 && ours.st_dev == named.st_dev &&
           ours.st_ino == named.st_ino;
}

static int lock(int fd)
{
    /* This kind of lock outlives a library's opening and closing of the same file. */
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
}

/* True if `path` was the remains of a dead run, and is gone. */
static bool remove_abandoned(const char *path)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool removed = lock(fd) == 0 && still_named(fd, path) && unlink(path) == 0;
    close(fd);
    return removed;
}

bool rv_file_is_locked(int fd)
{
    struct flock held = {.l_type = F_RDLCK};
    return fcntl(fd, F_OFD_GETLK, &held) == 0 && held.l_type != F_UNLCK;
}

static rv_status refuse_creating(const char *path, rv_error *err)
{
    return rv_fail(err, RV_IO,
                   "%s: cannot create: %m. Check that its directory exists and is writable.", path);
}

static rv_status create_partial(rv_outfile *f, rv_error *err)
{
    remove_abandoned(f->partial_path);
    f->fd = open(f->partial_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (f->fd < 0 && errno == EEXIST)
        return rv_fail(err, RV_IO,
                       "%s: another run is writing this output. Wait for it or choose another "
                       "name; if there is none, remove this file.",
                       f->partial_path);
    if (f->fd < 0)
        return refuse_creating(f->path, err);
    lock(f->fd); /* where there are no locks, commit still checks that the name is ours */
    return RV_OK;
}

rv_status rv_outfile_open(rv_outfile **out, const char *path, bool overwrite, rv_error *err)
{
    RV_TRY(rv_outfile_check(path, overwrite, err));
    rv_outfile *f = malloc(sizeof *f);
    if (!f)
        return rv_out_of_memory(err);
    *f = (rv_outfile){strdup(path), rv_format("%s" RV_PARTIAL_ENDING, path), -1, overwrite, 0,
                      false};
    rv_status st = f->path && f->partial_path ? create_partial(f, err) : rv_out_of_memory(err);
    if (st == RV_OK)
        *out = f;
    else
        rv_outfile_free(f);
    return st;
}

rv_status rv_outfile_open_scratch(rv_outfile **out, const char *path, rv_error *err)
{
    rv_outfile *f = malloc(sizeof *f);
    if (!f)
        return rv_out_of_memory(err);
    *f = (rv_outfile){.path = rv_format("%s.XXXXXX", path), .fd = -1, .is_scratch = true};
    if (!f->path || (f->fd = mkostemp(f->path, O_CLOEXEC)) < 0) {
        rv_error_set(err, "%s: cannot write beside it: %m. Check the directory.", path);
        rv_outfile_free(f);
        return RV_IO;
    }
    unlink(f->path);
    f->path[strlen(path)] = '\0';
    *out = f;
    return RV_OK;
}

/* A run that ends may remove the file between our opening and locking it. */
static rv_status open_locked(rv_outfile *f, rv_error *err)
{
    do {
        if (f->fd >= 0)
            close(f->fd);
        if ((f->fd = open(f->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)) < 0)
            return refuse_creating(f->path, err);
        if (lock(f->fd) != 0 && (errno == EAGAIN || errno == EACCES))
            return rv_fail(err, RV_IO,
                           "%s: another run is writing this output. Wait for it, or choose another "
                           "name.",
                           f->path);
    } while (!still_named(f->fd, f->path));
    return RV_OK;
}

rv_status rv_outfile_open_lasting(rv_outfile **out, const char *path, rv_error *err)
{
    rv_outfile *f = malloc(sizeof *f);
    if (!f)
        return rv_out_of_memory(err);
    *f = (rv_outfile){.path = strdup(path), .fd = -1};
    rv_status st = f->path ? open_locked(f, err) : rv_out_of_memory(err);
    if (st == RV_OK)
        *out = f;
    else
        rv_outfile_free(f);
    return st;
}

rv_status rv_outfile_failed(const rv_outfile *f, rv_error *err)
{
    return rv_fail(err, RV_IO,
                   "%s: cannot write: %m. Check the free space and your quota, then run again.",
                   f->path);
}

rv_status rv_outfile_write(rv_outfile *f, const void *data, size_t bytes, int64_t offset,
                           rv_error *err)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t n = pwrite(f->fd, (const char *)data + done, bytes - done, offset + (int64_t)done);
        if (n < 0 && errno != EINTR)
            return rv_outfile_failed(f, err);
        done += n > 0 ? (size_t)n : 0;
    }
    rv_outfile_wrote(f, bytes);
    return RV_OK;
}

void rv_outfile_wrote(rv_outfile *f, size_t bytes)
{
    size_t before = atomic_fetch_add(&f->written_bytes, bytes);
    if (!f->is_scratch && before / WRITE_BEHIND_BYTES != (before + bytes) / WRITE_BEHIND_BYTES)
        sync_file_range(f->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static int rename_without_replacing(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return -1;
    /* Lustre and NFS lack that flag. */
    if (link(from, to) == 0)
        return unlink(from);
    /* FAT and some FUSE file systems lack links too. */
    if (errno == EEXIST || access(to, F_OK) == 0) {
        errno = EEXIST;
        return -1;
    }
    return rename(from, to);
}

static rv_status give_final_name(rv_outfile *f, rv_error *err)
{
    if (!still_named(f->fd, f->partial_path))
        return rv_fail(err, RV_IO,
                       "%s: removed or replaced while it was being written. Give each run its "
                       "own output.",
                       f->partial_path);
    if ((f->overwrite ? rename : rename_without_replacing)(f->partial_path, f->path) != 0)
        return errno == EEXIST ? refuse_existing(f->path, err) : rv_outfile_failed(f, err);
    free(f->partial_path);
    f->partial_path = NULL;

    int directory = open(directory_of(f->path).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory >= 0) {
        fsync(directory); /* some file systems refuse, and the data are safe already */
        close(directory);
    }
    return RV_OK;
}

static rv_status commit(rv_outfile *const *files, int n_files, bool backwards, rv_error *err)
{
    for (int i = 0; i < n_files; i++)
        if (fsync(files[i]->fd) != 0)
            return rv_outfile_failed(files[i], err);
    for (int i = 0; i < n_files; i++)
        RV_TRY(give_final_name(files[backwards ? n_files - 1 - i : i], err));
    return RV_OK;
}

rv_status rv_outfile_commit(rv_outfile *const *files, int n_files, rv_error *err)
{
    return commit(files, n_files, false, err);
}

rv_status rv_outfile_commit_backwards(rv_outfile *const *files, int n_files, rv_error *err)
{
    return commit(files, n_files, true, err);
}

void rv_outfile_free(rv_outfile *f)
{
    if (!f)
        return;
    if (f->fd >= 0) {
        if (f->partial_path && still_named(f->fd, f->partial_path))
            unlink(f->partial_path);
        close(f->fd);
    }
    free(f->path);
    free(f->partial_path);
    free(f);
}

rv_status rv_outfile_try(const char *path, bool overwrite, rv_error *err)
{
    rv_outfile *f = NULL;
    rv_status st = rv_outfile_open(&f, path, overwrite, err);
    rv_outfile_free(f);
    return st;
}

rv_status rv_outfile_put(const char *path, bool overwrite, const void *data, size_t bytes,
                         rv_error *err)
{
    rv_outfile *f;
    RV_TRY(rv_outfile_open(&f, path, overwrite, err));
    rv_status st = rv_outfile_write(f, data, bytes, 0, err);
    if (st == RV_OK)
        st = rv_outfile_commit(&f, 1, err);
    rv_outfile_free(f);
    return st;
}
