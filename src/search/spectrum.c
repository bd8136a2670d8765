#include "search/spectrum.h"

#include "base/arith.h"
#include "search/whiten.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CELL_BINS = RV_HARMONIC_CELL / 2, DRIFT_CELLS = 4, LONG_CELLS = 256, ZAPPED_HARMONICS = 16 };

static int64_t transform_length(const rv_search_plan *plan, int stage)
{
    return rv_transform_length(plan->spectra.facts.n_samples >> stage);
}

static int segment_cells(const rv_search_plan *plan)
{
    return plan->options->most_drift == 0 ? LONG_CELLS
           : plan->crew.devices.n_gpus    ? 16 * DRIFT_CELLS
                                          : DRIFT_CELLS;
}

static int64_t cell_count(const rv_search_plan *plan, int64_t length)
{
    return rv_ceil_div(length / RV_HARMONIC_CELL + 1, segment_cells(plan)) * segment_cells(plan);
}

/* The part of a segment's plane that lies m sixteenths of the way to the highest harmonic. */
typedef struct {
    int n_templates, n_bins;
    ptrdiff_t stride;
} plane_shape;

static plane_shape shape_of(const rv_search_plan *plan, int m)
{
    int n_bins = (int)rv_ceil_div(segment_cells(plan) * CELL_BINS / 16 * m + 1, 16) * 16;
    return (plane_shape){(int)rv_sixteenths(rv_template_count(plan->options->most_drift) - 1, m) +
                             1,
                         n_bins, 2 * n_bins + 16};
}

static size_t plane_bytes(const rv_search_plan *plan)
{
    size_t count = 0;
    for (int step = 16 >> (plan->n_stages - 1), m = step; plan->options->most_drift > 0 && m <= 16;
         m += step)
        count += (size_t)((2 * shape_of(plan, m).n_templates - 1) * shape_of(plan, m).stride);
    return count * sizeof(float);
}

static size_t peak_bytes(const rv_search_plan *plan)
{
    return (size_t)(2 * rv_template_count(plan->options->most_drift) * segment_cells(plan) *
                    plan->n_stages) *
           sizeof(float);
}

double rv_spectrum_searcher_bytes(const rv_search_plan *plan, int stage, int n_slots, int n_threads)
{
    int n_templates = rv_template_count(plan->options->most_drift),
        reach = rv_template_reach(n_templates - 1);
    double length = (double)(cell_count(plan, transform_length(plan, stage)) * RV_HARMONIC_CELL +
                             4 * (int64_t)reach + 1024);
    rv_long_transform transform = rv_long_transform_of(transform_length(plan, stage));
    return 2.1 * n_slots * (length + transform.n_columns) * sizeof(float) +
           32.0 * n_templates * reach +
           n_threads * (double)(plane_bytes(plan) + peak_bytes(plan) + 256 * (size_t)reach +
                                transform.scratch_bytes);
}

static int64_t part_floats(const rv_spectrum_searcher *s)
{
    return s->n_cells * CELL_BINS + 2 * s->margin;
}

rv_status rv_spectrum_searcher_init(rv_spectrum_searcher *s, rv_search_plan *plan,
                                    const rv_templates *templates, rv_hits *hits, int stage,
                                    int n_slots, rv_error *err)
{
    rv_runner *runner = plan->crew.runners;
    int64_t length = transform_length(plan, stage);
    size_t n_taps = (size_t)templates->n_templates * (size_t)templates->reach * 4;
    *s = (rv_spectrum_searcher){
        plan,
        templates,
        hits,
        length,
        cell_count(plan, length),
        (templates->reach + RV_TONE_MARGIN + 15) & ~15,
        (double)length * rv_stage_sample_s(plan, stage),
        segment_cells(plan),
        rv_long_transform_of(length),
        .slots = calloc((size_t)n_slots, sizeof *s->slots),
        .taps = rv_mirror_of(runner, templates->taps, n_taps * sizeof(float)),
        .reaches =
            rv_mirror_of(runner, templates->reaches, (size_t)templates->n_templates * sizeof(int))};
    for (; s->slots && s->n_slots < n_slots; s->n_slots++) {
        rv_spectrum_slot *slot = &s->slots[s->n_slots];
        slot->samples =
            rv_mirror_new(runner, (size_t)(s->n_cells * RV_HARMONIC_CELL + RV_RUN) * sizeof(float));
        slot->parts = rv_mirror_new(runner, 2 * (size_t)(part_floats(s) + s->transform.n_columns) *
                                                sizeof(float));
        slot->bests = calloc((size_t)(s->n_cells * plan->n_stages), sizeof *slot->bests);
        runner->lacks_memory |= !slot->bests;
    }
    RV_TRY(rv_crew_mirrors(&plan->crew, &s->planes, plane_bytes(plan), err));
    RV_TRY(rv_crew_mirrors(&plan->crew, &s->peaks, peak_bytes(plan), err));
    RV_TRY(rv_crew_mirrors(
        &plan->crew, &s->scratch,
        RV_MAX(64 * (size_t)templates->reach * sizeof(float), s->transform.scratch_bytes), err));
    return s->slots && rv_long_transform_plan(&s->transform, s->scratch->host)
               ? RV_OK
               : rv_out_of_memory(err);
}

