/* A trial makes its input from a seed, runs it, and lists what came out. Each is run twice. */
#include "kernels/check_pulsar.h"

#include "base/arith.h"
#include "base/random.h"
#include "kernels/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_MIRRORS = 16, MOST_RESULTS = 1 << 15, ROOM = 1 << 15 /* floats, in any mirror */ };

typedef struct {
    rv_runner runner;
    uint64_t state;
    int number;
    rv_mirror mirrors[MOST_MIRRORS];
    int n_used;
    float *results;
    size_t n_results;
} trial;

static int between(trial *t, int low, int high)
{
    return low + rv_random_below(&t->state, high - low + 1);
}

static const rv_mirror *take(trial *t)
{
    assert(t->n_used < MOST_MIRRORS);
    return &t->mirrors[t->n_used++];
}

static void *pushed(trial *t, const rv_mirror *m)
{
    rv_push(&t->runner, m, 0, m->bytes);
    return m->there;
}

static const rv_mirror *some_floats(trial *t, float low, float high)
{
    const rv_mirror *m = take(t);
    for (size_t i = 0; i < ROOM; i++)
        ((float *)m->host)[i] = low + (high - low) * (float)rv_random_unit(&t->state);
    pushed(t, m);
    return m;
}

static const rv_mirror *some_shorts(trial *t, int most)
{
    const rv_mirror *m = take(t);
    for (size_t i = 0; i < 2 * (size_t)ROOM; i++)
        ((int16_t *)m->host)[i] = (int16_t)between(t, -most - 1, most);
    pushed(t, m);
    return m;
}

static void keep(trial *t, float value)
{
    assert(t->n_results < MOST_RESULTS);
    t->results[t->n_results++] = value;
}

static void keep_rows(trial *t, const rv_mirror *m, int n_rows, size_t stride, int count)
{
    rv_pull(&t->runner, m, 0, m->bytes);
    for (size_t r = 0; r < (size_t)n_rows; r++)
        for (size_t i = 0; i < (size_t)count; i++)
            keep(t, ((const float *)m->host)[r * stride + i]);
}

/* Rounding may choose between two places that are nearly as good, so only those of `strong` peaks
 * are kept. */
static void keep_peaks(trial *t, const rv_mirror *m, int count, float strong)
{
    rv_pull(&t->runner, m, 0, m->bytes);
    for (int i = 0; i < count; i++) {
        float peak = ((const float *)m->host)[i];
        keep(t, peak);
        keep(t, peak > strong ? (float)rv_place_of(peak) / 16 : 0);
    }
}

static void try_beams(trial *t)
{
    static const int sizes[] = {1, 2, 8};
    rv_beam_job job = {.sample_bytes = sizes[t->number % 3], .power_stride = 64};
    job.n_antennas = between(t, 1, 20);
    job.average = between(t, 1, 2);
    job.n_terms = job.average * between(t, 1, 3);
    job.n_times = between(t, 1, 40);
    job.mixes = t->number / 3 % 2;
    job.n_tied = t->number % 4 == 1 ? 1 : between(t, 0, 7);
    job.n_beams = job.n_tied + (job.n_tied == 0 || t->number % 5 % 2 == 0);
    job.n_stokes = between(t, 0, 1) ? 4 : 1;
    job.flip = job.sample_bytes < 8 && between(t, 0, 1) ? 0x88 : 0;

    size_t n = 2 * (size_t)job.n_antennas, size = (size_t)job.sample_bytes;
    bool are_apart = between(t, 0, 3) == 0;
    const rv_mirror *offsets = take(t), *powers = take(t);
    size_t step = are_apart ? (size_t)(job.n_times * job.n_terms) * size : size;
    for (size_t i = 0; i < n; i++)
        ((size_t *)offsets->host)[i] = (i * (n - 1) + 1) % n * step;
    job.chan_stride = are_apart ? size : n * size;
    job.time_stride = job.chan_stride * (size_t)job.n_terms;
    job.data = (size == 8 ? some_floats(t, -9, 9) : some_shorts(t, INT16_MAX))->there;
    job.offsets = pushed(t, offsets);
    job.factors = some_floats(t, -1, 1)->there;
    job.turns = some_floats(t, -1, 1)->there;
    job.powers = powers->there;
    job.scratch = take(t)->there;
    RV_RUN_JOB(&t->runner, beams, &job);
    keep_rows(t, powers, job.n_beams * job.n_stokes * job.n_terms / job.average, job.power_stride,
              job.n_times);
}

