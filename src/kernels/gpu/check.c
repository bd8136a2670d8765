#include "kernels/gpu/check.h"

#include "base/arith.h"
#include "base/random.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#define MATRIX RV_ACROSS_INPUTS
#define FLOAT RV_ACROSS_CHANNELS

/* Inputs, bands, channels, averaged, integrations, spectra in each; then the FFT's length. */
const rv_trial_shape rv_gpu_checks[RV_N_GPU_CHECKS] = {
    {"4+4-bit matrix", MATRIX, 4, RV_TRIAL_SIGNED, 19, 1, 3, 2, 1, 21, .has_losses = true},
    {"2-bit float", FLOAT, 2, RV_TRIAL_HALF, 5, 1, 5, 2, 1, 70, .has_losses = true},
    {"real FFT of 120", FLOAT, 2, RV_TRIAL_HALF, 2, 1, 120, 40, 1, 1, 240, .has_losses = true},
    {"8+8-bit matrix, ragged", MATRIX, 8, RV_TRIAL_OFFSET, 147, 1, 3, 2, 2, 170,
     .has_losses = true},
    {"1-bit matrix", MATRIX, 1, RV_TRIAL_HALF, 33, 2, 2, 1, 3, 40, .has_losses = true},
    {"all -8", MATRIX, 4, RV_TRIAL_SIGNED, 16, 1, 1, 1, 1, 1, .is_extreme = true},
    {"all -128, past 2^31", MATRIX, 8, RV_TRIAL_SIGNED, 2, 1, 3, 3, 1, 22001, .is_extreme = true},
    {"matrix with gains", MATRIX, 8, RV_TRIAL_SIGNED, 21, 2, 5, 3, 2, 45, .has_gains = true},
    {"-128 as float, past 2^31", FLOAT, 8, RV_TRIAL_SIGNED, 2, 1, 9, 9, 1, 7400,
     .is_extreme = true},
    {"float with gains", FLOAT, 8, RV_TRIAL_HALF, 13, 2, 37, 5, 4, 31, .has_gains = true},
    {"complex FFT of 154", FLOAT, 4, RV_TRIAL_OFFSET, 3, 3, 154, 3, 3, 7, 154, .has_gains = true,
     .has_losses = true},
    {"complex FFT of 4480", FLOAT, 8, RV_TRIAL_SIGNED, 2, 1, 4480, 7, 1, 1, 4480,
     .has_losses = true},
    {"real FFT of 1", FLOAT, 1, RV_TRIAL_HALF, 3, 2, 1, 1, 2, 300, 2, .has_losses = true},
    {"filterbank with phases", FLOAT, 8, RV_TRIAL_SIGNED, 3, 2, 12, 3, 2, 6, 15, .n_taps = 4},
};

static double complex sample_of(const rv_trial *t, int input, int chan, int64_t time)
{
    const rv_coding *coding = &t->coding;
    for (const rv_loss *loss = t->losses; loss < t->losses + t->block.n_losses; loss++)
        if (loss->group == t->inputs[input].loss_group && chan >= loss->first_chan &&
            chan < loss->end_chan && time >= loss->samples.first && time < loss->samples.end)
            return 0;
    size_t bit = rv_trial_bit(t, input, chan, time);
    double re = coding->levels[rv_code_at(t->block.data, bit, coding->bits)];
    if (!coding->is_complex)
        return re;
    return re +
           I * coding->levels[rv_code_at(t->block.data, bit + (size_t)coding->bits, coding->bits)];
}

/* One channel of one spectrum, by the definition of the Fourier transform. */
static double complex bin_of(const rv_trial *t, int input, int band, int native, int64_t spectrum)
{
    int length = t->job.spectrum_samples;
    if (length == 1)
        return sample_of(t, input, t->band_starts[band] + native, spectrum);
    double complex sum = 0, turn = 1, step = cexp(-2 * M_PI * I * native / length);
    for (int i = 0; i < length; i++, turn *= step)
        sum += turn * sample_of(t, input, t->band_starts[band], spectrum * length + i);
    return sum;
}

