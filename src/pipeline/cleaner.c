#include "pipeline/cleaner.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/robust.h"

#include <math.h>
#include <stdlib.h>

enum {
    N_CHUNKS = 64, /* in a block */
    PART_BYTES = 256 << 10,
    DITHER_STARTS = 1 << 14, /* so many that few channels share one */
    LEAST_LEVEL = 4,         /* at which rounding adds 1% to the variance */
    USUAL_CLIP_SIGMAS = 6,
    FEWEST_CLIPPED_CHANS = 8,
    MOST_MASKED_BLOCKS = 4, /* after which a channel's past is forgotten */
};

static const double MEMORY_S = 10;      /* of a channel's mean and variance */
static const double JUMP_SIGMAS = 0.25; /* of all the means together, which is followed at once */

int rv_block_times(const rv_spectra_facts *facts)
{
    int times = 4096;
    while (times < 32768 && (int64_t)times * facts->n_chans < 1 << 22 && times < facts->n_samples)
        times *= 2;
    return times;
}

static size_t padded_chans(const rv_spectra *spectra)
{
    return (size_t)rv_ceil_div(spectra->facts.n_chans, 64) * 64;
}

/* A block is read in parts, each of whole chunks, that are measured while they are in cache. */
static size_t part_count(const rv_spectra *spectra)
{
    size_t count = N_CHUNKS;
    while (count > 1 && (size_t)rv_block_times(&spectra->facts) * rv_spectra_stride(spectra) <
                            count * PART_BYTES)
        count /= 2;
    return count;
}

static size_t scratch_bytes_of(const rv_spectra *spectra)
{
    return (rv_spectra_scratch_bytes(spectra,
                                     rv_block_times(&spectra->facts) / (int)part_count(spectra)) |
            63) +
           1;
}

double rv_cleaner_bytes(const rv_spectra *spectra, int n_threads)
{
    int times = rv_block_times(&spectra->facts);
    return (double)times * (double)(rv_spectra_stride(spectra) + 32) +
           (double)padded_chans(spectra) * (12 * N_CHUNKS + 128) +
           n_threads * (double)scratch_bytes_of(spectra);
}

rv_status rv_cleaner_init(rv_cleaner *c, const rv_spectra *spectra, const rv_rfi_options *options,
                          int n_summed, rv_crew *crew, rv_error *err)
{
    size_t times = (size_t)rv_block_times(&spectra->facts), n_chans = padded_chans(spectra);
    size_t scratch_bytes = scratch_bytes_of(spectra);
    *c = (rv_cleaner){spectra,
                      options,
                      crew,
                      (int)times,
                      fmaxf(RV_SUM_SIGMA / sqrtf((float)n_summed), LEAST_LEVEL),
                      .raw = rv_buffer_zeroed(times * rv_spectra_stride(spectra) + RV_SLACK_BYTES),
                      .keeps = rv_buffer_zeroed(times * sizeof(float)),
                      .means = rv_buffer_zeroed(n_chans * sizeof(float)),
                      .gains = rv_buffer_zeroed(n_chans * sizeof(float)),
                      .totals = rv_buffer_zeroed(times * sizeof(float)),
                      .common = rv_buffer_zeroed(times * sizeof(float)),
                      .chans = calloc(n_chans, sizeof *c->chans),
                      .chunk_sums = rv_buffer_zeroed(n_chans * 3 * N_CHUNKS * sizeof(float)),
                      .dither = calloc(DITHER_STARTS + times, sizeof *c->dither),
                      .values = calloc(RV_MAX(times, 4 * n_chans), sizeof *c->values),
                      .scratch = rv_buffer_new((size_t)crew->n_threads * scratch_bytes),
                      .scratch_bytes = scratch_bytes};
    if (!c->raw || !c->keeps || !c->means || !c->gains || !c->totals || !c->common || !c->chans ||
        !c->chunk_sums || !c->dither || !c->values || !c->scratch)
        return rv_out_of_memory(err);
    return rv_mask_listed(c, err);
}

void rv_cleaner_free(rv_cleaner *c)
{
    void *held[] = {c->raw,   c->keeps,      c->means,  c->gains,  c->totals, c->common,
                    c->chans, c->chunk_sums, c->dither, c->values, c->scratch};
    for (int i = 0; i < RV_COUNT(held); i++)
        free(held[i]);
}

static rv_raw_spectra raw_spectra(const rv_cleaner *c, size_t first, int n_times)
{
    return (rv_raw_spectra){c->raw + first * rv_spectra_stride(c->spectra),
                            c->spectra->is_float,
                            c->spectra->facts.n_chans,
                            n_times,
                            c->keeps + first,
                            c->means,
                            c->gains};
}

static void measure_chunk(const rv_cleaner *c, size_t chunk)
{
    size_t n = (size_t)c->block_times / N_CHUNKS, n_chans = padded_chans(c->spectra);
    float *sums = c->chunk_sums + 3 * chunk * n_chans;
    c->crew->kernels->pulsar->measure(&(rv_measure_job){raw_spectra(c, chunk * n, (int)n), sums,
                                                        sums + n_chans, sums + 2 * n_chans,
                                                        c->totals + chunk * n});
}

