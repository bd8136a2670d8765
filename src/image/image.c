#include "image/image.h"

#include "base/memory.h"
#include "base/units.h"
#include "image/density.h"
#include "image/gridder.h"
#include "image/measure.h"
#include "image/picture.h"
#include "image/shape.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DIRTY, PSF, PNG, N_OUTPUTS };
enum { MAX_LISTED_IMAGES = 1000 };

const char *const rv_weighting_names[] = {"natural", "uniform", "robust", NULL};

typedef struct {
    const rv_image_options *options;
    rv_dataset dataset;
    rv_image_shape shape;
    rv_gridder gridder;
    rv_density density;
    rv_outfile *files[N_OUTPUTS];
    rv_cube cubes[PNG];
    size_t n_pixels;
    int n_images, n_passes; /* there is a pass for each image of each cube */
    float *image;
    float *mean; /* of the images, by their weights, for the picture */

    /* Of the pass in hand. */
    int cube, pass;
    rv_moments moments;
    double n_gridded;

    rv_stokes_counts counts;
    double total_weight;
    json_t *listed, *brightest;
} imaging;

static rv_status grid_batch(imaging *job, bool is_last, rv_error *err)
{
    job->n_gridded += (double)job->gridder.batch.count;
    double part = is_last ? 1 : fmin(job->n_gridded / job->gridder.plan.n_values, 1);
    return rv_gridder_grid(&job->gridder, job->image, (job->pass + part) / job->n_passes, err);
}

static rv_status take_values(void *context, rv_uv_value *values, const float *weights, size_t count,
                             rv_error *err)
{
    imaging *job = context;
    rv_moments m = job->moments;
    for (size_t i = 0; i < count; i++) {
        rv_uv_value *v = &values[i];
        double weight =
            job->density.sums ? rv_density_weight(&job->density, v, weights[i]) : weights[i];
        m = (rv_moments){m.weight + weight, m.uu + weight * v->u * v->u,
                         m.uv + weight * v->u * v->v, m.vv + weight * v->v * v->v};
        v->re = (float)(job->cube == PSF ? weight : weight * v->re);
        v->im = (float)(job->cube == PSF ? 0 : weight * v->im);
    }
    job->moments = m;
    rv_batch *batch = &job->gridder.batch;
    for (size_t n; count > 0; values += n, count -= n) {
        if (batch->count == batch->room)
            RV_TRY(grid_batch(job, false, err));
        n = RV_MIN(count, batch->room - batch->count);
        rv_batch_add(batch, values, n);
    }
    return RV_OK;
}

/* Divides by the weight. What has none, or lies beyond the horizon, is blank. */
static void normalise(const imaging *job, float *image, double weight)
{
    int half = job->shape.cube.size / 2;
    float scale = weight > 0 ? (float)(1 / weight) : NAN;
    for (int y = -half; y < half; y++, image += (ptrdiff_t)2 * half) {
        for (int i = 0; i < 2 * half; i++)
            image[i] *= scale;
        for (int x = half; x >= 0 && isnan(rv_uv_plan_n_less_1(&job->gridder.plan, x, y)); x--)
            image[half - x] = image[x < half ? half + x : 0] = NAN;
    }
}

static double peak_of(const json_t *facts)
{
    return json_number_value(json_object_get(json_object_get(facts, "peak"), "value"));
}

static void describe_image(imaging *job, int interval, int band)
{
    const rv_cube_band *edges = &job->shape.cube.bands[band];
    rv_beam beam = rv_beam_of(&job->moments);
    json_t *facts = rv_measure(&job->shape.cube, job->image);
    json_object_update_new(
        facts, json_pack("{si si sf sf sf sf sf}", "interval", interval, "band", band, "centre_hz",
                         (edges->low_hz + edges->high_hz) / 2, "weight", job->moments.weight,
                         "beam_major_deg", beam.major_rad * ERFA_DR2D, "beam_minor_deg",
                         beam.minor_rad * ERFA_DR2D, "beam_angle_deg", beam.angle_rad * ERFA_DR2D));
    if (!job->brightest)
        job->cubes[DIRTY].beam = job->cubes[PSF].beam = beam;
    if (!job->brightest || peak_of(facts) > peak_of(job->brightest)) {
        json_decref(job->brightest);
        job->brightest = json_incref(facts);
    }
    if (json_array_size(job->listed) < MAX_LISTED_IMAGES)
        json_array_append(job->listed, facts);
    json_decref(facts);
}

