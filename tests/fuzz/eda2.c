/* A station's table of antennas, and the name of a bare file. */
#include "formats/eda2/antennas.h"
#include "formats/eda2/dump.h"
#include "fuzz.h"

#include <math.h>
#include <stdio.h>

static void index_bare(char *name)
{
    char first[] = "channel_cont_1_2_3.bin";
    rv_input_file *files = calloc(2, sizeof *files);
    for (int i = 0; i < 2; i++)
        files[i] = (rv_input_file){i ? name : first, .named = true, .size = 4096};
    rv_eda2_dump dump;
    if (rv_eda2_index(&dump, &(rv_inputs){files, 2}, &(rv_notes){0}, &(rv_error){""}) == RV_OK)
        assert(dump.n_runs == 2 && dump.runs[0].samples.end == dump.runs[1].samples.first);
    free(dump.runs);
    free(files);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[4096];
    fuzz_write(NULL, "antennas", data, size);
    snprintf(path, sizeof path, "%s/antennas", fuzz_scratch());

    rv_antenna *antennas;
    int n_antennas;
    rv_error err;
    rv_status st = rv_eda2_read_antennas(path, &antennas, &n_antennas, &err);
    assert(st == RV_OK || st == RV_INPUT);
    for (int a = 0; a < n_antennas; a++)
        assert(antennas[a].number == a && *antennas[a].name && isfinite(antennas[a].enu_m[2]));
    free(antennas);

    char *name = fuzz_copy(data, size);
    if (!strchr(name, '/'))
        index_bare(name);
    free(name);
    return 0;
}
