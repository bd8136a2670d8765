#include "kernels/check_fx.h"

#include "base/arith.h"
#include "base/random.h"
#include "kernels/check.h"

#include <stdlib.h>

enum { MAX_TIME_BITS = 64, MAX_FOLDED = 700 };

static rv_fx_input random_input(uint64_t *state)
{
    rv_fx_input input = {.bits = 1 << rv_random_below(state, 4)};
    input.is_complex = rv_random_below(state, 2);
    input.conjugates = rv_random_below(state, 2);
    size_t sample_bits = (size_t)input.bits * (input.is_complex ? 2 : 1);
    size_t time_bits = sample_bits << rv_random_below(state, 4);
    input.time_bits = RV_MIN(time_bits, MAX_TIME_BITS);
    input.first_bit = sample_bits * (size_t)rv_random_below(state, 8);
    input.flip = rv_random_below(state, 2) << (input.bits - 1);
    for (int code = 0; code < 4; code++)
        input.levels[code] =
            (rv_signed_unit(state) / 8 - 0.5f) * (float)(1 << input.bits) + (float)code;
    return input;
}

rv_status rv_fx_trial_init(rv_fx_trial *trial, int n_inputs, int n_chans, uint64_t *state,
                           rv_error *err)
{
    trial->data_bytes = (size_t)(4 * n_chans + 2) * MAX_TIME_BITS / 8 + RV_FX_SLACK_BYTES;
    trial->data = malloc(trial->data_bytes);
    trial->sums = calloc(rv_fx_sum_floats(n_inputs, n_chans), sizeof *trial->sums);
    if (!trial->data || !trial->sums)
        return rv_out_of_memory(err);
    for (size_t i = 0; i < trial->data_bytes; i++)
        trial->data[i] = (uint8_t)rv_random(state);
    trial->band =
        (rv_fx_band){trial->data, trial->inputs,        trial->segments,       trial->gaps,
                     n_inputs,    RV_FX_TRIAL_SEGMENTS, RV_COUNT(trial->gaps), n_chans};
    trial->gaps[0] = (rv_fx_gap){INT32_MIN, 0};
    trial->gaps[1] = (rv_fx_gap){n_chans / 2, n_chans / 2 + 1 + rv_random_below(state, n_chans)};
    for (int i = 0; i < n_inputs; i++)
        trial->inputs[i] = random_input(state);
    for (int i = 0; i < n_inputs * RV_FX_TRIAL_SEGMENTS; i++) {
        rv_fx_segment *s = &trial->segments[i];
        *s = (rv_fx_segment){.n_gaps = i % 2 * 2, .turns = rv_signed_unit(state) / 2};
        s->step = i % RV_FX_TRIAL_SEGMENTS == 1 ? s[-1].step : rv_random_unit(state);
        s->slope = rv_signed_unit(state) / (float)(2 * n_chans);
        s->first = s->n_gaps ? -rv_random_below(state, 9) : rv_random_below(state, 2 * n_chans);
    }
    return RV_OK;
}

void rv_fx_trial_free(rv_fx_trial *trial)
{
    free(trial->data);
    free(trial->sums);
}

static bool transform_input(const rv_fx *set, const rv_fx_band *band, int input, float *spectra,
                            size_t stride)
{
    int n_points = rv_fx_points(&band->inputs[input], band->n_chans);
    rv_fx_fft fft;
    const size_t n = (size_t)n_points;
    float *parts = calloc(4 * n, sizeof *parts);
    bool ready = rv_fx_fft_init(&fft, n_points, band->n_chans) && parts;
    const rv_fx *own = rv_fx_is_quick(n_points) ? set : rv_kernels_c.fx;
    for (int t = 0, count; ready && t < band->n_segments; t += count) {
        const int index = input * band->n_segments + t;
        rv_fx_samples in[2];
        count = t == 0 && own->transform_two ? 2 : 1;
        for (int i = 0; i < count; i++) {
            float *re = parts + 2 * n * (size_t)i;
            in[i] = (rv_fx_samples){re, band->inputs[input].is_complex ? re + n : NULL, n_points};
            rv_fx_unpack(set, band, input, t + i, in[i]);
        }
        rv_fx_tune(&fft, band->segments[index].step);
        (count == 2 ? own->transform_two : own->transform)(
            &fft, &band->segments[index], in, spectra + (size_t)index * stride, stride);
    }
    rv_fx_fft_free(&fft);
    free(parts);
    return ready;
}

