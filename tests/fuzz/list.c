/* @LIST, in a directory that holds the files "a" and "d/b c". */
#include "fuzz.h"

#include <sys/stat.h>
#include <unistd.h>

/* Leaves no absolute name and no "..", so that nothing outside that directory is looked at. */
static void confine(char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if ((text[i] == '/' && (i == 0 || text[i - 1] != 'd')) ||
            (text[i] == '.' && text[i + 1] == '.'))
            text[i] = '_';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_copy(data, size);
    confine(text, size);
    fuzz_write(NULL, "list", text, size);
    free(text);

    assert(chdir(fuzz_scratch()) == 0);
    if (mkdir("d", 0700) == 0)
        assert(mknod("a", S_IFREG | 0600, 0) == 0 && link("a", "d/b c") == 0);
    rv_inputs inputs = {0};
    rv_error err;
    rv_status st = rv_inputs_add(&inputs, "@list", &err);
    assert(st == RV_INPUT || (st == RV_OK && inputs.n_files > 0));
    for (size_t i = 0; i < inputs.n_files; i++)
        assert(access(inputs.files[i].path, F_OK) == 0);
    rv_inputs_free(&inputs);
    assert(chdir("..") == 0);
    return 0;
}
