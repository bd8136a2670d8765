/* A station's table of antennas. */
#include "formats/eda2/antennas.h"
#include "fuzz.h"

#include <math.h>
#include <stdio.h>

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
    return 0;
}
