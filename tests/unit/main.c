#include "unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

static char scratch[32];
static int home;

int enter_scratch(void **state)
{
    (void)state;
    snprintf(scratch, sizeof scratch, "scratch.XXXXXX");
    home = open(".", O_RDONLY | O_DIRECTORY);
    return home < 0 || !mkdtemp(scratch) || chdir(scratch) != 0;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

int leave_scratch(void **state)
{
    (void)state;
    return fchdir(home) || close(home) || nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void write_bytes(const char *path, const char *bytes, size_t size)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void write_text(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

int main(void)
{
    return test_text() + test_units() + test_time() + test_outfile() + test_inputs() +
               test_geometry() + test_orientation() + test_scheduler() + test_grid() +
               test_weights() + test_allocation() !=
           0;
}
