/* Model visibilities on the rows of a file. */
#include "formats/cube.h"
#include "formats/formats.h"
#include "image/dataset.h"
#include "image/gridder.h"
#include "sky/geometry.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>

enum { ROWS_AT_ONCE = 1024, CHANS_AT_ONCE = 256 };

typedef struct {
    rv_dataset dataset;
    rv_model model;
    rv_gridder gridder;
    rv_outfile *file;
    rv_table_copy *copy;
    float *image;
    float *values;      /* of a batch */
    rv_sample *samples; /* of the rows in hand */
    double n_done;
} prediction;

/* A rectangle of the table. */
typedef struct {
    int64_t first_row, end_row;
    int first_chan, n_chans;
} part;

static rv_status add_part(prediction *job, part p, rv_error *err)
{
    rv_table *t = job->dataset.table;
    rv_row rows[ROWS_AT_ONCE];
    for (int64_t first = p.first_row; first < p.end_row; first += ROWS_AT_ONCE) {
        size_t n_rows = (size_t)RV_MIN(p.end_row - first, ROWS_AT_ONCE);
        RV_TRY(t->ops->read_rows(t, first, n_rows, rows, err));
        for (const rv_row *row = rows; row < rows + n_rows; row++) {
            for (int c = p.first_chan; c < p.first_chan + p.n_chans; c++) {
                double per_m = t->freqs_hz[c] / RV_LIGHT_M_S;
                rv_uv_value value = {row->uvw_m[0] * per_m, row->uvw_m[1] * per_m,
                                     row->uvw_m[2] * per_m, 1, 0};
                if (!rv_row_is_sound(row) || fabs(value.w) > job->dataset.max_w * (1 + 1e-12))
                    return rv_fail(err, RV_INPUT, "%s: it changed while it was read. Run again.",
                                   t->path);
                rv_batch_add(&job->gridder.batch, &value, 1);
            }
        }
    }
    return RV_OK;
}

static bool is_parallel(int product)
{
    return product == 1 || product == -1 || product == -2 || product == -5 || product == -6;
}

/* The sky is unpolarised, and autocorrelations are real. Weights and flags are the file's. */
static rv_status write_part(prediction *job, part p, rv_error *err)
{
    rv_table *t = job->dataset.table;
    rv_row rows[ROWS_AT_ONCE];
    const float *value = job->values;
    for (int64_t first = p.first_row; first < p.end_row; first += ROWS_AT_ONCE) {
        size_t n_rows = (size_t)RV_MIN(p.end_row - first, ROWS_AT_ONCE);
        RV_TRY(t->ops->read_rows(t, first, n_rows, rows, err));
        rv_sample *sample = job->samples;
        for (const rv_row *row = rows; row < rows + n_rows; row++)
            for (int c = 0; c < p.n_chans; c++, value += 2)
                for (int i = 0; i < t->n_products; i++)
                    *sample++ = is_parallel(t->products[i])
                                    ? (rv_sample){value[0], row->is_auto ? 0 : value[1], 0}
                                    : (rv_sample){0};
        RV_TRY(
            job->copy->write(job->copy, first, n_rows, p.first_chan, p.n_chans, job->samples, err));
    }
    return RV_OK;
}

static rv_status predict_channels(prediction *job, int first_chan, int n_chans, rv_error *err)
{
    int64_t n_rows = job->dataset.table->n_rows, step = (int64_t)job->gridder.batch.room / n_chans;
    for (int64_t first = 0; first < n_rows; first += step) {
        part p = {first, RV_MIN(first + step, n_rows), first_chan, n_chans};
        RV_TRY(add_part(job, p, err));
        job->n_done += (double)job->gridder.batch.count;
        RV_TRY(rv_gridder_degrid(&job->gridder, job->values, job->n_done / job->dataset.n_values,
                                 err));
        RV_TRY(write_part(job, p, err));
    }
    return RV_OK;
}

