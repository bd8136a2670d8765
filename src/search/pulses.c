/* Each series has a running mean and variance, found without its outliers. A level of boxcars is
 * taken to be white unless it is shown to vary by more, which keeps red noise from passing for wide
 * pulses and leaves the significance in white noise exact. */
#include "search/pulses.h"

#include "base/arith.h"
#include "base/chance.h"
#include "base/robust.h"

#include <math.h>
#include <stdlib.h>

enum { FEWEST_MEASURED = 32, LEVEL_MEMORY = 4096 /* sums */ };
static const double MEMORY_S = 4,
                    CLIPPED_VARIANCE = 0.99501; /* of a Gaussian, under RV_BOXCAR_CLIP */
static const double JUMP_SIGMAS = 0.25;         /* of the mean, which is followed at once */

struct rv_series_noise {
    double mean, variance, weight;
    float powers[RV_MAX_LEVELS], counts[RV_MAX_LEVELS]; /* the first are in units of white noise */
    float excesses[RV_MAX_LEVELS];                      /* of variance, less 1 */
    float tails[RV_MAX_LEVELS][RV_BOXCAR_TAIL];
};

static int widest_of(const rv_search_plan *plan, int stage)
{
    return RV_MAX(plan->widest >> stage, 1);
}

static int level_count(const rv_search_plan *plan, int stage)
{
    int n = 1;
    while (widest_of(plan, stage) >> n >= RV_BOXCAR_NARROWEST &&
           plan->block_times >> stage >> n > 0)
        n++;
    return n;
}

static size_t peak_bytes(const rv_search_plan *plan)
{
    return (size_t)(rv_group_trials(plan) * rv_boxcar_cells(plan->block_times, RV_MAX_LEVELS)) *
           sizeof(float);
}

static size_t scratch_bytes(const rv_search_plan *plan)
{
    return (size_t)(plan->crew.devices.n_gpus ? rv_group_trials(plan) : 1) *
           (size_t)(2 * plan->block_times + 8 * RV_BOXCAR_CELL) * sizeof(float);
}

double rv_pulse_finder_bytes(const rv_search_plan *plan, int n_trials, int n_threads)
{
    size_t each =
        peak_bytes(plan) + scratch_bytes(plan) +
        (size_t)rv_group_trials(plan) * (sizeof(rv_boxcar_row) + sizeof(rv_boxcar_outcome));
    return (double)n_trials * sizeof(rv_series_noise) + n_threads * (double)each;
}

rv_status rv_pulse_finder_init(rv_pulse_finder *f, rv_search_plan *plan, rv_hits *hits, int first,
                               int end, rv_error *err)
{
    size_t n_rows = (size_t)rv_group_trials(plan);
    *f = (rv_pulse_finder){plan, hits, first, calloc((size_t)(end - first), sizeof *f->noises),
                           .gap_end = INT64_MIN};
    RV_TRY(rv_crew_mirrors(&plan->crew, &f->rows, n_rows * sizeof(rv_boxcar_row), err));
    RV_TRY(rv_crew_mirrors(&plan->crew, &f->outcomes, n_rows * sizeof(rv_boxcar_outcome), err));
    RV_TRY(rv_crew_mirrors(&plan->crew, &f->peaks, peak_bytes(plan), err));
    RV_TRY(rv_crew_mirrors(&plan->crew, &f->scratch, scratch_bytes(plan), err));
    return f->noises ? RV_OK : rv_out_of_memory(err);
}

void rv_pulse_finder_free(rv_pulse_finder *f)
{
    rv_mirror *mirrors[] = {f->rows, f->outcomes, f->peaks, f->scratch};
    for (int i = 0; f->plan && i < RV_COUNT(mirrors); i++)
        rv_crew_free_mirrors(&f->plan->crew, mirrors[i]);
    free(f->noises);
}

void rv_pulse_finder_heed(rv_pulse_finder *f, const rv_cleaner *cleaner)
{
    int64_t first = cleaner->block * cleaner->block_times;
    int64_t length = RV_MIN(cleaner->block_times, cleaner->spectra->facts.n_samples - first);
    if (cleaner->n_kept < 0.95 * (double)length)
        f->gap_end = first + length;
}