static void keep_shorts(trial *t, const rv_mirror *m, int64_t first, int count, float scale)
{
    for (int i = 0; i < count; i++)
        keep(t, scale * (float)((const int16_t *)m->host)[first + i]);
}

/* The scale of the results makes a difference of 1 count. */
static void try_sums(trial *t)
{
    enum { N_SUMS = 6, STRIDE = 512 };
    const rv_mirror *from = some_shorts(t, t->number % 2 ? INT16_MAX : 99), *to = take(t),
                    *list = take(t);
    rv_row_sum *sums = list->host;
    int n_times = RV_RUN * between(t, 1, 12);
    for (int i = 0; i < N_SUMS; i++) {
        sums[i] =
            (rv_row_sum){(int64_t)i * STRIDE, .n_from = 1 + i % 4, .extra = between(t, 0, 70)};
        for (int k = 0; k < sums[i].n_from; k++)
            sums[i].from[k] = between(t, 0, 5000);
    }
    sums[N_SUMS] = (rv_row_sum){0, {RV_RUN}, 1, 0};
    const rv_row_sum *there = pushed(t, list);
    RV_RUN_JOB(&t->runner, add_rows,
               (&(rv_add_job){there, N_SUMS, n_times, from->there, to->there}));
    RV_RUN_JOB(&t->runner, add_rows,
               (&(rv_add_job){there + N_SUMS, 1, n_times, from->there, from->there}));
    rv_pull(&t->runner, to, 0, to->bytes);
    rv_pull(&t->runner, from, 0, from->bytes);
    keep_shorts(t, from, 0, n_times, 1);
    for (int i = 0; i < N_SUMS; i++)
        keep_shorts(t, to, sums[i].to, n_times + sums[i].extra, 1);
    for (size_t i = 0; i < t->n_results; i++)
        t->results[i] = fmodf(t->results[i], 251);
}

/* Here a difference of 1 is only rounding. */
static void try_cleaning(trial *t)
{
    const rv_pulsar_steps *cpu = t->runner.cpu;
    rv_raw_spectra in = {.is_float = t->number % 2};
    in.n_chans = t->number % 5 == 0 ? 1 : between(t, 2, 150);
    in.n_times = RV_RUN * between(t, 1, 3);
    in.data = (in.is_float ? some_floats(t, 0, 255) : some_shorts(t, INT16_MAX))->host;
    float *keeps = take(t)->host, *gains = some_floats(t, 0.1f, 1)->host, *out = take(t)->host;
    int *dither_from = take(t)->host;
    for (int i = 0; i < 150; i++) {
        keeps[i] = between(t, 0, 5) > 0 ? 1 : 0;
        gains[i] *= (float)(between(t, 0, 9) > 0);
        dither_from[i] = between(t, 0, 999);
    }
    in.keeps = keeps;
    in.gains = gains;
    in.means = some_floats(t, 100, 150)->host;
    cpu->measure(&(rv_measure_job){in, out, out + 256, out + 768, out + 512});
    for (int c = 0; c < in.n_chans; c++) {
        keep(t, out[c] / 100);
        keep(t, out[256 + c] / 10000);
        keep(t, out[768 + c] / 10000);
    }
    for (int i = 0; i < in.n_times; i++)
        keep(t, out[512 + i] / 100);

    const rv_mirror *rows = take(t);
    rv_normalise_job job = {in, between(t, 0, in.n_chans - 1), .rows = rows->host, .stride = 128};
    job.n_chans = between(t, 1, in.n_chans - job.first_chan);
    job.common = some_floats(t, -9, 9)->host;
    job.dither = some_floats(t, -0.5f, 0.5f)->host;
    job.dither_from = dither_from;
    cpu->normalise(&job);
    for (int64_t i = 0; i < job.n_chans; i++)
        keep_shorts(t, rows, i * 128, in.n_times, 0.005f);
    cpu->halve(some_shorts(t, INT16_MAX)->host, (size_t)in.n_times, rows->host);
    keep_shorts(t, rows, 0, in.n_times, 0.005f);
}

static void try_dedispersion(trial *t)
{
    try_sums(t);
    try_cleaning(t);
}