static double complex term_of(const rv_trial *t, int input, int band, int native, int64_t spectrum)
{
    const rv_gpu_job *job = &t->job;
    int length = job->spectrum_samples, n_bands = job->shape.n_chans / job->band_chans;
    int64_t first = spectrum * length - ((job->n_taps - 1) * length + 1) / 2;
    int64_t integration = (spectrum - t->unit.first_spectrum) / t->unit.n_spectra;
    rv_gpu_term term = job->terms[native];
    rv_gpu_phase phase = t->phases[(integration * n_bands + band) * job->shape.n_inputs + input];
    double complex sum = 0;
    for (int i = 0; i < job->n_taps * length; i++)
        sum += job->taps[i] * sample_of(t, input, t->band_starts[band], first + i) *
               cexp(-2 * M_PI * I * term.bin * i / length);
    return sum * term.amplitude *
           cexp(2 * M_PI * I * (phase.turns + phase.slope_s * term.offset_hz));
}

/* Fills sums[a][b]. `row` has room for each input. */
static void sum_cell(const rv_trial *t, int integration, int chan, double complex *row,
                     double complex *sums)
{
    const rv_gpu_job *job = &t->job;
    int n = job->shape.n_inputs, first_native = chan % job->band_chans * job->average;
    int64_t first = t->unit.first_spectrum + (int64_t)integration * t->unit.n_spectra;
    int64_t end = RV_MIN(first + t->unit.n_spectra, t->block.n_samples / job->spectrum_samples);
    for (int i = 0; i < n * n; i++)
        sums[i] = 0;
    for (int k = 0; k < RV_MIN(job->average, job->native_chans - first_native); k++) {
        const double *gains =
            t->gains +
            2 * (size_t)(((integration * job->shape.n_chans + chan) * job->average + k) * n);
        for (int64_t spectrum = RV_MAX(first, 0); spectrum < end; spectrum++) {
            for (size_t a = 0; a < (size_t)n; a++)
                row[a] = (job->terms ? term_of : bin_of)(t, (int)a, chan / job->band_chans,
                                                         first_native + k, spectrum) *
                         (job->has_gains ? gains[2 * a] + I * gains[2 * a + 1] : 1);
            for (int i = 0; i < n * n; i++)
                sums[i] += row[i / n] * conj(row[i % n]);
        }
    }
}

/* The device was told to double its sums, and to divide each by this. */
static double divisor_of(const rv_trial *t, size_t cell, size_t product)
{
    return (100.0 - (cell % 2 ? 1.0 + t->pairs[product] : 0)) * t->job.spectrum_samples;
}

static rv_status compare(const rv_trial *t, const char *name, double complex *work, rv_error *err)
{
    const rv_gpu_job *job = &t->job;
    size_t n = (size_t)job->shape.n_inputs, n_chans = (size_t)job->shape.n_chans;
    bool exact = rv_coding_is_integer(&t->coding) && !job->has_gains && job->spectrum_samples == 1;
    double tolerance = exact ? 0 : job->spectrum_samples > 1 ? 1e-5 : 1e-6;
    double complex *sums = work + n;
    for (size_t cell = 0; cell < n_chans * (size_t)job->tile_integrations; cell++) {
        sum_cell(t, (int)(cell / n_chans), (int)(cell % n_chans), work, sums);
        double power = 0;
        for (size_t a = 0; a < n; a++)
            power = fmax(power, creal(sums[a * n + a]));
        for (size_t i = 0; i < n * n; i++) {
            size_t place = ((cell / n_chans * n + i / n) * n_chans + cell % n_chans) * n + i % n;
            double divisor = divisor_of(t, cell, i);
            double complex got = ((const double complex *)t->values)[place];
            double complex want = 2 * creal(sums[i]) / divisor + 2 * cimag(sums[i]) / divisor * I;
            if (!(cabs(got - want) <= tolerance * 2 * power / divisor))
                return rv_fail(err, RV_DIFFERENT,
                               "%s: inputs %zu x %zu, cell %zu: %.17g%+.17gi where plain C gives "
                               "%.17g%+.17gi",
                               name, i / n, i % n, cell, creal(got), cimag(got), creal(want),
                               cimag(want));
        }
    }
    return RV_OK;
}

