#include "formats/pulsar/writer.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/text.h"
#include "formats/pulsar/psrfits.h"
#include "formats/pulsar/sigproc.h"
#include "formats/sum.h"
#include "obs/table.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>

enum { ROW_SAMPLES = 1024, N_ROW_SCALARS = 4, MOST_SIDECAR_BYTES = 64 << 20 };

static int64_t head_bytes(int n_chans, int n_stokes)
{
    return N_ROW_SCALARS * (int64_t)sizeof(double) + (int64_t)n_chans * (12 + 8 * n_stokes);
}

double rv_spectra_file_bytes(const rv_spectra_facts *facts, const rv_beam_axes *beams, bool is_fits)
{
    double spectrum_bytes = (double)facts->n_chans * beams->n_stokes * beams->bits / 8;
    return is_fits ? (double)rv_ceil_div(facts->n_samples, ROW_SAMPLES) *
                         (ROW_SAMPLES * spectrum_bytes +
                          (double)head_bytes(facts->n_chans, beams->n_stokes))
                   : (double)facts->n_samples * spectrum_bytes;
}

/* In the order of the columns of rv_psrfits_add_subint(). */
static void fill_head(uint32_t *at, const rv_spectra_facts *f, const rv_beam_axes *beams, int beam)
{
    const float *means = beams->means + (ptrdiff_t)beam * f->n_chans,
                *steps = beams->steps + (ptrdiff_t)beam * f->n_chans;
    at = rv_put_double_words(rv_put_double_words(at, ROW_SAMPLES * f->sample_s), 0);
    at = rv_put_double_words(at, rv_or_zero(f->direction.ra_rad * ERFA_DR2D));
    at = rv_put_double_words(at, rv_or_zero(f->direction.dec_rad * ERFA_DR2D));
    for (int c = 0; c < f->n_chans; c++)
        at = rv_put_double_words(at, rv_spectra_hz(f, c) / 1e6);
    for (int c = 0; c < f->n_chans; c++)
        *at++ = rv_float_word(beams->is_flagged[c] ? 0 : 1);
    for (int i = 0; i < beams->n_stokes * f->n_chans; i++)
        *at++ =
            rv_float_word((i < f->n_chans ? means[i] : 0) - RV_MEAN_CODE * steps[i % f->n_chans]);
    for (int i = 0; i < beams->n_stokes * f->n_chans; i++)
        *at++ = rv_float_word(steps[i % f->n_chans]);
}

static rv_status start_fits(rv_spectra_writer *w, const rv_spectra_facts *f,
                            const rv_beam_axes *beams, int beam, rv_error *err)
{
    rv_fits fits;
    rv_psrfits_begin(&fits, f, "SEARCH");
    rv_fits_set_integer(&fits, "IBEAM", beam, NULL);
    rv_fits_set_losses(&fits, &(rv_tally){0});
    rv_fits_add_history(&fits, w->record);
    w->header.text = rv_fits_header_bytes(&fits, &w->header.size);
    rv_psrfits_add_subint(&fits, (rv_subint_shape){f->n_chans, beams->n_stokes, 1, ROW_SAMPLES,
                                                   f->sample_s, -f->width_hz, 0});
    w->table.text = rv_fits_header_bytes(&fits, &w->table.size);
    rv_status st = rv_fits_check(&fits, RV_IO, w->file->path, "make its header", err);
    rv_fits_free(&fits);
    RV_TRY(st);
    w->row_samples = ROW_SAMPLES;
    w->head_bytes = head_bytes(f->n_chans, beams->n_stokes);
    if (!(w->row_head = malloc((size_t)w->head_bytes)))
        return rv_out_of_memory(err);
    fill_head(w->row_head, f, beams, beam);
    return RV_OK;
}

static void set_shape(rv_spectra_writer *w, const json_t *record, int64_t n_samples,
                      double sample_s, int64_t spectrum_bytes)
{
    w->record = json_copy((json_t *)record);
    w->row_samples = w->n_samples = n_samples;
    w->sample_s = sample_s;
    w->spectrum_bytes = spectrum_bytes;
}

