/* What goes with a piece, as it is merged: the input is the sidecar of beam_0of1.fil, and the
 * phase-cal text of vis_0of1.uvfits. Those pieces lie in the current directory. */
#include "outputs.h"

#include <glob.h>
#include <stdio.h>

static void replace(const char *pattern, const uint8_t *data, size_t size)
{
    glob_t found;
    assert(glob(pattern, 0, NULL, &found) == 0);
    FILE *file = fopen(found.gl_pathv[0], "w");
    assert(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    globfree(&found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool is_json = size > 0 && *data == '{';
    replace(is_json ? "beam_0of1.fil.json" : "vis_0of1.uvfits.PCAL_*", data, size);
    if (is_json)
        fuzz_merge((char[]){"beam_0of1.fil"}, "out.fil");
    else
        fuzz_merge((char[]){"vis_0of1.uvfits"}, "out.uvfits");
    return 0;
}