/* Starts from `*mean` and `*variance`. Gives how many samples they now rest on. */
static double measure(const rv_pulsar_steps *cpu, const int16_t *series, int count, double *mean,
                      double *variance)
{
    enum { MOST_ROUNDS = 12 };
    double n_used = 0;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        double before = *variance;
        rv_trimmed_sums m =
            cpu->moments(series, count, (float)*mean, (float)(RV_TRIM_SIGMAS * sqrt(before)));
        if (m.count < FEWEST_MEASURED && round < 4) {
            *variance *= 16;
            continue;
        }
        if ((n_used = m.count) < FEWEST_MEASURED)
            return 0;
        double shift = m.sum / m.count;
        *mean += shift;
        *variance = fmax(m.squares / m.count - shift * shift, 1) / RV_TRIMMED_VARIANCE;
        if (fabs(*variance / before - 1) < (round ? 0.01 : 0.1) && shift * shift < 0.01 * before)
            break;
    }
    return n_used;
}

/* Near a gap a series lacks some of its channels, which must not lower its noise. */
static void follow_noise(const rv_pulse_finder *f, const rv_trial *trial, rv_series_noise *noise,
                         const int16_t *series, int count, bool is_near_gap)
{
    const rv_search_plan *plan = f->plan;
    const double nominal = fmax(RV_SUM_SIGMA * RV_SUM_SIGMA, 16.0 * plan->spectra.facts.n_chans);
    noise->variance = noise->weight > 0 ? noise->variance : nominal;
    double mean = noise->mean, variance = noise->variance;
    double n = measure(plan->crew.kernels->pulsar, series, count, &mean, &variance);
    if (n == 0)
        return;
    variance = is_near_gap ? fmax(variance, noise->variance) : variance;
    double most = fmax(MEMORY_S / rv_stage_sample_s(plan, trial->stage),
                       16.0 * RV_MAX(widest_of(plan, trial->stage), 1024));
    noise->weight = fmin(noise->weight + n, fmax(most, n));
    bool has_jumped = fabs(mean - noise->mean) > (JUMP_SIGMAS + 4 / sqrt(n)) * sqrt(variance);
    bool has_risen = variance > noise->variance * (1 + 5 * sqrt(2 / n));
    noise->mean += (mean - noise->mean) * (has_jumped ? 1 : n / noise->weight);
    noise->variance += (variance - noise->variance) * (has_risen ? 1 : n / noise->weight);
}

static void set_scales(rv_boxcar_row *row, const rv_series_noise *noise, int n_levels)
{
    for (int level = 0; level < n_levels; level++)
        row->scales[level] =
            1 / sqrtf((float)noise->variance * (float)(1 << level) * (1 + noise->excesses[level]));
}

static void start_row(const rv_pulse_finder *f, const rv_series_block *block, int index,
                      int n_levels, rv_boxcar_row *row)
{
    const rv_trial *trial = &f->plan->trials[block->first + index];
    rv_series_noise *noise = &f->noises[block->first + index - f->first];
    row->first = (int)rv_clamp(trial->sweep - block->first_time, 0, block->n_times);
    row->end = (int)rv_clamp(trial->sweep + rv_trial_samples(f->plan, trial) - block->first_time,
                             row->first, block->n_times);
    follow_noise(f, trial, noise,
                 (const int16_t *)block->series->host + (size_t)index * block->stride + row->first,
                 row->end - row->first,
                 block->first_time - trial->sweep < f->gap_end >> trial->stage);
    row->mean = (float)noise->mean;
    set_scales(row, noise, n_levels);
    memcpy(row->tails, noise->tails, (size_t)n_levels * sizeof *row->tails);
}

/* Gives whether a level has turned out so much noisier that the block should be searched again.
 * With `keeps`, it counts the block in, and never says so. */
static bool weigh_levels(rv_series_noise *noise, const rv_boxcar_row *row,
                         const rv_boxcar_outcome *outcome, int n_levels, bool keeps)
{
    bool has_risen = false;
    for (int level = 0; level < n_levels && row->end > row->first; level++) {
        float n = (float)(row->end - row->first) / (float)(1 << level);
        float used = 1 + noise->excesses[level];
        float old = fminf(1, fmaxf(LEVEL_MEMORY - n, 0) / (noise->counts[level] + 1e-9f));
        float power =
            old * noise->powers[level] + outcome->powers[level] * used / (float)CLIPPED_VARIANCE;
        float count = old * noise->counts[level] + n;
        float excess = fmaxf(power / (count + 3 * sqrtf(2 * count) + RV_BOXCAR_CLIP), 1);
        has_risen |= excess > 1.1f * used;
        if (keeps || excess > 1.1f * used)
            noise->excesses[level] = excess - 1;
        if (keeps) {
            noise->powers[level] = power;
            noise->counts[level] = count;
        }
    }
    return has_risen;
}

