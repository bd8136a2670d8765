#include "fold/pass.h"

#include "base/arith.h"
#include "sky/dispersion.h"

#include <math.h>
#include <stdlib.h>

static size_t padded_subbands(const rv_fold_plan *plan)
{
    return (size_t)rv_ceil_div(plan->n_subbands, RV_FOLD_GROUP) * RV_FOLD_GROUP;
}

static size_t cell_count(const rv_fold_shape *s)
{
    return (size_t)s->n_subints * (size_t)s->n_bins;
}

static size_t stride_of(const rv_fold_plan *plan, const rv_fold_shape *s)
{
    return (size_t)rv_row_room(rv_block_times(plan->facts) >> s->stage);
}

static double middle_chan(const rv_fold_plan *plan, int subband)
{
    return (rv_subband_edge(plan->facts->n_chans, plan->n_subbands, subband) +
            rv_subband_edge(plan->facts->n_chans, plan->n_subbands, subband + 1) - 1) /
           2.0;
}

/* The samples that a candidate's pulse takes from a channel to the last of its sub-band. */
static int delay_to_end(const rv_fold_plan *plan, const rv_fold_shape *s, int subband, double chan)
{
    const rv_spectra_facts *f = plan->facts;
    int last = rv_subband_edge(f->n_chans, plan->n_subbands, subband + 1) - 1;
    return chan == last ? 0
                        : (int)fmin(round(rv_dispersion_s(s->pulsar.dm, rv_spectra_hz(f, last),
                                                          rv_spectra_hz(f, chan)) /
                                          (f->sample_s * (1 << s->stage))),
                                    1 << 28);
}

static int sweep_of(const rv_fold_plan *plan, const rv_fold_shape *s, int subband)
{
    return delay_to_end(plan, s, subband,
                        rv_subband_edge(plan->facts->n_chans, plan->n_subbands, subband));
}

double rv_fold_pass_bytes(const rv_fold_plan *plan, int first, int end, int n_threads)
{
    double bytes = 0, oldest = 0;
    int stages = 0;
    for (const rv_fold_shape *s = plan->shapes + first; s < plan->shapes + end; s++) {
        bytes += (double)(cell_count(s) * (padded_subbands(plan) + 1) * sizeof(float) +
                          stride_of(plan, s) * padded_subbands(plan) * sizeof(int16_t));
        oldest = fmax(oldest, 1.5 * sweep_of(plan, s, plan->n_subbands - 1));
        stages |= 1 << s->stage;
    }
    return bytes + rv_cleaner_bytes(&plan->spectra, n_threads) +
           16.0 * n_threads * rv_block_times(plan->facts) +
           rv_subbands_bytes(plan->facts, plan->n_subbands, __builtin_popcount((unsigned)stages),
                             end - first, oldest, n_threads);
}

/* A row's time is moved from its last channel to its middle, at the cost of one lag for all. */
static rv_status want_rows(rv_fold_pass *f, rv_wanted_row *wanted, rv_error *err)
{
    const rv_fold_plan *plan = f->plan;
    for (int stage = 0; stage < RV_MAX_STAGES; stage++) {
        for (int b = 0; b < plan->n_subbands; b++) {
            size_t n = 0;
            for (int i = f->first; i < f->end; i++) {
                const rv_fold_shape *s = &plan->shapes[i];
                const rv_folding *own = &f->foldings[i - f->first];
                if (s->stage == stage)
                    wanted[n++] =
                        (rv_wanted_row){sweep_of(plan, s, b),
                                        own->lag - delay_to_end(plan, s, b, middle_chan(plan, b)),
                                        (int64_t)(own->rows_at + (size_t)b * stride_of(plan, s))};
            }
            if (n > 0)
                RV_TRY(rv_subbands_want(&f->subbands, stage, b, wanted, n, err));
        }
    }
    return rv_subbands_ready(&f->subbands, err);
}

