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

char *fuzz_take_text(const uint8_t **data, size_t *size)
{
    char *text = fuzz_copy(*data, strnlen((const char *)*data, *size));
    size_t taken = strlen(text) + (strlen(text) < *size);
    *data += taken;
    *size -= taken;
    return text;
}

void fuzz_check_losses(const rv_obs *obs, const rv_block *block, int n_chans)
{
    int64_t n_lost = 0;
    for (size_t i = 0; i < block->n_losses; i++) {
        const rv_loss *loss = &block->losses[i];
        assert(0 <= loss->group && loss->group < obs->n_loss_groups);
        assert(0 <= loss->first_chan && loss->first_chan < loss->end_chan &&
               loss->end_chan <= n_chans);
        assert(0 <= loss->samples.first && loss->samples.first < loss->samples.end &&
               loss->samples.end <= block->n_samples);
        n_lost += (loss->samples.end - loss->samples.first) * (loss->end_chan - loss->first_chan);
    }
    int64_t n_all = block->n_samples * n_chans * obs->n_loss_groups;
    assert(block->empty ? n_lost == n_all : n_lost <= n_all);
}