static void report_peaks(const rv_pulse_finder *f, const rv_series_block *block, int index,
                         int n_levels, const float *peaks)
{
    const rv_trial *trial = &f->plan->trials[block->first + index];
    const float least = f->hits->least;
    for (int level = 0; level < n_levels; level++) {
        for (int cell = 0, n = rv_boxcar_cells(block->n_times >> level, 1); cell < n;
             cell++, peaks++) {
            if (*peaks < least)
                continue;
            int64_t width = (int64_t)(rv_place_of(*peaks) / RV_BOXCAR_CELL) << level;
            int64_t end =
                block->first_time +
                ((cell * RV_BOXCAR_CELL + rv_place_of(*peaks) % RV_BOXCAR_CELL + 1) << level);
            rv_hits_add(f->hits,
                        &(rv_hit){*peaks, block->first + index,
                                  .pulse = {(end - width - trial->sweep) * (1 << trial->stage),
                                            width << trial->stage}});
        }
    }
}

void rv_find_pulses(rv_pulse_finder *f, int worker, const rv_series_block *block)
{
    enum { MOST_ROUNDS = 6 };
    rv_runner *runner = &f->plan->crew.runners[worker];
    const int stage = f->plan->trials[block->first].stage, n_levels = level_count(f->plan, stage),
              n_rows = block->end - block->first;
    const size_t n_cells = (size_t)rv_boxcar_cells(block->n_times, n_levels);
    rv_series_noise *noises = f->noises + (block->first - f->first);
    rv_boxcar_row *rows = f->rows[worker].host;
    const rv_boxcar_outcome *outcomes = f->outcomes[worker].host;
    for (int i = 0; i < n_rows; i++)
        start_row(f, block, i, n_levels, &rows[i]);
    for (int round = 0, low = 0, high = n_rows; low < high && round < MOST_ROUNDS; round++) {
        const rv_boxcar_job job = {(const int16_t *)block->series->there +
                                       (size_t)low * block->stride,
                                   block->stride,
                                   high - low,
                                   block->n_times,
                                   n_levels,
                                   widest_of(f->plan, stage),
                                   (rv_boxcar_row *)f->rows[worker].there + low,
                                   (rv_boxcar_outcome *)f->outcomes[worker].there + low,
                                   (float *)f->peaks[worker].there + (size_t)low * n_cells,
                                   f->scratch[worker].there};
        rv_push(runner, &f->rows[worker], 0, (size_t)n_rows * sizeof *rows);
        RV_RUN_JOB(runner, boxcars, &job);
        rv_pull(runner, &f->outcomes[worker], 0, (size_t)n_rows * sizeof *outcomes);
        int i = low, end = round + 1 < MOST_ROUNDS ? high : low;
        for (low = end, high = 0; i < end; i++) {
            if (!weigh_levels(&noises[i], &rows[i], &outcomes[i], n_levels, false))
                continue;
            set_scales(&rows[i], &noises[i], n_levels);
            low = RV_MIN(low, i);
            high = i + 1;
        }
    }
    rv_pull(runner, &f->peaks[worker], 0, (size_t)n_rows * n_cells * sizeof(float));
    for (int i = 0; i < n_rows; i++) {
        weigh_levels(&noises[i], &rows[i], &outcomes[i], n_levels, true);
        memcpy(noises[i].tails, outcomes[i].tails, (size_t)n_levels * sizeof *rows->tails);
        report_peaks(f, block, i, n_levels,
                     (const float *)f->peaks[worker].host + (size_t)i * n_cells);
    }
}

/* Neighbouring boxcars and trials share their noise, so they count for less, and for less still the
 * wider they are. The shares are fitted to searches of white noise. */
double rv_pulses_by_chance(const rv_search_plan *plan, double snr)
{
    static const struct {
        double first_level[RV_BOXCAR_WIDEST + 1], others;
    } shares[] = {{{0, 1, 1.75, 2.35, 2.85, 3.2, 3.5, 3.7}, 1.3}, /* at one DM */
                  {{0, 1, 1.7, 2.2, 2.55, 2.75, 2.9, 3}, 0.2}};
    const int row = plan->n_trials > 1;
    double n_tries = 0;
    for (const rv_trial *trial = plan->trials; trial < plan->trials + plan->n_trials; trial++)
        n_tries +=
            (double)rv_trial_samples(plan, trial) *
            (shares[row].first_level[RV_MIN(widest_of(plan, trial->stage), RV_BOXCAR_WIDEST)] +
             shares[row].others * (1 - pow(2, 1 - level_count(plan, trial->stage))));
    return n_tries * exp(rv_log_gaussian_tail(snr));
}
