/* Pieces of a beam follow one another in time. PSRFITS has its rows cut anew. */
#include "merge/steps.h"

#include "base/arith.h"
#include "formats/pulsar/writer.h"
#include "formats/verify.h"

#include <stdlib.h>

enum { BATCH_BYTES = 512 << 10 };

typedef struct {
    rv_file_window window;
    rv_stretch *stretches;
    size_t count;
} open_piece;

static rv_status read_header(open_piece *p, const rv_piece_file *file, bool is_fits, rv_error *err)
{
    RV_TRY(rv_verify(file->path, &(rv_verdict){0}, err));
    RV_TRY(rv_file_window_open(&p->window, file->path, err));
    if (is_fits)
        RV_TRY(rv_psrfits_read(&p->stretches, &p->count, &p->window, err));
    else if (!(p->stretches = calloc(p->count = 1, sizeof *p->stretches)))
        return rv_out_of_memory(err);
    else
        RV_TRY(rv_sigproc_read(p->stretches, &p->window, err));
    return p->count == 1 && p->stretches->facts.n_samples ==
                                file->place.integrations.end - file->place.integrations.first
               ? RV_OK
               : rv_refuse_misfit(file->path, err);
}

static rv_status copy_spectra(rv_merge *m, open_piece *p, int64_t first, rv_spectra_writer *w,
                              rv_error *err)
{
    const rv_stretch *s = p->stretches;
    int64_t size = rv_spectrum_bytes(s);
    if (size != w->spectrum_bytes)
        return rv_refuse_misfit(s->path, err);
    for (int64_t t = 0, count; t < s->facts.n_samples; t += count) {
        const uint8_t *batch;
        int64_t within = t % s->row_samples;
        count = RV_MIN(RV_MIN(s->row_samples - within, s->facts.n_samples - t),
                       rv_ceil_div(BATCH_BYTES, size));
        RV_TRY(rv_file_window_get(&p->window,
                                  s->offset + t / s->row_samples * s->row_bytes + s->data_offset +
                                      within * size,
                                  count * size, 0, &batch, err));
        RV_TRY(rv_spectra_write(w, (rv_span){first + t, first + t + count}, batch, err));
        RV_TRY(rv_merge_advance(m, (size_t)(count * size), err));
    }
    return RV_OK;
}

rv_status rv_join_beam(rv_merge *m, const rv_piece_file *files, size_t n_files, rv_outfile *out,
                       rv_error *err)
{
    rv_outfile *sidecar =
        m->format->sidecar_ending ? m->outs[m->n_visibility_files + files->part.file] : NULL;
    rv_spectra_writer w = {out, .sidecar = sidecar};
    rv_status st = RV_OK;
    for (const rv_piece_file *file = files; st == RV_OK && file < files + n_files; file++) {
        open_piece p = {0};
        st = read_header(&p, file, !sidecar, err);
        if (st == RV_OK && file == files)
            st = rv_spectra_writer_follow(&w, p.stretches, file->place.job_integrations, m->record,
                                          err);
        if (st == RV_OK)
            st = copy_spectra(m, &p, file->place.integrations.first, &w, err);
        rv_file_window_close(&p.window);
        free(p.stretches);
    }
    if (st == RV_OK)
        st = rv_spectra_writer_finish(&w, &m->tally, err);
    rv_spectra_writer_free(&w);
    return st;
}