rv_status rv_spectra_writer_start(rv_spectra_writer *w, const rv_spectra_facts *facts,
                                  const rv_beam_axes *beams, int beam, const json_t *record,
                                  rv_error *err)
{
    set_shape(w, record, facts->n_samples, facts->sample_s,
              (int64_t)facts->n_chans * beams->n_stokes * beams->bits / 8);
    if (!w->sidecar)
        return start_fits(w, facts, beams, beam, err);
    if (!(w->header.text = malloc(RV_SIGPROC_HEADER_BYTES)))
        return rv_out_of_memory(err);
    w->header.size = rv_sigproc_header(w->header.text, facts, beams, beam);
    return RV_OK;
}

/* A new copy of some bytes of a file. */
static rv_status read_part(void *out, const char *path, int64_t offset, size_t size, rv_error *err)
{
    void *bytes = malloc(size + 1);
    memcpy(out, &bytes, sizeof bytes);
    return bytes ? rv_infile_read_at(path, bytes, size, offset, err) : rv_out_of_memory(err);
}

static rv_status follow_fits(rv_spectra_writer *w, const rv_stretch *model, const rv_psrfits *p,
                             rv_error *err)
{
    const char *end = rv_fits_find_card(&p->primary.cards, "HISTORY " RV_RECORD_START);
    w->row_samples = model->row_samples;
    w->head_bytes = model->data_offset;
    if (!end || w->head_bytes != head_bytes(model->facts.n_chans, model->n_products))
        return rv_hdu_refuse(p->file, "it is not as revis wrote it", err);
    w->header = rv_fits_extend_history(&p->primary.cards, end, NULL, w->record);
    if (!w->header.text)
        return rv_out_of_memory(err);
    w->table.size = p->subint.cards.size;
    RV_TRY(read_part(&w->table.text, model->path, p->subint.data_offset - (int64_t)w->table.size,
                     w->table.size, err));
    return read_part(&w->row_head, model->path, model->offset, (size_t)w->head_bytes, err);
}

rv_status rv_spectra_writer_follow(rv_spectra_writer *w, const rv_stretch *model, int64_t n_samples,
                                   const json_t *record, rv_error *err)
{
    set_shape(w, record, n_samples, model->facts.sample_s, rv_spectrum_bytes(model));
    if (w->sidecar)
        return read_part(&w->header.text, model->path, 0, w->header.size = (size_t)model->offset,
                         err);
    rv_file_window file;
    rv_psrfits p;
    RV_TRY(rv_file_window_open(&file, model->path, err));
    rv_status st = rv_psrfits_open(&p, &file, err);
    if (st == RV_OK)
        st = follow_fits(w, model, &p, err);
    rv_psrfits_free(&p);
    rv_file_window_close(&file);
    return st;
}

static int64_t row_bytes(const rv_spectra_writer *w)
{
    return w->head_bytes + w->row_samples * w->spectrum_bytes;
}

/* `offset` counts from the end of the headers. */
static rv_status put(rv_spectra_writer *w, const void *bytes, int64_t size, int64_t offset,
                     rv_error *err)
{
    offset += (int64_t)(w->header.size + w->table.size);
    rv_sum_gather(&w->sum, rv_sum_of(bytes, (size_t)size, offset));
    return rv_outfile_write(w->file, bytes, (size_t)size, offset, err);
}

static rv_status put_head(rv_spectra_writer *w, int64_t row, rv_error *err)
{
    enum { TIMES_BYTES = 2 * sizeof(double) };
    uint32_t times[TIMES_BYTES / sizeof(uint32_t)];
    double row_s = rv_fits_real_at(w->row_head, sizeof(double));
    rv_put_double_words(rv_put_double_words(times, row_s), ((double)row + 0.5) * row_s);
    RV_TRY(put(w, times, TIMES_BYTES, row * row_bytes(w), err));
    return put(w, (char *)w->row_head + TIMES_BYTES, w->head_bytes - TIMES_BYTES,
               row * row_bytes(w) + TIMES_BYTES, err);
}

rv_status rv_spectra_write(rv_spectra_writer *w, rv_span times, const void *spectra, rv_error *err)
{
    for (int64_t t = times.first, count; t < times.end; t += count) {
        int64_t row = t / w->row_samples, within = t % w->row_samples;
        count = RV_MIN(w->row_samples - within, times.end - t);
        if (within == 0 && w->row_head)
            RV_TRY(put_head(w, row, err));
        RV_TRY(put(w, (const char *)spectra + (t - times.first) * w->spectrum_bytes,
                   count * w->spectrum_bytes,
                   row * row_bytes(w) + w->head_bytes + within * w->spectrum_bytes, err));
    }
    return RV_OK;
}