void rv_spectrum_searcher_free(rv_spectrum_searcher *s)
{
    rv_crew *crew = &s->plan->crew;
    for (rv_spectrum_slot *slot = s->slots; slot && slot < s->slots + s->n_slots; slot++) {
        rv_mirror_free(crew->runners, &slot->samples);
        rv_mirror_free(crew->runners, &slot->parts);
        free(slot->bests);
    }
    rv_long_transform_free(&s->transform);
    rv_mirror_free(crew->runners, &s->taps);
    rv_mirror_free(crew->runners, &s->reaches);
    rv_crew_free_mirrors(crew, s->planes);
    rv_crew_free_mirrors(crew, s->peaks);
    rv_crew_free_mirrors(crew, s->scratch);
    free(s->slots);
}

static void zap(const rv_spectrum_searcher *s, float *re, float *im)
{
    const rv_search_options *o = s->plan->options;
    for (int i = 0; i < o->n_zaps * ZAPPED_HARMONICS; i++) {
        double bin = o->zaps_hz[i % o->n_zaps] * (1 + floor((double)i / o->n_zaps)) * s->duration_s,
               reach = fmax(bin / 1000, 3);
        for (int64_t k = (int64_t)fmin(fmax(bin - reach, 0), 0x1p40);
             k < s->length / 2 && (double)k <= bin + reach; k++)
            re[k] = im[k] = 0;
    }
}

typedef struct {
    const rv_spectrum_searcher *searcher;
    const rv_spectrum_slot *slot;
    int worker;
    rv_transform_work transform;
} series_work;

static rv_status each_part(series_work *w, size_t count, rv_chore *chore, rv_error *err)
{
    if (w->worker == RV_ALL_WORKERS)
        return rv_crew_share(&w->searcher->plan->crew, count, chore, w, err);
    for (size_t i = 0; i < count; i++)
        RV_TRY(chore(w, w->worker, i, err));
    return RV_OK;
}

static rv_status transform_columns(void *context, int worker, size_t part, rv_error *err)
{
    (void)err;
    const series_work *w = context;
    rv_transform_columns(&w->searcher->transform, &w->transform, part,
                         w->searcher->scratch[worker].host);
    return RV_OK;
}

static rv_status transform_rows(void *context, int worker, size_t part, rv_error *err)
{
    (void)err;
    const series_work *w = context;
    rv_transform_rows(&w->searcher->transform, &w->transform, part,
                      w->searcher->scratch[worker].host);
    return RV_OK;
}

static rv_status make_spectrum(series_work *w, const int16_t *series, int64_t count, rv_error *err)
{
    const rv_spectrum_searcher *s = w->searcher;
    float *bins = w->slot->samples.host, *parts = w->slot->parts.host;
    int64_t sum = 0, n_bins = s->length / 2;
    for (int64_t t = 0; t < count; t++)
        sum += series[t];
    w->transform =
        (rv_transform_work){series, count, (float)((double)sum / (double)count), parts, bins};
    RV_TRY(each_part(w, rv_column_parts(&s->transform), transform_columns, err));
    RV_TRY(each_part(w, rv_row_parts(&s->transform), transform_rows, err));

    float *re = parts + s->margin, *im = re + part_floats(s);
    size_t gap = (size_t)(part_floats(s) - n_bins) * sizeof(float),
           margin = (size_t)s->margin * sizeof(float);
    memset(parts, 0, margin);
    memset(re + n_bins, 0, gap);
    memset(im + n_bins, 0, gap - margin);
    bins[0] = bins[2];
    rv_whiten(bins, n_bins, re, im);
    zap(s, re, im);
    return RV_OK;
}

