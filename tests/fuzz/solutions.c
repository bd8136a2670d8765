/* Calibration solutions, in either format. */
#include "fuzz.h"

#include "base/text.h"
#include "formats/solutions.h"

#include <math.h>

static void check(const rv_solutions *s)
{
    assert(s->n_times > 0 && s->n_antennas > 0 && s->n_chans > 0);
    size_t count = (size_t)s->n_times * (size_t)s->n_antennas * (size_t)s->n_chans * 8;
    for (size_t i = 0; i < count; i++)
        assert(isnan(s->jones[i / 8 * 8]) ? isnan(s->jones[i]) : isfinite(s->jones[i]));
    for (int c = 1; s->freqs_hz && c < s->n_chans; c++)
        assert(s->freqs_hz[c] > s->freqs_hz[c - 1]);
    for (int t = 1; s->ends_gps_s && t < s->n_times; t++)
        assert(s->ends_gps_s[t] >= s->ends_gps_s[t - 1]);
    assert(!s->ends_gps_s || isinf(s->ends_gps_s[s->n_times - 1]));
    for (int a = 0; s->names && a < s->n_antennas; a++)
        assert(strlen(s->names[a]) < sizeof *s->names);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rv_solutions s;
    rv_error err;
    char *path = rv_format("%s/solutions", fuzz_scratch());
    fuzz_write(NULL, "solutions", data, size);
    rv_status st = rv_solutions_read(&s, path, &err);
    assert(st == RV_OK || st == RV_INPUT);
    if (st == RV_OK)
        check(&s);
    rv_solutions_free(&s);
    free(path);
    return 0;
}