static rv_status make_image(imaging *job, rv_stokes_walk *walk, int interval, int band,
                            rv_error *err)
{
    memset(job->image, 0, job->n_pixels * sizeof *job->image);
    job->moments = (rv_moments){0};
    job->n_gridded = 0;
    walk->counts = job->counts;
    RV_TRY(rv_stokes_read(&job->dataset, walk, err));
    RV_TRY(grid_batch(job, true, err));
    job->pass++;

    bool is_described = job->cube == DIRTY && job->moments.weight > 0;
    for (size_t i = 0; is_described && job->mean && i < job->n_pixels; i++)
        job->mean[i] += job->image[i];
    normalise(job, job->image, job->moments.weight);
    if (job->cube == DIRTY) {
        job->counts = walk->counts;
        job->total_weight += job->moments.weight;
    }
    if (is_described)
        describe_image(job, interval, band);
    return rv_cube_write(&job->cubes[job->cube], interval, band, job->image, err);
}

static rv_status make_images(imaging *job, rv_error *err)
{
    const rv_cube_shape *cube = &job->shape.cube;
    rv_stokes_walk walk = {.max_uv = 0.5 / cube->scale_rad,
                           .progress = job->options->progress,
                           .done = &job->gridder.done,
                           .take = take_values,
                           .context = job};
    for (int interval = 0; interval < cube->n_intervals; interval++) {
        for (int band = 0; band < cube->n_bands; band++) {
            walk.jds = rv_image_shape_jds(&job->shape, interval);
            walk.hz = job->shape.selections_hz[band];
            if (job->density.sums)
                RV_TRY(rv_density_measure(&job->density, &job->dataset, &walk, job->options, err));
            for (job->cube = DIRTY; job->cube <= PSF && job->files[job->cube]; job->cube++)
                RV_TRY(make_image(job, &walk, interval, band, err));
        }
    }
    return RV_OK;
}

static rv_status prepare(imaging *job, rv_notes *notes, rv_error *err)
{
    const rv_image_options *options = job->options;
    const rv_cube_shape *cube = &job->shape.cube;
    const rv_dataset *d = &job->dataset;
    job->n_pixels = (size_t)cube->size * (size_t)cube->size;
    job->n_images = cube->n_bands * cube->n_intervals;
    job->n_passes = job->n_images * (options->psf ? 2 : 1);
    job->gridder.plan = (rv_uv_plan){.size = cube->size,
                                     .scale_rad = cube->scale_rad,
                                     .accuracy = options->accuracy,
                                     .max_w = d->max_w,
                                     .n_values = d->n_values / job->n_images};
    bool has_density = options->weighting != RV_NATURAL;
    size_t image_bytes = job->n_pixels * sizeof(float); /* a picture takes that and half again */
    double bytes = RV_STOKES_BYTES + (double)image_bytes * (options->png ? 2.6 : 1) +
                   (has_density ? rv_density_bytes(cube->size) : 0);
    RV_TRY(rv_gridder_open(&job->gridder, options, d->n_values, bytes, notes, err));
    if (has_density)
        RV_TRY(rv_density_init(&job->density, cube->size, cube->scale_rad, err));
    if (d->has_one_hand)
        rv_note(notes, RV_NOTE, "there is only one parallel hand, which is taken for Stokes I.");
    job->image = rv_buffer_new(image_bytes);
    job->mean = options->png ? calloc(1, image_bytes) : NULL;
    job->listed = json_array();
    return job->image && job->listed && (job->mean || !options->png) ? RV_OK
                                                                     : rv_out_of_memory(err);
}

static rv_status open_outputs(imaging *job, json_t *record, rv_error *err)
{
    const rv_image_options *options = job->options;
    const char *paths[] = {options->output, options->psf, options->png};
    for (int i = 0; i < N_OUTPUTS; i++) {
        if (paths[i])
            RV_TRY(rv_outfile_open(&job->files[i], paths[i], options->overwrite, err));
        if (!paths[i] || i == PNG)
            continue;
        job->cubes[i] = (rv_cube){.file = job->files[i],
                                  .shape = &job->shape.cube,
                                  .is_jansky = i == DIRTY && job->dataset.is_jansky,
                                  .record = record};
        RV_TRY(rv_cube_begin(&job->cubes[i], err));
    }
    return RV_OK;
}

