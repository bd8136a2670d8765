/* A UVFITS file, compared with itself and read as a table. */
#include "outputs.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[4096];
    fuzz_write(NULL, "vis", data, size);
    snprintf(path, sizeof path, "%s/vis", fuzz_scratch());
    assert(!fuzz_visibilities(path));
    return 0;
}