static void try_boxcars(trial *t)
{
    enum { N_ROWS = 2, STRIDE = 1100, NOISE = 300 };
    const rv_mirror *series = some_shorts(t, NOISE), *rows = take(t), *outcomes = take(t),
                    *peaks = take(t);
    int depth = between(t, 5, 10), n = 1 << depth;
    rv_boxcar_job job = {series->there, STRIDE, N_ROWS, n, .n_levels = between(t, 1, depth + 1)};
    job.widest = between(t, job.n_levels > 1 ? 2 : 1, 8) << (job.n_levels - 1);
    for (int r = 0; r < N_ROWS; r++) {
        rv_boxcar_row *row = (rv_boxcar_row *)rows->host + r;
        *row = (rv_boxcar_row){r * between(t, 0, 20), n - r * 5, .mean = 3.5f};
        for (int level = 0; level < job.n_levels; level++) {
            row->scales[level] = sqrtf(3.0f / (float)(1 << level)) / NOISE;
            for (int i = 0; i < RV_BOXCAR_TAIL; i++)
                row->tails[level][i] = rv_signed_unit(&t->state) * NOISE;
        }
        ((int16_t *)series->host)[r * STRIDE + between(t, 0, n - 1)] = 20 * NOISE;
    }
    pushed(t, series);
    job.rows = pushed(t, rows);
    job.outcomes = outcomes->there;
    job.peaks = peaks->there;
    job.scratch = take(t)->there;
    RV_RUN_JOB(&t->runner, boxcars, &job);
    keep_peaks(t, peaks, N_ROWS * rv_boxcar_cells(n, job.n_levels), 30);
    rv_pull(&t->runner, outcomes, 0, outcomes->bytes);
    for (int i = 0; i < N_ROWS * job.n_levels; i++) {
        const rv_boxcar_outcome *outcome = (rv_boxcar_outcome *)outcomes->host + i % N_ROWS;
        keep(t, outcome->powers[i / N_ROWS] / 100);
        for (int k = 0; k < RV_BOXCAR_TAIL; k++)
            keep(t, outcome->tails[i / N_ROWS][k] / NOISE);
    }
    rv_trimmed_sums m = t->runner.cpu->moments(series->host, between(t, 1, STRIDE), 7, 250);
    keep(t, (float)m.count / 20);
    keep(t, (float)m.sum / 1000);
    keep(t, (float)m.squares / 1e6f);
}

static void try_drifts(trial *t)
{
    enum { REACH = 12, STRIDE = 200 };
    const rv_mirror *taps = some_floats(t, -1, 1), *reaches = take(t), *powers = take(t);
    int n = between(t, 1, 6);
    for (int j = 0, reach = 1; j < n; j++) {
        ((int *)reaches->host)[j] = reach += between(t, 0, 1);
        memset((float *)taps->host + (ptrdiff_t)4 * (j * REACH + reach), 0,
               (size_t)(REACH - reach) * 4 * sizeof(float));
    }
    for (int i = 1; i < 4 * REACH; i += 2) /* a tone that does not drift has real taps */
        ((float *)taps->host)[i] = 0;
    const float *spectrum = (float *)some_floats(t, -1, 1)->there + 100;
    rv_drift_job job = {spectrum, spectrum + 1000, pushed(t, taps), pushed(t, reaches), REACH,
                        n,        .stride = STRIDE};
    job.first_bin = between(t, 0, 99);
    job.n_bins = 16 * between(t, 1, 5);
    job.powers = (float *)powers->there + (ptrdiff_t)(n - 1) * STRIDE;
    job.scratch = take(t)->there;
    RV_RUN_JOB(&t->runner, drifts, &job);
    keep_rows(t, powers, 2 * n - 1, STRIDE, 2 * job.n_bins);
}

static void try_acceleration(trial *t)
{
    enum { STRIDE = 2000 };
    const rv_mirror *plane = some_floats(t, 0, 1), *peaks = take(t);
    rv_harmonic_job job = {.n_stages = 1 + t->number % RV_N_STAGES, .peaks = peaks->there};
    job.n_templates = between(t, 1, 3);
    job.first_cell = between(t, 0, 2);
    job.n_cells = between(t, 1, 3);
    job.least = between(t, 0, 30);
    for (int i = 0; i < 5; i++)
        ((float *)plane->host)[2 * STRIDE + between(t, 600, 1200)] = 50;
    pushed(t, plane);
    for (int m = 0; m < RV_MAX_HARMONICS; m++) {
        job.planes[m] = (float *)plane->there + 2 * (ptrdiff_t)STRIDE + m;
        job.first_columns[m] = m;
        job.strides[m] = STRIDE;
    }
    RV_RUN_JOB(&t->runner, harmonics, &job);
    keep_peaks(t, peaks, (2 * job.n_templates - 1) * job.n_cells * job.n_stages, 40);
    try_drifts(t);
}