static rv_status predict_all(prediction *job, rv_error *err)
{
    const rv_table *t = job->dataset.table;
    for (int first = 0, n, loaded = -1; first < t->n_chans; first += n) {
        int plane = rv_model_plane_at(&job->model, t->freqs_hz[first]);
        for (n = 1; n < CHANS_AT_ONCE && first + n < t->n_chans &&
                    rv_model_plane_at(&job->model, t->freqs_hz[first + n]) == plane;)
            n++;
        if (plane != loaded) {
            RV_TRY(rv_model_read(&job->model, loaded = plane, job->image, err));
            rv_fourier_set_model(job->gridder.fourier, job->image);
        }
        RV_TRY(predict_channels(job, first, n, err));
    }
    return RV_OK;
}

static rv_status prepare(prediction *job, const rv_image_options *options, rv_notes *notes,
                         rv_error *err)
{
    const rv_dataset *d = &job->dataset;
    const rv_model *model = &job->model;
    RV_TRY(rv_model_open(&job->model, options->model, RV_MIN_IMAGE_SIZE, RV_MAX_IMAGE_SIZE, err));
    double apart_rad =
        eraSeps(model->centre.ra_rad, model->centre.dec_rad, d->centre.ra_rad, d->centre.dec_rad);
    if (!(apart_rad <= 1e-3 * model->scale_rad))
        return rv_fail(err, RV_INPUT,
                       "%s: its reference position is %.3g pixels from the phase centre of %s, "
                       "%.9f,%.9f. Reproject the model, or correlate again with --phase-centre.",
                       model->path, apart_rad / model->scale_rad, d->files[0].path,
                       d->centre.ra_rad * ERFA_DR2D, d->centre.dec_rad * ERFA_DR2D);
    job->gridder.plan = (rv_uv_plan){.size = model->size,
                                     .scale_rad = model->scale_rad,
                                     .accuracy = options->accuracy,
                                     .max_w = d->max_w,
                                     .n_values = d->n_values / model->n_planes};
    size_t image_bytes = (size_t)model->size * (size_t)model->size * sizeof(float);
    size_t sample_bytes = sizeof(rv_sample) * ROWS_AT_ONCE * CHANS_AT_ONCE * RV_VIS_PRODUCTS;
    RV_TRY(rv_gridder_open(&job->gridder, options, d->n_values,
                           (double)(model->fits.size + image_bytes + 2 * sample_bytes), notes,
                           err));
    job->image = malloc(image_bytes);
    job->values = calloc(job->gridder.batch.room, 2 * sizeof *job->values);
    job->samples = malloc(sample_bytes);
    return job->image && job->values && job->samples ? RV_OK : rv_out_of_memory(err);
}

static rv_status run(prediction *job, json_t *summary, const rv_inputs *inputs,
                     const rv_image_options *options, rv_notes *notes, rv_error *err)
{
    rv_dataset *d = &job->dataset;
    RV_TRY(rv_dataset_open(d, inputs, options, err));
    if (d->n_files > 1)
        return rv_fail(err, RV_USAGE,
                       "--predict writes on the rows of one file, but %zu were given. Run it for "
                       "each.",
                       d->n_files);
    RV_TRY(prepare(job, options, notes, err));
    rv_dataset_record(d, inputs, options->command, summary);
    json_object_update_new(summary, rv_gridder_json(&job->gridder));
    json_object_update_new(summary, json_pack("{so sI}", "model", rv_json_text(options->model),
                                              "n_visibilities", (json_int_t)d->n_values));

    RV_TRY(rv_outfile_open(&job->file, options->output, options->overwrite, err));
    RV_TRY(rv_table_copy_open(&job->copy, d->table, job->file, summary, err));
    RV_TRY(predict_all(job, err));
    RV_TRY(job->copy->finish(job->copy, err));
    return rv_outfile_commit(&job->file, 1, err);
}

rv_status rv_predict(json_t *summary, const rv_inputs *inputs, const rv_image_options *options,
                     rv_notes *notes, rv_error *err)
{
    prediction job = {0};
    rv_status st = run(&job, summary, inputs, options, notes, err);
    if (job.copy)
        job.copy->free(job.copy);
    rv_outfile_free(job.file);
    rv_gridder_close(&job.gridder);
    rv_fits_free(&job.model.fits);
    rv_dataset_free(&job.dataset);
    free(job.image);
    free(job.values);
    free(job.samples);
    return st;
}
