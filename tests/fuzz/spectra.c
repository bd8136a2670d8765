/* A filterbank, PSRFITS in either mode, or the .inf of a time series. */
#include "base/arith.h"
#include "formats/pulsar/archive.h"
#include "formats/pulsar/reader.h"
#include "fuzz.h"

#include <math.h>

static void read_ends(const rv_spectra *s)
{
    enum { N_TIMES = 8 };
    const rv_spectra_facts *f = &s->facts;
    assert(f->n_chans > 0 && f->n_samples > 0 && f->sample_s > 0 && isfinite(f->sample_s));
    uint8_t *out = malloc(N_TIMES * rv_spectra_stride(s) + 64);
    void *scratch = malloc(rv_spectra_scratch_bytes(s, N_TIMES) + 1);
    const int64_t firsts[] = {0, RV_MAX(f->n_samples - N_TIMES / 2, 0)};
    for (int i = 0; i < RV_COUNT(firsts); i++) {
        float keeps[N_TIMES];
        assert(rv_spectra_read(s, (rv_span){firsts[i], firsts[i] + N_TIMES}, out, keeps, scratch,
                               &(rv_error){""}) == RV_OK);
        for (size_t k = 0; s->is_float && k < N_TIMES * (size_t)f->n_chans; k++)
            assert(keeps[k / (size_t)f->n_chans] == 0 || isfinite(((float *)(void *)out)[k]));
    }
    free(out);
    free(scratch);
}

static void open_spectra(const rv_inputs *inputs)
{
    rv_spectra s = {0};
    rv_status st = rv_spectra_open(&s, inputs, &(rv_notes){0}, &(rv_error){""});
    assert(st == RV_OK || st == RV_INPUT || st == RV_USAGE);
    if (st == RV_OK)
        read_ends(&s);
    rv_spectra_close(&s);
}

static void open_archive(const char *path)
{
    rv_profiles p = {0};
    rv_status st = rv_archive_read(&p, path, &(rv_error){""});
    assert(st == RV_OK || st == RV_INPUT);
    for (int i = 0; st == RV_OK && i < p.n_subints * p.n_subbands * p.n_bins; i++)
        assert(isfinite(p.values[i]));
    rv_profiles_free(&p);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const float series[16] = {1, 2, 3};
    rv_inputs file = {0}, described = {0};
    fuzz_write(&file, "a.inf", data, size);
    fuzz_write(&described, "a.dat", series, sizeof series);
    if (rv_is_archive(file.files->path))
        open_archive(file.files->path);
    open_spectra(&file);
    open_spectra(&described);
    rv_inputs_free(&file);
    rv_inputs_free(&described);
    return 0;
}
