/* The input as the name of an MWA file, and as a _combined.tar. */
#include "fuzz.h"

#include "formats/mwa/catalogue.h"
#include "formats/mwa/mwa.h"

#include <stdio.h>

enum { BLOCK = 512, SUM_AT = 148, SUM_BYTES = 8, MAGIC_AT = 257 };

/* Otherwise no changed header would get past libarchive. */
static void mend_checksums(char *tar, size_t size)
{
    for (char *header = tar; header < tar + size / BLOCK * BLOCK; header += BLOCK) {
        if (memcmp(header + MAGIC_AT, "ustar", 5) != 0)
            continue;
        unsigned sum = 0;
        memset(header + SUM_AT, ' ', SUM_BYTES);
        for (int i = 0; i < BLOCK; i++)
            sum += (unsigned char)header[i];
        snprintf(header + SUM_AT, SUM_BYTES, "%06o", sum);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *bytes = fuzz_copy(data, size);
    rv_mwa_name name = rv_mwa_parse_name(bytes);
    assert(name.obsid >= 0 && name.gps_s >= 0);
    assert(name.channel >= 0 && name.channel < RV_MWA_CHANNELS);

    rv_inputs inputs = {0};
    rv_vcs_catalogue catalogue;
    rv_error err;
    mend_checksums(bytes, size);
    fuzz_write(&inputs, "1_2_combined.tar", bytes, size);
    rv_status st = rv_vcs_catalogue_read(&catalogue, &inputs, &(rv_notes){0}, &err);
    assert(st == RV_OK || st == RV_INPUT);
    for (size_t i = 0; st == RV_OK && i < catalogue.n_seconds; i++) {
        const rv_vcs_second *second = &catalogue.seconds[i];
        assert(second->offset >= 0 && second->n_steps >= 0);
        assert(second->offset + (int64_t)second->n_steps * RV_VCS_STEP_BYTES <= (int64_t)size);
        assert(rv_vcs_find(&catalogue, second->gps_s, second->channel) == second);
    }
    free(catalogue.seconds);
    rv_inputs_free(&inputs);
    free(bytes);
    return 0;
}