static void match(const series_work *w, int worker, int64_t first_bin, plane_shape shape,
                  float *powers)
{
    const rv_spectrum_searcher *s = w->searcher;
    const float *re = (float *)w->slot->parts.there + s->margin;
    const rv_drift_job job = {re,
                              re + part_floats(s),
                              s->taps.there,
                              s->reaches.there,
                              s->templates->reach,
                              shape.n_templates,
                              first_bin,
                              shape.n_bins,
                              powers,
                              shape.stride,
                              s->scratch[worker].there};
    RV_RUN_JOB(&s->plan->crew.runners[worker], drifts, &job);
}

static rv_status fill_row(void *context, int worker, size_t segment, rv_error *err)
{
    (void)err;
    const series_work *w = context;
    int n_bins = w->searcher->segment_cells * CELL_BINS;
    match(w, worker, (int64_t)segment * n_bins, (plane_shape){1, n_bins, 0},
          (float *)w->slot->samples.there + 2 * segment * (size_t)n_bins);
    return RV_OK;
}

static rv_status search_segment(void *context, int worker, size_t segment, rv_error *err)
{
    (void)err;
    const series_work *w = context;
    const rv_spectrum_searcher *s = w->searcher;
    const rv_search_plan *plan = s->plan;
    rv_harmonic_job job = {.n_stages = plan->n_stages,
                           .n_templates = s->templates->n_templates,
                           .first_cell = (int64_t)segment * s->segment_cells,
                           .least = rv_least_column(plan, s->duration_s),
                           .n_cells = s->segment_cells,
                           .peaks = s->peaks[worker].there};
    float *room = s->planes[worker].there;
    for (int step = 16 >> (plan->n_stages - 1), m = step; m <= 16; m += step) {
        plane_shape shape = shape_of(plan, m);
        job.planes[m - 1] = w->slot->samples.there;
        if (job.n_templates == 1)
            continue;
        float *middle = room + (shape.n_templates - 1) * shape.stride;
        job.planes[m - 1] = middle;
        job.first_columns[m - 1] = job.first_cell * RV_HARMONIC_CELL / 16 * m;
        job.strides[m - 1] = shape.stride;
        match(w, worker, job.first_columns[m - 1] / 2, shape, middle);
        room += (2 * shape.n_templates - 1) * shape.stride;
    }
    RV_RUN_JOB(&plan->crew.runners[worker], harmonics, &job);
    rv_pull(&plan->crew.runners[worker], &s->peaks[worker], 0, s->peaks[worker].bytes);

    const float *peak = s->peaks[worker].host;
    rv_cell_best *bests = w->slot->bests + job.first_cell * job.n_stages;
    for (int row = 1 - job.n_templates; row < job.n_templates; row++)
        for (int i = 0; i < job.n_cells * job.n_stages; i++, peak++)
            if (row == 1 - job.n_templates || *peak > bests[i].peak)
                bests[i] = (rv_cell_best){*peak, row};
    return RV_OK;
}

rv_status rv_search_spectrum(rv_spectrum_searcher *s, int worker, int trial, const int16_t *series,
                             rv_error *err)
{
    series_work w = {s, &s->slots[RV_MAX(worker, 0)], .worker = worker};
    size_t n_segments = (size_t)(s->n_cells / s->segment_cells);
    RV_TRY(make_spectrum(&w, series, rv_trial_samples(s->plan, &s->plan->trials[trial]), err));
    rv_push(&s->plan->crew.runners[RV_MAX(worker, 0)], &w.slot->parts, 0, w.slot->parts.bytes);
    if (s->templates->n_templates == 1)
        RV_TRY(each_part(&w, n_segments, fill_row, err));
    RV_TRY(each_part(&w, n_segments, search_segment, err));
    const float *re = (float *)w.slot->parts.host + s->margin;
    const rv_searched_series searched = {
        trial, re, re + part_floats(s), s->length / 2, s->duration_s, w.slot->bests, s->n_cells};
    return rv_report_tones(s->plan, s->templates, &searched, s->hits) ? RV_OK
                                                                      : rv_out_of_memory(err);
}