static rv_status measure_part(void *context, int worker, size_t part, rv_error *err)
{
    (void)worker, (void)err;
    const rv_cleaner *c = context;
    for (size_t each = N_CHUNKS / part_count(c->spectra), i = 0; i < each; i++)
        measure_chunk(c, part * each + i);
    return RV_OK;
}

static rv_status read_part(void *context, int worker, size_t part, rv_error *err)
{
    const rv_cleaner *c = context;
    int64_t n = c->block_times / (int64_t)part_count(c->spectra), within = (int64_t)part * n;
    int64_t first = c->block * c->block_times + within;
    RV_TRY(rv_spectra_read(c->spectra, (rv_span){first, first + n},
                           c->raw + (size_t)within * rv_spectra_stride(c->spectra),
                           c->keeps + within, c->scratch + (size_t)worker * c->scratch_bytes, err));
    return measure_part(context, worker, part, err);
}

/* Gives how many have any spectra. */
static int sum_chunks(rv_cleaner *c)
{
    const size_t n = (size_t)c->block_times / N_CHUNKS, n_chans = (size_t)c->spectra->facts.n_chans;
    double *restrict sums = c->values, *restrict squares = sums + n_chans,
                     *restrict slow = squares + n_chans, *restrict pairs = slow + n_chans;
    int n_chunks = c->n_kept = 0, n_pairs = 0;
    memset(c->values, 0, 4 * n_chans * sizeof *c->values);
    for (size_t chunk = 0, stride = padded_chans(c->spectra); chunk < N_CHUNKS; chunk++) {
        const float *own = c->chunk_sums + 3 * chunk * stride;
        int count = 0;
        for (size_t t = chunk * n; t < (chunk + 1) * n; t++)
            count += c->keeps[t] > 0;
        const double share = count ? 1.0 / count : 0;
        for (size_t i = 0; i < n_chans; i++) {
            sums[i] += own[i];
            squares[i] += own[stride + i];
            slow[i] += (double)own[i] * own[i] * share;
            pairs[i] += own[2 * stride + i];
        }
        c->n_kept += count;
        n_pairs += count / 4 * 2;
        n_chunks += count > 0;
    }
    for (size_t i = 0; i < n_chans; i++) {
        rv_chan_state *chan = &c->chans[i];
        double offset = chan->offset = sums[i] / RV_MAX(c->n_kept, 1),
               variance = squares[i] / RV_MAX(c->n_kept, 1) - offset * offset;
        chan->block_variance = variance > 1e-5 * offset * offset && variance > 1e-30 ? variance : 0;
        chan->redness = n_chunks > 1 && variance > 0
                            ? (slow[i] - offset * sums[i]) / (n_chunks - 1) / variance
                            : 1;
        chan->likeness =
            n_pairs > 0 && variance > 0 ? (pairs[i] / n_pairs - offset * offset) / variance : 0;
    }
    return n_chunks;
}

static rv_status measure(rv_cleaner *c, rv_chore *chore, int *n_chunks, rv_error *err)
{
    RV_TRY(rv_crew_share(c->crew, part_count(c->spectra), chore, c, err));
    *n_chunks = sum_chunks(c);
    return RV_OK;
}

/* Gives whether any channel has been masked or unmasked. */
static bool set_gains(rv_cleaner *c)
{
    bool has_changed = false;
    for (int i = 0; i < c->spectra->facts.n_chans; i++) {
        const rv_chan_state *chan = &c->chans[i];
        has_changed |= chan->is_masked != (c->gains[i] == 0);
        c->gains[i] = chan->is_masked ? 0 : (float)(c->level / sqrt(chan->variance));
    }
    return has_changed;
}

/* A channel with no past takes the block's mean and variance. Gives whether any mean has moved so
 * far that its variance should be measured again. */
static bool adopt(rv_cleaner *c)
{
    bool has_moved = false;
    for (int i = 0; i < c->spectra->facts.n_chans; i++) {
        rv_chan_state *chan = &c->chans[i];
        float mean = (float)(c->means[i] + chan->offset);
        if (chan->weight > 0)
            continue;
        chan->variance = chan->block_variance;
        if (mean != c->means[i] && chan->offset * chan->offset > 1e-6 * chan->variance) {
            c->means[i] = mean;
            has_moved = true;
        }
    }
    return has_moved;
}

