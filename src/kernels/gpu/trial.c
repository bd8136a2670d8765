#include "kernels/gpu/trial.h"

#include "base/arith.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>

size_t rv_trial_bit(const rv_trial *t, int input, int chan, int64_t time)
{
    const rv_block *block = &t->block;
    return block->first_bit + (size_t)t->inputs[input].position * block->position_bits +
           (size_t)chan * block->chan_bits + (size_t)time * block->time_bits;
}

static rv_coding coding_of(const rv_trial_shape *shape)
{
    rv_coding coding = {.bits = shape->bits,
                        .is_complex = shape->spectrum_samples != 2 * shape->native_chans};
    for (int code = 0; code < 1 << shape->bits; code++) {
        float level = (float)(code - (1 << (shape->bits - 1)));
        coding.levels[code] = shape->levels == RV_TRIAL_OFFSET ? level
                              : shape->bits == 1               ? 2 * level + 1
                                                               : 1.37f * (level + 0.5f);
    }
    if (shape->levels == RV_TRIAL_SIGNED)
        rv_coding_set_twos_complement(&coding);
    return coding;
}

/* Inputs lie side by side, as the MWA's do, for the matrix kernel, and else apart, as VDIF's do. */
static void lay_out_block(rv_trial *t, int64_t n_samples)
{
    size_t sample_bits = (size_t)rv_coding_sample_bits(&t->coding);
    size_t n_inputs = (size_t)t->job.shape.n_inputs, n_chans = (size_t)t->job.block_chans;
    bool adjacent = t->job.shape.lanes == RV_ACROSS_INPUTS;
    t->block =
        (rv_block){.first_bit = sample_bits % 8, .n_samples = n_samples, .losses = t->losses};
    int margin = t->job.n_taps ? ((t->job.n_taps - 1) * t->job.spectrum_samples + 1) / 2 : 0;
    n_samples += 2 * (int64_t)margin;
    t->block.chan_bits = sample_bits * (adjacent ? n_inputs : 1);
    t->block.time_bits = t->block.chan_bits * n_chans;
    t->block.position_bits = adjacent ? sample_bits : t->block.time_bits * (size_t)n_samples;
    t->job.block_bytes =
        (t->block.first_bit + sample_bits * n_inputs * n_chans * (size_t)n_samples + 7) / 8;
    t->block.first_bit += (size_t)margin * t->block.time_bits;
}

static void lose_some(rv_trial *t, uint64_t *state)
{
    int flip = rv_coding_flip(&t->coding), sample_bits = rv_coding_sample_bits(&t->coding);
    for (int group = 1; group < RV_TRIAL_GROUPS; group++) {
        int chan = rv_random_below(state, t->job.block_chans);
        int first = rv_random_below(state, (int)t->block.n_samples);
        int count = 1 + rv_random_below(state, (int)t->block.n_samples - first);
        rv_loss loss = {group, chan, t->job.block_chans, .samples = {first, first + count}};
        t->losses[t->block.n_losses++] = loss;
        for (int i = group; flip >= 0 && i < t->job.shape.n_inputs; i += RV_TRIAL_GROUPS)
            for (int c = loss.first_chan; c < loss.end_chan; c++)
                for (int time = first; time < first + count; time++)
                    memset(t->block.data + rv_trial_bit(t, i, c, time) / 8, flip,
                           (size_t)sample_bits / 8);
    }
}

static void fill(rv_trial *t, const rv_trial_shape *shape, uint64_t seed)
{
    uint64_t state = rv_random_stream(seed, 0), word = 0;
    for (size_t i = 0; i < t->job.block_bytes; i++, word >>= 8) {
        word = i % 8 ? word : rv_random(&state);
        t->block.data[i] = !shape->is_extreme ? (uint8_t)word : shape->bits == 8 ? 0x80 : 0x88;
    }
    for (int i = 0; i < shape->n_inputs; i++)
        t->inputs[i] = (rv_input){.position = i, .loss_group = i % RV_TRIAL_GROUPS};
    for (int i = 0; shape->has_gains && i < 2 * shape->n_integrations * t->job.shape.n_chans *
                                                shape->average * shape->n_inputs;
         i++)
        t->gains[i] = 2 * rv_random_unit(&state) - 1;
    if (shape->has_losses)
        lose_some(t, &state);
}

static void choose_products(rv_trial *t, bool triangular)
{
    size_t count = 0;
    for (int a = 0; a < t->job.shape.n_inputs; a++) {
        for (int b = 0; b < (triangular ? a + 1 : t->job.shape.n_inputs); b++, count++) {
            size_t index = rv_sums_index(t->job.shape, RV_MAX(a, b), RV_MIN(a, b));
            t->picks[count] = rv_pick(index, a, b);
            t->pairs[count] = (uint32_t)(count % (size_t)rv_triangle(RV_TRIAL_GROUPS));
        }
    }
}

