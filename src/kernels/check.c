#include "kernels/check.h"

#include "base/arith.h"
#include "base/host.h"
#include "base/memory.h"
#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const rv_kernel_case rv_kernel_cases[RV_N_KERNEL_CASES] = {
    /* One second of one MWA band, to 50 ms and 40 kHz. */
    {"4+4-bit, across inputs", RV_I4, RV_ACROSS_INPUTS, 256, 128, 500, 4, 20},
    {"8+8-bit, across inputs", RV_I8, RV_ACROSS_INPUTS, 256, 128, 500, 4, 4},
    {"4+4-bit, across channels", RV_I4, RV_ACROSS_CHANNELS, 12, 1000, 256, 1, 200},
    {"8+8-bit, across channels", RV_I8, RV_ACROSS_CHANNELS, 12, 1000, 256, 1, 200},
    {"float, across channels", RV_F32, RV_ACROSS_CHANNELS, 12, 1000, 64, 1, 400},
    {"float, across inputs", RV_F32, RV_ACROSS_INPUTS, 256, 6432, 5, 201, 8},
};

/* A job and the memory behind it. Every buffer is exactly as large as promised, so that a
 * sanitizer sees any overrun. */
typedef struct {
    rv_multiply job;
    uint8_t *data;
    size_t data_bytes;
    size_t *offsets;
    double *gains, *reference;
} trial;

static void trial_free(trial *t)
{
    free(t->data);
    free(t->offsets);
    free(t->gains);
    free(t->reference);
    free(t->job.sums);
    free(t->job.scratch);
}

/* `t->job.in` has its type and sizes. `spacing` above 1 leaves unused inputs between. */
static rv_status trial_allocate(trial *t, rv_lanes lanes, int spacing, rv_error *err)
{
    rv_samples *in = &t->job.in;
    size_t bytes = rv_sample_bytes(in->type), n_inputs = (size_t)in->n_inputs;
    size_t n_chans = (size_t)in->n_chans, n_times = (size_t)in->n_times;
    size_t input_stride = (size_t)spacing * bytes;
    if (lanes == RV_ACROSS_INPUTS && in->type != RV_F32) {
        in->chan_stride = n_inputs * input_stride;
        in->time_stride = n_chans * in->chan_stride;
    } else {
        in->chan_stride = bytes;
        in->time_stride = n_chans * bytes;
        input_stride *= n_chans * n_times;
    }
    t->data_bytes = n_inputs * (size_t)spacing * n_chans * n_times * bytes;
    t->job.shape =
        (rv_sums_shape){lanes, in->n_inputs, (int)rv_ceil_div(in->n_chans, t->job.average)};
    size_t sums_bytes = 2 * rv_sums_count(t->job.shape) * sizeof(double);

    in->data = t->data = rv_buffer_new(t->data_bytes);
    in->offsets = t->offsets = calloc(n_inputs, sizeof *t->offsets);
    t->gains = calloc(2 * n_inputs * n_chans, sizeof *t->gains);
    t->reference = rv_buffer_new(sums_bytes);
    t->job.sums = rv_buffer_new(sums_bytes);
    t->job.scratch = rv_buffer_new(rv_scratch_bytes(t->job.shape));
    if (!t->data || !t->offsets || !t->gains || !t->reference || !t->job.sums || !t->job.scratch)
        return rv_out_of_memory(err);
    for (size_t i = 0; i < n_inputs; i++)
        t->offsets[i] = i * input_stride;
    return RV_OK;
}

typedef enum { RANDOM, MOST_NEGATIVE, MOST_POSITIVE, BOTH_EXTREMES, N_FILLS } fill;

static void fill_samples(trial *t, fill how, uint64_t *state)
{
    const rv_samples *in = &t->job.in;
    uint8_t lowest = in->type == RV_I4 ? 0x88 : 0x80;
    uint8_t extremes[4] = {lowest, (uint8_t)~lowest, 0x87, 0x78};
    size_t unit = in->type == RV_F32 ? sizeof(float) : 1;

    for (size_t i = 0; i < t->data_bytes; i += unit) {
        uint8_t code = (uint8_t)rv_random(state);
        if (how == BOTH_EXTREMES)
            code = extremes[code % (in->type == RV_I4 ? 4 : 2)];
        else if (how != RANDOM)
            code = extremes[how == MOST_POSITIVE];
        float value = 1.37f * (float)((code ^ 0x80) - 0x80);
        if (in->type == RV_F32)
            memcpy(t->data + i, &value, sizeof value);
        else
            t->data[i] = code ^ in->flip;
    }
}