static rv_status judge_counts(const imaging *job, rv_notes *notes, rv_error *err)
{
    const rv_stokes_counts *c = &job->counts;
    double enough_arcsec = ERFA_DR2AS / (2 * job->dataset.longest_uv);
    if (c->n_used == 0 && c->n_too_long > 0)
        return rv_fail(err, RV_USAGE,
                       "every baseline is too long for such large pixels. Give a --scale below "
                       "%.3g arcsec.",
                       enough_arcsec);
    if (c->n_used == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: every visibility between two antennas is flagged or has no weight. "
                       "Image another stretch of the observation.",
                       job->dataset.files[0].path);
    if (c->n_too_long > 0)
        rv_note(notes, RV_WARNING,
                "%.3g%% of the visibilities were left out, as their fringes are finer than two "
                "pixels. A --scale below %.3g arcsec keeps them all.",
                100.0 * (double)c->n_too_long / (double)(c->n_too_long + c->n_used), enough_arcsec);
    return RV_OK;
}

static rv_status commit(imaging *job, rv_error *err)
{
    rv_outfile *files[N_OUTPUTS];
    int n_files = 0;
    for (int i = 0; i < N_OUTPUTS; i++)
        if (job->files[i])
            files[n_files++] = job->files[i];
    for (int i = DIRTY; i <= PSF && job->files[i]; i++) {
        rv_cube *cube = &job->cubes[i];
        cube->n_used = job->counts.n_used;
        cube->n_flagged = job->counts.n_flagged;
        cube->n_too_long = job->counts.n_too_long;
        RV_TRY(rv_cube_end(cube, err));
    }
    if (job->mean) {
        normalise(job, job->mean, job->total_weight);
        RV_TRY(rv_picture_write(job->files[PNG], job->mean, job->shape.cube.size, err));
    }
    return rv_outfile_commit(files, n_files, err);
}

static rv_status run(imaging *job, json_t *summary, const rv_inputs *inputs, rv_notes *notes,
                     rv_error *err)
{
    const rv_image_options *options = job->options;
    RV_TRY(rv_dataset_open(&job->dataset, inputs, options, err));
    RV_TRY(rv_image_shape_settle(&job->shape, &job->dataset, options, err));
    RV_TRY(prepare(job, notes, err));

    rv_dataset_record(&job->dataset, inputs, options->command, summary);
    json_object_update_new(summary, rv_gridder_json(&job->gridder));
    json_object_update_new(
        summary,
        json_pack("{ss so si si}", "weighting", rv_weighting_names[options->weighting], "robust",
                  rv_json_real(options->weighting == RV_ROBUST ? options->robustness : NAN),
                  "n_bands", job->shape.cube.n_bands, "n_intervals", job->shape.cube.n_intervals));
    RV_TRY(open_outputs(job, summary, err));
    RV_TRY(make_images(job, err));
    RV_TRY(judge_counts(job, notes, err));
    RV_TRY(commit(job, err));

    json_object_update_new(
        summary, json_pack("{sI sI sI sO? sO}", "n_visibilities", (json_int_t)job->counts.n_used,
                           "n_flagged", (json_int_t)job->counts.n_flagged, "n_too_long",
                           (json_int_t)job->counts.n_too_long, "peak",
                           json_object_get(job->brightest, "peak"), "images", job->listed));
    return RV_OK;
}

rv_status rv_image(json_t *summary, const rv_inputs *inputs, const rv_image_options *options,
                   rv_notes *notes, rv_error *err)
{
    imaging job = {.options = options};
    rv_status st = run(&job, summary, inputs, notes, err);
    for (int i = 0; i < N_OUTPUTS; i++)
        rv_outfile_free(job.files[i]);
    rv_gridder_close(&job.gridder);
    rv_image_shape_free(&job.shape);
    rv_dataset_free(&job.dataset);
    free(job.density.sums);
    free(job.image);
    free(job.mean);
    json_decref(job.listed);
    json_decref(job.brightest);
    return st;
}