static void try_stacking(trial *t)
{
    const float *rows = some_floats(t, -99, 99)->host;
    float *out = take(t)->host;
    int starts[9], widths[] = {1, 2, 5, 9}, count = between(t, 10, 300);
    for (int i = 0; i < RV_COUNT(starts); i++)
        starts[i] = between(t, 0, 999);
    t->runner.cpu->stack(rows, starts, between(t, 1, RV_COUNT(starts)), count, out);
    for (int i = 0; i < count; i++)
        keep(t, out[i]);
    keep(t, t->runner.cpu->best_window(out, count - 9, widths, (float[]){1, 0.7f, 0.5f, 0.4f}, 4));
}

static void try_folding(trial *t)
{
    enum { FIRST_BIN = 3, N_BINS = 11, STRIDE = 230 };
    const rv_mirror *bins = take(t), *sums = some_floats(t, -1, 1);
    rv_fold_job job = {some_shorts(t, 99)->there, STRIDE, .first_bin = FIRST_BIN,
                       .end_bin = FIRST_BIN + N_BINS, .sums = sums->there};
    job.n_subbands = RV_FOLD_GROUP * between(t, 1, 4);
    job.n_times = between(t, 1, 200);
    for (int i = 0; i < 2 * STRIDE; i++)
        ((int32_t *)bins->host)[i] = FIRST_BIN + between(t, 0, N_BINS - 1);
    job.bins = pushed(t, bins);
    job.nexts = job.bins + STRIDE;
    job.shares = t->number % 2 ? some_floats(t, 0, 1)->there : NULL;
    job.scratch = take(t)->there;
    RV_RUN_JOB(&t->runner, fold, &job);
    keep_rows(t, sums, 1, 0, (job.end_bin + 1) * job.n_subbands);
    try_stacking(t);
}

const char *const rv_pulsar_check_names[] = {"beams", "dedispersion", "boxcars",
                                             "acceleration search", "folding"};

static const struct {
    void (*run)(trial *t);
    float tolerance;
} checks[RV_N_PULSAR_CHECKS] = {{try_beams, 1e-5f},
                                {try_dedispersion, 1e-4f},
                                {try_boxcars, 2e-4f},
                                {try_acceleration, 2e-4f},
                                {try_folding, 1e-5f}};

static rv_status open_trial(trial *t, const rv_kernels *set, int device, rv_error *err)
{
    t->runner = rv_runner_open(set, device);
    for (int i = 0; i < MOST_MIRRORS; i++)
        t->mirrors[i] = rv_mirror_new(&t->runner, ROOM * sizeof(float));
    t->results = calloc(MOST_RESULTS, sizeof *t->results);
    t->runner.lacks_memory |= !t->results;
    return rv_runner_finish(&t->runner, err);
}

static rv_status compare_trials(trial sides[2], int which, uint64_t seed, int number, rv_error *err)
{
    for (trial *t = sides; t < sides + 2; t++) {
        t->state = rv_random_stream(seed, (uint64_t)number);
        t->number = number;
        t->n_results = 0;
        t->n_used = 0;
        checks[which].run(t);
        RV_TRY(rv_runner_finish(&t->runner, err));
    }
    return rv_floats_agree(rv_pulsar_check_names[which], sides[0].results, sides[1].results,
                           sides[1].n_results, checks[which].tolerance, err);
}

rv_status rv_check_pulsar(const rv_kernels *set, int device, int which, uint64_t seed, int n_trials,
                          rv_error *err)
{
    trial sides[2] = {0};
    rv_status st = open_trial(&sides[0], set, device, err);
    if (st == RV_OK)
        st = open_trial(&sides[1], &rv_kernels_c, RV_ON_CPU, err);
    for (int number = 0; st == RV_OK && number < n_trials; number++)
        st = compare_trials(sides, which, seed, number, err);
    for (trial *t = sides; t < sides + 2; t++) {
        for (int i = 0; i < MOST_MIRRORS; i++)
            rv_mirror_free(&t->runner, &t->mirrors[i]);
        rv_runner_close(&t->runner);
        free(t->results);
    }
    return st;
}

rv_status rv_check_pulsar_devices(const rv_devices *devices, rv_error *err)
{
    for (int i = 0; i < devices->n_gpus * RV_N_PULSAR_CHECKS; i++) {
        int device = i / RV_N_PULSAR_CHECKS;
        rv_status st = rv_check_pulsar(&rv_kernels_c, device, i % RV_N_PULSAR_CHECKS, 1, 2, err);
        RV_TRY(rv_devices_judge(devices, device, st, err));
    }
    return RV_OK;
}