static rv_status compare_sums(const trial *t, const char *name, rv_error *err)
{
    const rv_multiply *job = &t->job;
    rv_sums_shape shape = job->shape;
    double tolerance = job->in.type == RV_F32 ? 5e-6 : job->gains ? 1e-12 : 0;
    if (job->in.type == RV_F32 && shape.lanes == RV_ACROSS_INPUTS)
        tolerance = 1.5e-3; /* if every sample is rounded the same way by half a step */

    for (int chan = 0; chan < shape.n_chans; chan++) {
        size_t first = 2 * (size_t)chan * rv_sums_chan_stride(shape);
        const double *want = t->reference + first, *got = job->sums + first;
        for (int a = 0; a < shape.n_inputs; a++) {
            for (int b = 0; b <= a; b++) {
                size_t i = 2 * rv_sums_index(shape, a, b);
                double power = sqrt(want[2 * rv_sums_index(shape, a, a)] *
                                    want[2 * rv_sums_index(shape, b, b)]);
                if (hypot(got[i] - want[i], got[i + 1] - want[i + 1]) <= tolerance * power)
                    continue;
                return rv_fail(err, RV_DIFFERENT,
                               "%s: inputs %d x %d of %d, channel %d, %d times%s: %.17g%+.17gi "
                               "where plain C gives %.17g%+.17gi",
                               name, a, b, shape.n_inputs, chan, job->in.n_times,
                               job->gains ? ", with gains" : "", got[i], got[i + 1], want[i],
                               want[i + 1]);
            }
        }
    }
    return RV_OK;
}

/* The first trials of each fill have set sizes: one sample, whole groups over several panels,
 * and a sum that passes 2^31 at 8 bits. The rest are random. */
static void choose_sizes(rv_multiply *job, int number, uint64_t *state)
{
    static const int set_sizes[][4] = {{1, 1, 1, 1}, {80, 2, 1153, 2}, {3, 17, 4001, 17}};
    int random_sizes[4];
    random_sizes[0] = 1 + rv_random_below(state, 70);
    random_sizes[1] = 1 + rv_random_below(state, 37);
    random_sizes[2] = 1 + rv_random_below(state, number % 3 ? 20 : 200);
    random_sizes[3] = 1 + rv_random_below(state, number % 2 ? 2 : random_sizes[1]);

    const int *sizes =
        number / N_FILLS < RV_COUNT(set_sizes) ? set_sizes[number / N_FILLS] : random_sizes;
    job->in.n_inputs = sizes[0];
    job->in.n_chans = sizes[1];
    job->in.n_times = sizes[2];
    job->average = sizes[3];
}

static rv_status run_trial(trial *t, const rv_kernels *set, const rv_kernel_case *which, int number,
                           uint64_t *state, rv_error *err)
{
    rv_multiply *job = &t->job;
    job->in.type = which->type;
    job->in.flip = rv_random_below(state, 2) ? 0 : which->type == RV_I4 ? 0x88 : 0x80;
    choose_sizes(job, number, state);
    RV_TRY(trial_allocate(t, which->lanes, number % 5 == 3 ? 2 : 1, err));
    fill_samples(t, (fill)(number % N_FILLS), state);
    for (int i = 0; i < 2 * job->in.n_inputs * job->in.n_chans; i++)
        t->gains[i] = 4 * rv_random_unit(state) - 2;
    memset(job->sums, 0xff, 2 * rv_sums_count(job->shape) * sizeof(double)); /* NaN */

    /* Replace and then add; the same again with gains. */
    for (int pass = 0; pass < 4; pass++) {
        job->accumulate = pass % 2;
        job->gains = pass >= 2 ? t->gains : NULL;
        rv_multiply plain = *job;
        plain.sums = t->reference;
        rv_kernels_c.multiply[which->lanes](&plain);
        set->multiply[which->lanes](job);
        RV_TRY(compare_sums(t, which->name, err));
    }
    return RV_OK;
}