/* The last row is filled with the mean, for readers that do not heed NSTOT. */
static rv_status pad_fits(rv_spectra_writer *w, int64_t n_rows, rv_error *err)
{
    char *mean = malloc((size_t)w->spectrum_bytes);
    if (!mean)
        return rv_out_of_memory(err);
    memset(mean, RV_MEAN_CODE, (size_t)w->spectrum_bytes);
    rv_status st = RV_OK;
    for (int64_t t = w->n_samples; st == RV_OK && t < n_rows * w->row_samples; t++)
        st = rv_spectra_write(w, (rv_span){t, t + 1}, mean, err);
    free(mean);
    RV_TRY(st);
    return rv_fits_pad(w->file, (int64_t)(w->header.size + w->table.size) + n_rows * row_bytes(w),
                       err);
}

static rv_status finish_fits(rv_spectra_writer *w, const rv_tally *tally, rv_error *err)
{
    int64_t n_rows = rv_ceil_div(w->n_samples, w->row_samples);
    RV_TRY(pad_fits(w, n_rows, err));
    rv_fits_patch_losses(&w->header, tally);
    rv_fits_patch_card(&w->table, "NAXIS2", n_rows);
    rv_fits_patch_card(&w->table, "NSTOT", w->n_samples);
    rv_fits_seal(&w->header, 0);
    rv_fits_seal(&w->table, w->sum);
    return rv_outfile_write(w->file, w->table.text, w->table.size, (int64_t)w->header.size, err);
}

static rv_status write_sidecar(rv_spectra_writer *w, const rv_tally *tally, rv_error *err)
{
    json_object_set_new(w->record, "losses", rv_tally_json(tally));
    json_t *sidecar =
        json_pack("{si sI sI sO}", "version", RV_SIDECAR_VERSION, "size_bytes",
                  (json_int_t)w->header.size + row_bytes(w), "sum32",
                  (json_int_t)rv_sum_add(w->sum, rv_sum_of(w->header.text, w->header.size, 0)),
                  "record", w->record);
    char *text = rv_json_page(sidecar, 0);
    rv_status st =
        text ? rv_outfile_write(w->sidecar, text, strlen(text), 0, err) : rv_out_of_memory(err);
    json_decref(sidecar);
    free(text);
    return st;
}

rv_status rv_spectra_writer_finish(rv_spectra_writer *w, const rv_tally *tally, rv_error *err)
{
    RV_TRY((w->sidecar ? write_sidecar : finish_fits)(w, tally, err));
    return rv_outfile_write(w->file, w->header.text, w->header.size, 0, err);
}

void rv_spectra_writer_free(rv_spectra_writer *w)
{
    json_decref(w->record);
    free(w->header.text);
    free(w->table.text);
    free(w->row_head);
}

static rv_status check_sidecar(const json_t *sidecar, const char *path,
                               const rv_file_window *filterbank, rv_error *err)
{
    if (json_integer_value(json_object_get(sidecar, "version")) > RV_SIDECAR_VERSION)
        return rv_fail(err, RV_INPUT, "%s: a later revis wrote it. Use that one.", path);
    return json_integer_value(json_object_get(sidecar, "size_bytes")) == filterbank->size
               ? RV_OK
               : rv_hdu_refuse(filterbank, "it is not the size that the record beside it says",
                               err);
}

rv_status rv_sidecar_read(json_t **sidecar, const rv_file_window *filterbank, rv_error *err)
{
    char *path = rv_format("%s" RV_SIDECAR_ENDING, filterbank->path);
    struct stat info;
    *sidecar =
        path && stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size < MOST_SIDECAR_BYTES
            ? json_load_file(path, 0, NULL)
            : NULL;
    rv_status st = RV_OK;
    if (!json_is_object(json_object_get(*sidecar, "record")) ||
        (st = check_sidecar(*sidecar, path, filterbank, err)) != RV_OK) {
        json_decref(*sidecar);
        *sidecar = NULL;
    }
    free(path);
    return st;
}