static rv_status make_filterbank(rv_trial *t, const rv_trial_shape *shape, uint64_t seed,
                                 rv_error *err)
{
    int length = t->job.spectrum_samples,
        n_phases = shape->n_integrations * shape->n_bands * shape->n_inputs;
    assert(length > 1);
    t->job.terms = t->terms = calloc((size_t)shape->native_chans, sizeof *t->terms);
    t->job.taps = t->taps = calloc((size_t)shape->n_taps * (size_t)length, sizeof *t->taps);
    t->unit.phases = t->phases = calloc((size_t)n_phases, sizeof *t->phases);
    t->job.has_phases = true;
    if (!t->terms || !t->taps || !t->phases)
        return rv_out_of_memory(err);
    for (int i = 0; i < shape->native_chans; i++)
        t->terms[i] = (rv_gpu_term){rv_random_below(&seed, length), (float)rv_random_unit(&seed),
                                    1e4 * (i - 5)};
    for (int i = 0; i < shape->n_taps * length; i++)
        t->taps[i] = (float)rv_random_unit(&seed) - 0.5f;
    for (int i = 0; i < n_phases; i++)
        t->phases[i] = (rv_gpu_phase){rv_random_unit(&seed), 1e-4 * rv_random_unit(&seed)};
    return RV_OK;
}

rv_status rv_trial_init(rv_trial *t, const rv_trial_shape *shape, bool triangular, uint64_t seed,
                        rv_error *err)
{
    int n = shape->n_inputs, band_chans = (int)rv_ceil_div(shape->native_chans, shape->average);
    int chans_per_band = shape->spectrum_samples ? 1 : shape->native_chans;
    *t = (rv_trial){.coding = coding_of(shape)};
    t->job = (rv_gpu_job){.coding = &t->coding,
                          .n_loss_groups = RV_TRIAL_GROUPS,
                          .block_chans = shape->n_bands * chans_per_band,
                          .spectrum_samples = RV_MAX(shape->spectrum_samples, 1),
                          .native_chans = shape->native_chans,
                          .average = shape->average,
                          .band_chans = band_chans,
                          .tile_integrations = shape->n_integrations,
                          .max_spectra = shape->n_spectra,
                          .shape = {shape->lanes, n, shape->n_bands * band_chans},
                          .has_gains = shape->has_gains,
                          .n_taps = shape->n_taps,
                          .pass_chans = shape->n_bands * band_chans,
                          .n_rows = triangular ? 1 : n,
                          .row_products = triangular ? (int)rv_triangle(n) : n,
                          .scale = 1,
                          .is_double = !triangular};
    /* Of several integrations, the first and the last are cut short. */
    int n_cut = shape->n_integrations > 1 ? shape->n_spectra / 3 : 0;
    lay_out_block(t, (int64_t)(shape->n_integrations * shape->n_spectra - 2 * n_cut) *
                         t->job.spectrum_samples);
    for (int band = 0; band < shape->n_bands; band++)
        t->band_starts[band] = (shape->n_bands - 1 - band) * chans_per_band;

    size_t n_products = (size_t)t->job.n_rows * (size_t)t->job.row_products;
    size_t n_chans = (size_t)t->job.shape.n_chans;
    t->value_bytes = n_products * n_chans * (size_t)shape->n_integrations * 2 *
                     (t->job.is_double ? sizeof(double) : sizeof(float));
    t->job.inputs = t->inputs = calloc((size_t)n, sizeof *t->inputs);
    t->job.picks = t->picks = calloc(n_products, sizeof *t->picks);
    t->job.pairs = t->pairs = calloc(n_products, sizeof *t->pairs);
    t->gains = calloc((size_t)shape->n_integrations * n_chans * (size_t)shape->average * (size_t)n,
                      2 * sizeof *t->gains);
    t->unit = (rv_gpu_unit){&t->block, t->band_starts,   0,        shape->n_integrations,
                            -n_cut,    shape->n_spectra, t->gains, NULL};
    if (!t->inputs || !t->picks || !t->pairs || !t->gains)
        return rv_out_of_memory(err);
    void *data;
    RV_TRY(rv_gpu_pinned(&data, t->job.block_bytes, err));
    t->block.data = data;
    RV_TRY(rv_gpu_pinned(&t->values, t->value_bytes, err));
    fill(t, shape, seed);
    choose_products(t, triangular);
    return shape->n_taps ? make_filterbank(t, shape, seed, err) : RV_OK;
}

void rv_trial_free(rv_trial *t)
{
    rv_gpu_unpin(t->block.data);
    rv_gpu_unpin(t->values);
    free(t->inputs);
    free(t->picks);
    free(t->pairs);
    free(t->gains);
    free(t->terms);
    free(t->phases);
    free(t->taps);
}
