#include "pipeline/transform.h"

#include "base/arith.h"
#include "base/memory.h"
#include "pipeline/baseband.h"

#include <fftw3.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RUN = 128 };

/* Terms whose bins and frequencies follow on. */
typedef struct {
    int first_term, first_bin, n_terms;
    double offset_hz;
} run;

struct rv_transform {
    const rv_axes *axes;
    const rv_spectral_steps *steps;
    fftwf_plan plan; /* from `series` to `bins` */
    float *series, *bins;
    float *taps; /* each one twice, for both parts of a sample */
    int8_t *gathered;

    int first_chan, n_chans, n_runs;
    run *runs;
    float *amplitudes, *factors; /* by term; the second are complex */
};

static size_t window_samples(const rv_axes *axes)
{
    return (size_t)axes->n_taps * (size_t)axes->spectrum_samples;
}

size_t rv_transform_bytes(const rv_axes *axes, int max_chans)
{
    return 26 * window_samples(axes) +
           (size_t)max_chans * (size_t)rv_chan_terms(axes) * (sizeof(run) + 3 * sizeof(float));
}

rv_transform *rv_transform_new(const rv_axes *axes, const rv_spectral_steps *steps, int max_chans)
{
    size_t n_terms = (size_t)max_chans * (size_t)rv_chan_terms(axes), n = window_samples(axes);
    size_t bytes = (size_t)axes->spectrum_samples * sizeof(fftwf_complex);
    rv_transform *t = malloc(sizeof *t);
    if (!t)
        return NULL;
    *t = (rv_transform){axes,
                        steps,
                        .series = rv_buffer_new(bytes),
                        .bins = rv_buffer_new(bytes),
                        .taps = calloc(2 * n, sizeof(float)),
                        .gathered = malloc(2 * n),
                        .runs = calloc(n_terms, sizeof(run)),
                        .amplitudes = calloc(n_terms, sizeof(float)),
                        .factors = rv_buffer_new(2 * n_terms * sizeof(float))};
    /* A measured plan would differ from run to run, and so would the last bits of the result. */
    if (t->series && t->bins && t->taps && t->gathered && t->runs && t->amplitudes && t->factors)
        t->plan = fftwf_plan_dft_1d(axes->spectrum_samples, (fftwf_complex *)t->series,
                                    (fftwf_complex *)t->bins, FFTW_FORWARD,
                                    FFTW_ESTIMATE | FFTW_DESTROY_INPUT);
    if (!t->plan) {
        rv_transform_free(t);
        return NULL;
    }
    for (size_t i = 0; axes->taps && i < 2 * n; i++)
        t->taps[i] = axes->taps[i / 2];
    return t;
}

void rv_transform_free(rv_transform *t)
{
    if (!t)
        return;
    if (t->plan)
        fftwf_destroy_plan(t->plan);
    free(t->series);
    free(t->bins);
    free(t->taps);
    free(t->gathered);
    free(t->runs);
    free(t->amplitudes);
    free(t->factors);
    free(t);
}

void rv_transform_choose(rv_transform *t, int first_chan, int n_chans)
{
    if (first_chan == t->first_chan && n_chans == t->n_chans)
        return;
    t->first_chan = first_chan;
    t->n_chans = n_chans;
    t->n_runs = 0;
    int each = rv_chan_terms(t->axes);
    double last_hz = 0;
    for (int i = 0; i < n_chans * each; i++) {
        rv_term term = rv_term_of(t->axes, first_chan + i / each, i % each);
        run *last = &t->runs[RV_MAX(t->n_runs - 1, 0)];
        if (i == 0 || term.bin != last->first_bin + last->n_terms || term.offset_hz < last_hz ||
            last->n_terms == MAX_RUN)
            t->runs[t->n_runs++] = (run){i, term.bin, 0, term.offset_hz};
        t->runs[t->n_runs - 1].n_terms++;
        t->amplitudes[i] = sqrtf(term.weight);
        last_hz = term.offset_hz;
    }
}

static void set_factors(rv_transform *t, rv_phase phase)
{
    float ramp[2 * MAX_RUN];
    double angle = 2 * M_PI * phase.slope_s * t->axes->native_width_hz;
    double step[2] = {cos(angle), sin(angle)}, re = 1, im = 0;
    for (size_t i = 0; i < MAX_RUN; i++) {
        ramp[2 * i] = (float)re;
        ramp[2 * i + 1] = (float)im;
        double turned = re * step[0] - im * step[1];
        im = re * step[1] + im * step[0];
        re = turned;
    }
    for (const run *r = t->runs; r < t->runs + t->n_runs; r++) {
        double turns = phase.turns + phase.slope_s * r->offset_hz;
        float start = (float)(2 * M_PI * (turns - rint(turns))), x = cosf(start), y = sinf(start);
        float *factors = t->factors + 2 * (size_t)r->first_term;
        const float *amplitudes = t->amplitudes + r->first_term;
        for (size_t i = 0; i < (size_t)r->n_terms; i++) {
            factors[2 * i] = amplitudes[i] * (x * ramp[2 * i] - y * ramp[2 * i + 1]);
            factors[2 * i + 1] = amplitudes[i] * (x * ramp[2 * i + 1] + y * ramp[2 * i]);
        }
    }
}

void rv_transform_run(rv_transform *t, const int8_t *samples, size_t stride, int n_spectra,
                      const rv_phase *phase, float *rows, size_t row_floats)
{
    const rv_axes *axes = t->axes;
    size_t length = (size_t)axes->spectrum_samples;
    set_factors(t, phase ? *phase : (rv_phase){0, 0});
    samples -= (size_t)rv_filter_margin(axes) * stride;
    for (int s = 0; s < n_spectra; s++, samples += length * stride, rows += row_floats) {
        for (size_t i = 0; stride > 2 && i < window_samples(axes); i++)
            memcpy(t->gathered + 2 * i, samples + i * stride, 2);
        t->steps->filter(stride > 2 ? t->gathered : samples, axes->taps ? t->taps : NULL,
                         2 * length, axes->n_taps, t->series);
        fftwf_execute(t->plan);
        for (const run *r = t->runs; r < t->runs + t->n_runs; r++)
            t->steps->rotate(t->bins + 2 * (size_t)r->first_bin,
                             t->factors + 2 * (size_t)r->first_term, (size_t)r->n_terms,
                             rows + 2 * (size_t)r->first_term);
    }
}