static rv_status run_trial(rv_gpu_stream *s, const rv_trial *t, rv_error *err)
{
    enum { N_PAIRS = RV_TRIAL_GROUPS * (RV_TRIAL_GROUPS + 1) / 2 };
    size_t n_cells = (size_t)t->job.shape.n_chans * (size_t)t->job.tile_integrations;
    rv_cell_count *counts = calloc(n_cells, sizeof *counts);
    double *lost = calloc(n_cells * N_PAIRS, sizeof *lost);
    rv_status st = counts && lost ? RV_OK : rv_out_of_memory(err);
    for (size_t i = 0; st == RV_OK && i < n_cells * N_PAIRS; i++) {
        counts[i / N_PAIRS] = (rv_cell_count){100, (int)(i / N_PAIRS % 2)};
        lost[i] = (double)(1 + i % N_PAIRS);
    }
    if (st == RV_OK) {
        double *total = rv_gpu_allocate(s, rv_gpu_total_bytes(&t->job));
        rv_gpu_upload(s, &t->unit);
        rv_gpu_multiply(s);
        rv_gpu_merge(s, total, RV_GPU_START_TOTAL);
        rv_gpu_merge(s, total, RV_GPU_TAKE_TOTAL);
        rv_gpu_gather(s, counts, lost);
        rv_gpu_download(s, t->values);
        st = rv_gpu_wait(s, err);
    }
    free(counts);
    free(lost);
    return st;
}

rv_status rv_check_gpu(int device, const rv_trial_shape *shape, uint64_t seed, rv_error *err)
{
    rv_trial t;
    rv_gpu_stream *s = NULL;
    size_t n = (size_t)shape->n_inputs;
    double complex *work = calloc(n + n * n, sizeof *work);
    rv_status st = rv_trial_init(&t, shape, false, seed, err);
    t.job.pass_chans = t.job.pass_chans * 2 / 3 + 1; /* so that there is a second, shorter pass */
    if (st == RV_OK)
        st = work ? rv_gpu_stream_new(&s, device, &t.job, err) : rv_out_of_memory(err);
    if (st == RV_OK)
        st = run_trial(s, &t, err);
    if (st == RV_OK)
        st = compare(&t, shape->name, work, err);
    rv_gpu_stream_free(s);
    rv_trial_free(&t);
    free(work);
    return st;
}

static rv_status compare_product(const int8_t *fragments, const int *product, rv_error *err)
{
    for (int i = 0; i < RV_GPU_GROUP * RV_GPU_GROUP; i++) {
        int row = i / RV_GPU_GROUP, column = i % RV_GPU_GROUP, want = 0;
        for (int k = 0; k < RV_GPU_STEP; k++)
            want += fragments[16 * RV_GPU_VECTOR(row, k / 16) + k % 16] *
                    fragments[16 * RV_GPU_VECTOR(column, 2 + k / 16) + k % 16];
        if (product[i] != want)
            return rv_fail(err, RV_DIFFERENT,
                           "one matrix product: row %d, column %d: %d where plain C gives %d", row,
                           column, product[i], want);
    }
    return RV_OK;
}

rv_status rv_check_gpu_instruction(int device, uint64_t seed, bool *has_matrix_instruction,
                                   rv_error *err)
{
    uint8_t fragments[RV_GPU_GROUP_BYTES];
    int product[RV_GPU_GROUP * RV_GPU_GROUP], has_one = 0;
    for (int i = 0; i < RV_COUNT(fragments); i++)
        fragments[i] = (uint8_t)rv_random(&seed);

    rv_trial t;
    rv_gpu_stream *s = NULL;
    rv_status st = rv_trial_init(&t, &rv_gpu_checks[0], false, seed, err);
    if (st == RV_OK)
        st = rv_gpu_stream_new(&s, device, &t.job, err);
    if (st == RV_OK)
        st = rv_gpu_probe(s, fragments, product, &has_one, err);
    if (st == RV_OK)
        st = compare_product((const int8_t *)fragments, product, err);
    *has_matrix_instruction = has_one;
    rv_gpu_stream_free(s);
    rv_trial_free(&t);
    return st;
}
