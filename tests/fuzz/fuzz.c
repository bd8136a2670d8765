#include "fuzz.h"

#include "base/text.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

static char scratch[] = "scratch.XXXXXX";

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_scratch(void)
{
    static bool made;
    if (!made)
        assert(mkdtemp(scratch) && atexit(remove_scratch) == 0);
    made = true;
    return scratch;
}

void fuzz_write(rv_inputs *inputs, const char *name, const void *data, size_t size)
{
    rv_error err;
    char *path = rv_format("%s/%s", fuzz_scratch(), name);
    int fd = open(path, O_WRONLY | O_CREAT, 0600); /* O_TRUNC would make ext4 flush each time */
    assert(write(fd, data, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    close(fd);
    assert(!inputs || rv_inputs_add(inputs, path, &err) == RV_OK);
    free(path);
}

char *fuzz_copy(const uint8_t *data, size_t size)
{
    return memcpy(calloc(size + 1, 1), data, size);
}