static rv_status correlate(const rv_fx *set, const rv_fx_band *band, float *sums, rv_error *err)
{
    int n_inputs = band->n_inputs + band->n_inputs % 2, n_groups = rv_fx_groups(band->n_chans);
    size_t stride = (size_t)(n_groups + 1) * RV_FX_GROUP;
    float *spectra = calloc((size_t)n_inputs * (size_t)band->n_segments * stride, sizeof *spectra);
    bool ready = spectra && sums;
    for (int input = 0; ready && input < band->n_inputs; input++)
        ready = transform_input(set, band, input, spectra, stride);
    if (ready)
        set->multiply(
            &(rv_fx_multiply){spectra, stride, n_inputs, band->n_segments, n_groups, sums});
    free(spectra);
    return ready ? RV_OK : rv_out_of_memory(err);
}

/* Each pair by itself, since inputs differ in level. */
static rv_status compare_pair(const rv_fx_trial *trial, const float *want, int a, int b,
                              rv_error *err)
{
    size_t stride = rv_fx_pair_count(trial->band.n_inputs) * RV_FX_GROUP;
    size_t end = rv_fx_sum_floats(trial->band.n_inputs, trial->band.n_chans);
    for (size_t at = rv_fx_pair(a, b) * RV_FX_GROUP; at < end; at += stride)
        RV_TRY(rv_floats_agree("VLBI sums", trial->sums + at, want + at, RV_FX_GROUP, 3e-4f, err));
    return RV_OK;
}

rv_status rv_fx_trial_judge(const rv_fx_trial *trial, rv_error *err)
{
    const rv_fx_band *band = &trial->band;
    float *want = calloc(rv_fx_sum_floats(band->n_inputs, band->n_chans), sizeof *want);
    rv_status st = correlate(rv_kernels_c.fx, band, want, err);
    for (int a = 0; a < band->n_inputs; a++)
        for (int b = 0; st == RV_OK && b <= a; b++)
            st = compare_pair(trial, want, a, b, err);
    free(want);
    return st;
}

static rv_status check_band(const rv_fx *set, int n_chans, uint64_t *state, rv_error *err)
{
    rv_fx_trial trial;
    int n_inputs = n_chans > 1024 ? 2 : 1 + rv_random_below(state, RV_FX_TRIAL_INPUTS);
    rv_status st = rv_fx_trial_init(&trial, n_inputs, n_chans, state, err);
    if (st == RV_OK)
        st = correlate(set, &trial.band, trial.sums, err);
    if (st == RV_OK)
        st = rv_fx_trial_judge(&trial, err);
    rv_fx_trial_free(&trial);
    return st;
}

static rv_status check_fold(const rv_fx *set, uint64_t *state, rv_error *err)
{
    float parts[2][MAX_FOLDED + 2 * RV_FX_MARGIN] = {{0}}, factors[64], bins[2][2 * 320] = {{0}};
    rv_fx_fold job = {.in.re = parts[0] + RV_FX_MARGIN, .factors = factors};
    job.in.im = rv_random_below(state, 2) ? parts[1] + RV_FX_MARGIN : NULL;
    job.in.count = 1 + rv_random_below(state, MAX_FOLDED);
    job.period = RV_FX_MARGIN * (1 + rv_random_below(state, 10));
    job.phase = rv_random_below(state, job.period);
    for (int j = 0; j < 2 * job.in.count; j++)
        parts[j % 2][RV_FX_MARGIN + j / 2] = rv_signed_unit(state);
    for (int i = 0; i < RV_COUNT(factors); i++)
        factors[i] = rv_signed_unit(state);
    for (int side = 0; side < 2; side++) {
        job.bins = bins[side];
        (side ? rv_kernels_c.fx : set)->fold(&job);
    }
    RV_TRY(rv_floats_agree("tone folding", bins[0], bins[1], RV_COUNT(bins[0]), 1e-5f, err));

    double turns = 1e3 * rv_signed_unit(state), step = rv_signed_unit(state);
    for (int side = 0; side < 2; side++)
        (side ? rv_kernels_c.fx : set)->phasors(turns, step, 40, bins[side]);
    return rv_floats_agree("phasors", bins[0], bins[1], RV_COUNT(bins[0]), 1e-5f, err);
}

rv_status rv_check_fx(const rv_kernels *set, uint64_t seed, int n_trials, rv_error *err)
{
    static const int sizes[] = {64, 128, 256, 512, 1024, 4096, 32, 45, 8192, 64, 128, 32, 100};
    for (int number = 0; number < n_trials; number++) {
        uint64_t state = rv_random_stream(seed, (uint64_t)number);
        RV_TRY(check_band(set->fx, sizes[number % RV_COUNT(sizes)], &state, err));
        RV_TRY(check_fold(set->fx, &state, err));
    }
    return RV_OK;
}