/* Gives whether any spectrum was clipped. */
static bool clip(rv_cleaner *c)
{
    double sigmas = c->options->clip_sigmas > 0 ? c->options->clip_sigmas : USUAL_CLIP_SIGMAS;
    int n = 0, n_clipped = 0;
    if (c->spectra->facts.n_chans < FEWEST_CLIPPED_CHANS || isinf(sigmas) || c->n_kept == 0)
        return false;
    for (int t = 0; t < c->block_times; t++)
        if (c->keeps[t] > 0)
            c->values[n++] = c->totals[t];
    rv_spread usual = rv_robust_spread(c->values, n);
    for (int t = 0; usual.sigma > 0 && t < c->block_times; t++) {
        if (c->keeps[t] > 0 && fabs(c->totals[t] - usual.centre) > sigmas * usual.sigma) {
            c->keeps[t] = 0;
            n_clipped++;
        }
    }
    c->n_clipped += n_clipped;
    return n_clipped > 0;
}

static void remember(rv_cleaner *c)
{
    const int n_chans = c->spectra->facts.n_chans;
    double jump = 0, most = fmax(MEMORY_S / c->spectra->facts.sample_s, 2.0 * c->block_times);
    int n_used = 0;
    for (rv_chan_state *chan = c->chans; chan < c->chans + n_chans; chan++) {
        chan->is_masked |= chan->block_variance == 0;
        n_used += !chan->is_masked;
        jump += chan->is_masked ? 0 : chan->offset / sqrt(chan->variance);
    }
    for (int i = 0; i < n_chans; i++) {
        rv_chan_state *chan = &c->chans[i];
        chan->n_masked = chan->is_masked ? chan->n_masked + 1 : 0;
        if (chan->n_masked >= MOST_MASKED_BLOCKS || fabs(jump) > JUMP_SIGMAS * n_used)
            chan->weight = chan->n_masked = 0;
        if (chan->is_masked)
            continue;
        chan->weight = fmin(chan->weight + c->n_kept, most);
        c->means[i] += (float)(chan->offset * c->n_kept / chan->weight);
        chan->variance += (chan->block_variance - chan->variance) * c->n_kept / chan->weight;
    }
    c->n_masked += (double)(n_chans - n_used) * c->n_kept;
}

static rv_status find_common(rv_cleaner *c, rv_error *err)
{
    int n_used = 0;
    RV_TRY(rv_crew_share(c->crew, part_count(c->spectra), measure_part, c, err));
    for (int i = 0; i < c->spectra->facts.n_chans; i++)
        n_used += c->gains[i] > 0;
    for (int t = 0; t < c->block_times; t++)
        c->common[t] = c->totals[t] / (float)RV_MAX(n_used, 1);
    return RV_OK;
}

static void shake_dither(rv_cleaner *c)
{
    uint64_t state = rv_random_stream(1, (uint64_t)c->block);
    for (int i = 0; i < DITHER_STARTS + c->block_times; i += 8) {
        int8_t bytes[8];
        memcpy(bytes, &(uint64_t){rv_random(&state)}, sizeof bytes);
        for (int k = 0; k < 8; k++)
            c->dither[i + k] = ((float)bytes[k] + 0.5f) / 256;
    }
}

rv_status rv_cleaner_load(rv_cleaner *c, int64_t block, rv_error *err)
{
    int n_chunks;
    c->block = block;
    if (block == 0 || c->level < RV_SUM_SIGMA) /* a lone channel is rounded finely enough */
        shake_dither(c);
    RV_TRY(measure(c, read_part, &n_chunks, err));
    c->n_lost +=
        (double)rv_clamp(c->spectra->facts.n_samples - block * c->block_times, 0, c->block_times) -
        c->n_kept;
    if (c->n_kept == 0)
        return RV_OK;
    for (int i = 0; i < 3 && adopt(c); i++)
        RV_TRY(measure(c, measure_part, &n_chunks, err));
    rv_mask_outliers(c, n_chunks);
    if (set_gains(c))
        RV_TRY(measure(c, measure_part, &n_chunks, err));
    if (clip(c))
        RV_TRY(measure(c, measure_part, &n_chunks, err));
    remember(c);
    set_gains(c);
    return c->options->subtracts_zero_dm ? find_common(c, err) : RV_OK;
}

void rv_cleaner_rows(const rv_cleaner *c, int first_chan, int n_chans, rv_span times, int16_t *rows,
                     size_t stride)
{
    int dither_from[RV_MAX_STRIP_CHANS];
    for (int i = 0; i < n_chans; i++)
        dither_from[i] =
            (int)(rv_random_stream((uint64_t)c->block, (uint64_t)first_chan + (uint64_t)i) %
                  DITHER_STARTS);
    c->crew->kernels->pulsar->normalise(&(rv_normalise_job){
        raw_spectra(c, (size_t)times.first, (int)(times.end - times.first)), first_chan, n_chans,
        c->common + times.first, c->dither + times.first, dither_from, rows, stride});
}

json_t *rv_cleaner_json(const rv_cleaner *c)
{
    double n = (double)c->spectra->facts.n_samples;
    return json_pack("{sf sf sf sb}", "lost_fraction", c->n_lost / n, "clipped_fraction",
                     c->n_clipped / n, "masked_fraction",
                     c->n_masked / n / c->spectra->facts.n_chans, "zero_dm",
                     c->options->subtracts_zero_dm);
}