rv_status rv_check_multiply(const rv_kernels *set, const rv_kernel_case *which, uint64_t seed,
                            int n_trials, rv_error *err)
{
    rv_status st = RV_OK;
    for (int number = 0; number < n_trials && st == RV_OK; number++) {
        uint64_t state = rv_random_stream(seed, (uint64_t)number);
        trial t = {0};
        st = run_trial(&t, set, which, number, &state, err);
        trial_free(&t);
    }
    return st;
}

rv_status rv_check_gather(const rv_kernels *set, uint64_t seed, int n_trials, rv_error *err)
{
    enum { N_SUMS = 64, MAX_ROWS = 11, MAX_PRODUCTS = 8, MAX_CHANS = 3 };
    enum { ROW = MAX_PRODUCTS * MAX_CHANS };
    for (int number = 0; number < n_trials; number++) {
        uint64_t state = rv_random_stream(seed, (uint64_t)number);
        _Alignas(64) double sums[2 * N_SUMS * MAX_CHANS];
        uint32_t picks[MAX_ROWS * MAX_PRODUCTS];
        uint64_t got[2 * MAX_ROWS * ROW] = {0}, want[2 * MAX_ROWS * ROW] = {0};
        for (int i = 0; i < RV_COUNT(sums); i++)
            sums[i] = i % 7 ? floor((rv_random_unit(&state) - 0.5) * 0x1p40) : 0;
        for (int i = 0; i < RV_COUNT(picks); i++)
            picks[i] = (uint32_t)(rv_random_below(&state, N_SUMS) << 2 | i % 3);

        rv_gather job = {sums, N_SUMS, picks, .out = got, .row_stride = ROW};
        job.n_rows = 1 + rv_random_below(&state, MAX_ROWS);
        job.row_products = number % 2 ? 4 : MAX_PRODUCTS - number / 2 % MAX_PRODUCTS;
        job.n_chans = 1 + rv_random_below(&state, MAX_CHANS);
        job.scale = 1 + rv_random_below(&state, 9999);
        job.divisor = number % 4 == 1 ? 1 : 1 + rv_random_below(&state, 9999);
        job.is_double = number % 5 == 2;
        job.big_endian = rv_random_below(&state, 2);
        set->gather(&job);
        job.out = want;
        rv_kernels_c.gather(&job);
        if (memcmp(got, want, sizeof got) != 0)
            return rv_fail(err, RV_DIFFERENT, "output: %d rows of %d products differ from plain C",
                           job.n_rows, job.row_products);
    }
    return RV_OK;
}

rv_status rv_time_multiply(const rv_kernels *set, const rv_kernel_case *which, int shrink,
                           double *cpu_s, rv_error *err)
{
    trial t = {.job = {.in = {.type = which->type,
                              .n_inputs = which->n_inputs,
                              .n_chans = which->n_chans,
                              .n_times = which->n_times},
                       .average = which->average}};
    rv_status st = trial_allocate(&t, which->lanes, 1, err);
    if (st == RV_OK) {
        uint64_t state = 1;
        fill_samples(&t, RANDOM, &state);

        /* As in a real run, many inputs are taken one output channel at a time. */
        rv_multiply job = t.job;
        if (which->lanes == RV_ACROSS_INPUTS) {
            job.in.n_chans = which->average;
            job.shape.n_chans = 1;
        }
        int n_strips = which->n_chans / job.in.n_chans, n_all = n_strips * which->n_repeats;
        int n_run = RV_MAX(1, n_all / shrink);
        double start_s = rv_host_cpu_s();
        for (int i = 0; i < n_run; i++) {
            job.in.data = t.data + (size_t)(i % n_strips * job.in.n_chans) * job.in.chan_stride;
            set->multiply[which->lanes](&job);
        }
        *cpu_s = (rv_host_cpu_s() - start_s) * n_all / n_run;
    }
    trial_free(&t);
    return st;
}

double rv_kernel_case_operations(const rv_kernel_case *which)
{
    return 4.0 * (double)rv_triangle(which->n_inputs) * which->n_chans * which->n_times *
           which->n_repeats;
}

rv_status rv_floats_agree(const char *what, const float *got, const float *want, size_t count,
                          float tolerance, rv_error *err)
{
    float largest = 1;
    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(want[i]));
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(got[i] - want[i]) <= tolerance * largest))
            return rv_fail(err, RV_DIFFERENT, "%s: value %zu is %g, but plain C gives %g", what, i,
                           got[i], want[i]);
    return RV_OK;
}