static rv_status make_room(rv_fold_pass *f, rv_error *err)
{
    rv_fold_plan *plan = f->plan;
    size_t n_rows = 0, n_sums = 0, times = (size_t)f->cleaner.block_times;
    for (int i = f->first; i < f->end; i++) {
        const rv_fold_shape *s = &plan->shapes[i];
        rv_folding *own = &f->foldings[i - f->first];
        *own = (rv_folding){0, n_rows, n_sums, calloc(cell_count(s), sizeof *own->counts)};
        if (!own->counts)
            return rv_out_of_memory(err);
        for (int b = 0; b < plan->n_subbands; b++)
            own->lag = RV_MAX(own->lag, delay_to_end(plan, s, b, middle_chan(plan, b)));
        n_rows += stride_of(plan, s) * padded_subbands(plan);
        n_sums += cell_count(s) * padded_subbands(plan);
    }
    f->rows = rv_mirror_new(plan->crew.runners, (n_rows + RV_RUN) * sizeof(int16_t));
    f->sums = rv_mirror_new(plan->crew.runners, n_sums * sizeof(float));
    RV_TRY(rv_crew_mirrors(&plan->crew, &f->tables, 3 * times * sizeof(float), err));
    RV_TRY(rv_crew_mirrors(&plan->crew, &f->scratch, padded_subbands(plan) * RV_RUN * sizeof(float),
                           err));
    return (f->keeps = calloc(2 * times, sizeof *f->keeps)) ? RV_OK : rv_out_of_memory(err);
}

rv_status rv_fold_pass_start(rv_fold_pass *f, rv_fold_plan *plan, int first, int end, rv_error *err)
{
    *f = (rv_fold_pass){plan, first, end,
                        .foldings = calloc((size_t)(end - first), sizeof *f->foldings)};
    if (!f->foldings)
        return rv_out_of_memory(err);
    RV_TRY(rv_cleaner_init(&f->cleaner, &plan->spectra, &plan->options->common.rfi,
                           (int)rv_ceil_div(plan->facts->n_chans, plan->n_subbands), &plan->crew,
                           err));
    RV_TRY(rv_subbands_init(&f->subbands, &f->cleaner, plan->n_subbands, err));
    RV_TRY(make_room(f, err));
    rv_wanted_row *wanted = calloc((size_t)(end - first), sizeof *wanted);
    rv_status st = wanted ? want_rows(f, wanted, err) : rv_out_of_memory(err);
    free(wanted);
    return st;
}

typedef struct {
    int32_t *restrict bins, *restrict nexts;
    float *restrict shares;
} table;

/* A whole sample goes to the bin of its middle. A split one starts in its bin, and may reach the
 * next.
 */
static void place_samples(const rv_fold_plan *plan, const rv_fold_shape *s, int64_t first,
                          int count, int subint, table out)
{
    const double sample_s = plan->facts->sample_s * (1 << s->stage),
                 duration_s = rv_spectra_duration_s(plan->facts);
    const double time_s =
        ((double)first + (plan->options->keeps_samples_whole ? 0.5 : 0)) * sample_s;
    const double turns = rv_pulsar_turns(s->pulsar, duration_s, time_s),
                 start = turns - floor(turns);
    const double step = rv_pulsar_hz(s->pulsar, time_s - duration_s / 2) * sample_s;
    const double curve = -s->pulsar.pdot * pow(sample_s / s->pulsar.period_s, 2) / 2;
    const int n = s->n_bins, base = subint * n;
    const float length = (float)(step * n);
    for (int t = 0; t < count; t++) {
        double phase = start + t * (step + t * curve), place = (phase - (int)phase) * n;
        int bin = (int)place;
        float share = 1 - (float)(bin + 1 - place) / length;
        out.bins[t] = base + bin;
        out.nexts[t] = base + (bin + 1 < n ? bin + 1 : 0);
        out.shares[t] = share > 0 ? share : 0;
    }
}

static void count_samples(float *counts, const float *keeps, table in, int count, bool splits)
{
    for (int t = 0; t < count; t++) {
        float later = splits ? keeps[t] * in.shares[t] : 0;
        counts[in.bins[t]] += keeps[t] - later;
        counts[in.nexts[t]] += later;
    }
}

static const float *keeps_of(const rv_fold_pass *f, int stage)
{
    return f->keeps + 2 * (ptrdiff_t)(f->cleaner.block_times - (f->cleaner.block_times >> stage));
}

