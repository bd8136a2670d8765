#include "vlbi/on_cpu.h"

#include "base/arith.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A longer batch loads and stores the sums less often, and its spectra take more of the cache. */
enum { BATCH_BYTES = 6 << 20, MAX_BATCH = 32 };

static const double STALE_TURNS = 1e-6; /* of error over a segment, before the FFT is tuned again */

/* For real or for complex samples. Lengths that the kernels cannot take go through FFTW. */
typedef struct {
    rv_fx_fft fft;
    fftwf_plan plan;
    float *parts; /* of `in`, with margins */
    rv_fx_samples in[2];
} transformer;

struct rv_fx_cpu {
    const rv_fx *kernels;
    int n_chans, batch;
    size_t stride;
    transformer kinds[2]; /* by `is_complex` */
    float *spectra;       /* [input][segment of the batch]; NULL if it does not multiply */
    float *factors;
    float *phasors, *points, *bins; /* for FFTW */
};

/* An odd number of cache lines. */
static size_t spectrum_floats(int n_chans)
{
    return (size_t)(rv_fx_groups(n_chans) | 1) * RV_FX_GROUP;
}

static int batch_of(int n_inputs, int n_chans)
{
    int64_t bytes = n_inputs * (int64_t)(spectrum_floats(n_chans) * sizeof(float));
    return (int)rv_clamp((BATCH_BYTES + bytes / 2) / bytes, RV_FX_LEAST_BATCH, MAX_BATCH);
}

static size_t spectra_bytes(int n_inputs, int n_chans)
{
    return (size_t)((n_inputs + 1) / 2 * 2 * batch_of(n_inputs, n_chans)) *
           spectrum_floats(n_chans) * sizeof(float);
}

size_t rv_fx_cpu_bytes(int n_inputs, int n_chans, bool multiplies)
{
    return 88 * (size_t)n_chans +
           (multiplies ? spectra_bytes(n_inputs, n_chans) + rv_fx_fft_bytes(3 * n_chans) : 0);
}

static bool init_kind(rv_fx_cpu *c, transformer *t, int n_points, bool multiplies)
{
    const size_t room = (size_t)rv_fx_groups(n_points) * RV_FX_LANES + 2 * (size_t)RV_FX_MARGIN;
    const size_t n_parts = n_points == c->n_chans ? 2 : 1;
    if (!(t->parts = rv_buffer_zeroed(2 * n_parts * room * sizeof(float))))
        return false;
    for (size_t i = 0; i < 2; i++) {
        float *re = t->parts + i * n_parts * room + RV_FX_MARGIN;
        t->in[i] = (rv_fx_samples){re, n_parts == 2 ? re + room : NULL, n_points};
    }
    if (!multiplies || rv_fx_is_quick(n_points))
        return !multiplies || rv_fx_fft_init(&t->fft, n_points, c->n_chans);
    t->plan = fftwf_plan_dft_1d(n_points, (fftwf_complex *)c->points, (fftwf_complex *)c->bins,
                                FFTW_FORWARD, FFTW_ESTIMATE);
    return t->plan;
}

rv_fx_cpu *rv_fx_cpu_new(const rv_fx *kernels, int n_inputs, int n_chans, bool multiplies)
{
    size_t longest_bytes = spectrum_floats(2 * n_chans) * sizeof(float);
    rv_fx_cpu *c = malloc(sizeof *c);
    if (!c)
        return NULL;
    *c = (rv_fx_cpu){kernels,
                     n_chans,
                     batch_of(n_inputs, n_chans),
                     spectrum_floats(n_chans),
                     .spectra = multiplies ? rv_buffer_new(spectra_bytes(n_inputs, n_chans)) : NULL,
                     .factors = calloc(rv_folder_factor_floats(2 * n_chans), sizeof *c->factors),
                     .phasors = rv_buffer_new(longest_bytes),
                     .points = rv_buffer_new(longest_bytes),
                     .bins = rv_buffer_new(longest_bytes)};
    if ((c->spectra || !multiplies) && c->factors && c->phasors && c->points && c->bins &&
        init_kind(c, &c->kinds[0], 2 * n_chans, multiplies) &&
        init_kind(c, &c->kinds[1], n_chans, multiplies))
        return c;
    rv_fx_cpu_free(c);
    return NULL;
}

void rv_fx_cpu_free(rv_fx_cpu *c)
{
    if (!c)
        return;
    for (transformer *t = c->kinds; t < c->kinds + 2; t++) {
        rv_fx_fft_free(&t->fft);
        if (t->plan)
            fftwf_destroy_plan(t->plan);
        free(t->parts);
    }
    free(c->spectra);
    free(c->factors);
    free(c->phasors);
    free(c->points);
    free(c->bins);
    free(c);
}

/* These two go through whole groups, in a form that the compiler vectorises. */
static void turn_samples(const float *restrict re, const float *restrict im,
                         const float *restrict phasors, int n_groups, float *restrict points)
{
    static const float zeros[RV_FX_LANES];
    for (size_t g = 0; g < (size_t)n_groups; g++, phasors += RV_FX_GROUP, points += RV_FX_GROUP) {
        const float *x = re + g * RV_FX_LANES, *y = im ? im + g * RV_FX_LANES : zeros;
        for (size_t i = 0; i < RV_FX_LANES; i++) {
            points[2 * i] = x[i] * phasors[i] - y[i] * phasors[RV_FX_LANES + i];
            points[2 * i + 1] = x[i] * phasors[RV_FX_LANES + i] + y[i] * phasors[i];
        }
    }
}