static rv_status fold_candidate(void *context, int worker, size_t turn, rv_error *err)
{
    (void)err;
    const rv_fold_pass *f = context;
    const rv_fold_plan *plan = f->plan;
    const rv_fold_shape *s = &plan->shapes[(size_t)f->first + turn];
    const rv_folding *own = &f->foldings[turn];
    const rv_mirror *tables = &f->tables[worker];
    const int64_t n = f->cleaner.block_times >> s->stage,
                  n_samples = plan->facts->n_samples >> s->stage;
    const int64_t start = f->cleaner.block * n - own->lag,
                  stop = RV_MIN(start + n, n_samples - own->lag);
    const bool splits = !plan->options->keeps_samples_whole;
    const table host = {tables->host, (int32_t *)tables->host + n, (float *)tables->host + 2 * n};
    for (int64_t first = RV_MAX(start, 0), end; first < stop; first = end) {
        int subint = (int)(first * s->n_subints / n_samples);
        end = RV_MIN(rv_ceil_div((subint + 1) * n_samples, s->n_subints), stop);
        place_samples(plan, s, first, (int)(end - first), subint, host);
        count_samples(own->counts, keeps_of(f, s->stage) + (first - start), host,
                      (int)(end - first), splits);
        rv_push(&plan->crew.runners[worker], tables, 0, 3 * (size_t)n * sizeof(float));
        const rv_fold_job job = {(int16_t *)f->rows.there + own->rows_at + (first - start),
                                 stride_of(plan, s),
                                 (int)padded_subbands(plan),
                                 (int)(end - first),
                                 tables->there,
                                 (int32_t *)tables->there + n,
                                 splits ? (float *)tables->there + 2 * n : NULL,
                                 subint * s->n_bins,
                                 (subint + 1) * s->n_bins,
                                 (float *)f->sums.there + own->sums_at,
                                 f->scratch[worker].there};
        RV_RUN_JOB(&plan->crew.runners[worker], fold, &job);
    }
    return RV_OK;
}

rv_status rv_fold_pass_add(rv_fold_pass *f, int64_t block, rv_error *err)
{
    RV_TRY(rv_cleaner_load(&f->cleaner, block, err));
    size_t n = (size_t)f->cleaner.block_times;
    memcpy(f->keeps, f->cleaner.keeps, n * sizeof *f->keeps);
    for (size_t i = 0; i + 1 < n; i++)
        f->keeps[n + i] = (f->keeps[2 * i] + f->keeps[2 * i + 1]) / 2;
    RV_TRY(rv_subbands_run(&f->subbands, f->rows.there, err));
    return rv_crew_share(&f->plan->crew, (size_t)(f->end - f->first), fold_candidate, f, err);
}

rv_status rv_fold_pass_take(rv_fold_pass *f, int worker, int candidate, rv_profiles *p,
                            rv_error *err)
{
    const rv_fold_plan *plan = f->plan;
    const rv_fold_shape *s = &plan->shapes[candidate];
    const rv_folding *own = &f->foldings[candidate - f->first];
    const size_t stride = padded_subbands(plan), n = (size_t)s->n_bins;
    *p = (rv_profiles){*plan->facts, s->pulsar, .n_subints = s->n_subints,
                       .n_subbands = plan->n_subbands, .n_bins = s->n_bins};
    RV_TRY(rv_profiles_init(p, err));
    rv_pull(&plan->crew.runners[worker], &f->sums, own->sums_at * sizeof(float),
            cell_count(s) * stride * sizeof(float));
    for (int b = 0; b < p->n_subbands; b++)
        p->freqs_hz[b] = p->facts.n_chans > 1 ? rv_spectra_hz(plan->facts, middle_chan(plan, b))
                                              : p->facts.top_hz;
    const float *sums = (float *)f->sums.host + own->sums_at;
    for (size_t i = 0; i < (size_t)p->n_subints; i++) {
        p->lengths_s[i] = rv_spectra_duration_s(plan->facts) / p->n_subints;
        p->times_s[i] = ((double)i + 0.5) * p->lengths_s[i];
        float *values = p->values + i * (size_t)p->n_subbands * n,
              *weights = p->weights + i * (size_t)p->n_subbands;
        for (size_t bin = 0; bin < n; bin++, sums += stride) {
            float count = own->counts[i * n + bin],
                  scale = count > 0.01f ? 1 / (count * RV_SUM_SIGMA) : 0;
            for (size_t b = 0; b < (size_t)p->n_subbands; b++) {
                values[b * n + bin] = sums[b] * scale;
                weights[b] = sums[b] != 0 ? 1 : weights[b];
            }
        }
    }
    return RV_OK;
}

void rv_fold_pass_free(rv_fold_pass *f)
{
    if (!f->plan)
        return;
    rv_crew *crew = &f->plan->crew;
    for (int i = 0; f->foldings && i < f->end - f->first; i++)
        free(f->foldings[i].counts);
    rv_subbands_free(&f->subbands);
    rv_cleaner_free(&f->cleaner);
    rv_mirror_free(crew->runners, &f->rows);
    rv_mirror_free(crew->runners, &f->sums);
    rv_crew_free_mirrors(crew, f->tables);
    rv_crew_free_mirrors(crew, f->scratch);
    free(f->foldings);
    free(f->keeps);
}