static void turn_bins(const float *restrict bins, const float *restrict phasors, int n_groups,
                      float *restrict out)
{
    for (int g = 0; g < n_groups;
         g++, bins += RV_FX_GROUP, phasors += RV_FX_GROUP, out += RV_FX_GROUP)
        for (size_t i = 0; i < RV_FX_LANES; i++) {
            out[i] = bins[2 * i] * phasors[i] - bins[2 * i + 1] * phasors[RV_FX_LANES + i];
            out[RV_FX_LANES + i] =
                bins[2 * i] * phasors[RV_FX_LANES + i] + bins[2 * i + 1] * phasors[i];
        }
}

static void transform_by_fftw(const rv_fx_cpu *c, fftwf_plan plan, rv_fx_samples in,
                              const rv_fx_segment *s, float *spectrum)
{
    int n_groups = rv_fx_groups(c->n_chans);
    c->kernels->phasors(s->turns, s->step, rv_fx_groups(in.count), c->phasors);
    turn_samples(in.re, in.im, c->phasors, rv_fx_groups(in.count), c->points);
    fftwf_execute(plan);
    memset(c->bins + 2 * (size_t)c->n_chans, 0,
           2 * (size_t)(n_groups * RV_FX_LANES - c->n_chans) * sizeof(float));
    c->kernels->phasors(0, s->slope, n_groups, c->phasors);
    turn_bins(c->bins, c->phasors, n_groups, spectrum);
}

static bool is_all_gap(const rv_fx_band *band, const rv_fx_segment *s, int n_points)
{
    return s->n_gaps == 1 && band->gaps[s->first_gap].first <= s->first &&
           band->gaps[s->first_gap].end - n_points >= s->first;
}

static bool is_tuned(const rv_fx_fft *fft, const rv_fx_segment *s)
{
    return fabs(s->step - fft->step) * fft->n_points < STALE_TURNS;
}

/* `spectra` may be NULL. */
static void run_input(rv_fx_cpu *c, const rv_fx_band *band, int input, rv_span batch,
                      rv_folder *folder, float *spectra)
{
    const rv_fx *k = c->kernels;
    transformer *t = &c->kinds[band->inputs[input].is_complex];
    t->fft.step = NAN; /* so that no result depends on what this thread did before */
    for (int64_t m = batch.first; m < batch.end; m++) {
        const rv_fx_segment *s = &band->segments[(int64_t)input * band->n_segments + m];
        float *spectrum = spectra ? spectra + (size_t)(m - batch.first) * c->stride : NULL;
        if (is_all_gap(band, s, t->in->count)) {
            if (spectrum)
                memset(spectrum, 0, c->stride * sizeof *spectrum);
            continue;
        }
        const bool is_quick = spectrum && !t->plan;
        if (is_quick && !is_tuned(&t->fft, s))
            rv_fx_tune(&t->fft, s->step);
        const bool takes_two = is_quick && k->transform_two && m + 1 < batch.end &&
                               is_tuned(&t->fft, s + 1) && !is_all_gap(band, s + 1, t->in->count);
        for (int i = 0; i <= takes_two; i++) {
            rv_fx_unpack(k, band, input, (int)m + i, t->in[i]);
            if (folder)
                rv_folder_add(folder, k, t->in[i], s[i].first, c->factors);
        }
        if (is_quick)
            (takes_two ? k->transform_two : k->transform)(&t->fft, s, t->in, spectrum, c->stride);
        else if (spectrum)
            transform_by_fftw(c, t->plan, *t->in, s, spectrum);
        m += takes_two;
    }
}

const float *rv_fx_cpu_spectra(rv_fx_cpu *c, const rv_fx_band *band, int input, rv_span segments,
                               size_t *stride)
{
    run_input(c, band, input, segments, NULL, c->spectra);
    *stride = c->stride;
    return c->spectra;
}

void rv_fx_cpu_run(rv_fx_cpu *c, const rv_fx_band *band, rv_folder *folders, float *sums)
{
    int n_even = band->n_inputs + band->n_inputs % 2;
    if (c->spectra)
        memset(sums, 0, rv_fx_sum_floats(band->n_inputs, c->n_chans) * sizeof *sums);
    for (int first = 0, count; first < band->n_segments; first += count) {
        count = RV_MIN(c->batch, band->n_segments - first);
        size_t input_floats = (size_t)count * c->stride;
        for (int i = 0; i < band->n_inputs; i++) {
            rv_folder *folder = folders && folders[i].comb ? &folders[i] : NULL;
            if (folder || c->spectra)
                run_input(c, band, i, (rv_span){first, first + count}, folder,
                          c->spectra ? c->spectra + (size_t)i * input_floats : NULL);
        }
        if (!c->spectra)
            continue;
        memset(c->spectra + (size_t)band->n_inputs * input_floats, 0,
               (size_t)(n_even - band->n_inputs) * input_floats * sizeof(float));
        c->kernels->multiply(&(rv_fx_multiply){c->spectra, c->stride, n_even, count,
                                               rv_fx_groups(c->n_chans), sums});
    }
}
