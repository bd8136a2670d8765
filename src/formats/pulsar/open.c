/* Recognises files of spectra, and puts them in order. */
#include "formats/pulsar/reader.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>

bool rv_holds_spectra(const char *path)
{
    rv_file_window file;
    rv_hdu hdu = {0};
    rv_error unused;
    if (rv_file_window_open(&file, path, &unused) != RV_OK)
        return false;
    bool holds = rv_is_sigproc(&file) ||
                 (rv_hdu_is_fits(&file) && rv_hdu_read(&hdu, &file, 0, &unused) == RV_OK &&
                  rv_fits_card_is(&hdu.cards, "FITSTYPE", "PSRFITS"));
    free(hdu.cards.text);
    rv_file_window_close(&file);
    return holds;
}

static rv_status add_stretches(rv_spectra *s, rv_file_window *file, rv_notes *notes, rv_error *err)
{
    if (rv_hdu_is_fits(file))
        return rv_psrfits_read(&s->stretches, &s->n_stretches, file, err);
    rv_stretch stretch;
    if (rv_is_sigproc(file))
        RV_TRY(rv_sigproc_read(&stretch, file, err));
    else if (rv_ends_with(file->path, ".dat"))
        RV_TRY(rv_presto_read(&stretch, file, err));
    else
        return rv_fail(err, RV_INPUT,
                       "%s: %s. Give a SIGPROC filterbank or time series, PSRFITS, or a PRESTO "
                       ".dat; 'revis beam' makes them of voltages.",
                       file->path, file->size ? "it does not hold spectra" : "the file is empty");
    if ((file->size - stretch.offset) % rv_spectrum_bytes(&stretch))
        rv_note(notes, RV_WARNING,
                "%s: it ends in the middle of a spectrum, so it may be cut short.", file->path);
    if (stretch.n_products > 2 && s->n_stretches == 0)
        rv_note(
            notes, RV_NOTE,
            "%s: the first of its %d products is taken for Stokes I, and the rest are not used.",
            file->path, stretch.n_products);
    if (!rv_grow(&s->stretches, s->n_stretches, sizeof stretch))
        return rv_out_of_memory(err);
    s->stretches[s->n_stretches++] = stretch;
    return RV_OK;
}

static rv_status add_file(rv_spectra *s, const char *path, rv_notes *notes, rv_error *err)
{
    rv_file_window file;
    RV_TRY(rv_file_window_open(&file, path, err));
    rv_status st = add_stretches(s, &file, notes, err);
    rv_file_window_close(&file);
    return st;
}

static int by_start(const void *a, const void *b)
{
    return RV_ORDER(0, rv_seconds_between(((const rv_stretch *)a)->facts.start,
                                          ((const rv_stretch *)b)->facts.start));
}

static const char *misfit_of(const rv_stretch *s, const rv_stretch *before, double gap_s)
{
    const rv_spectra_facts *f = &s->facts, *g = &before->facts;
    if (f->n_chans != g->n_chans || fabs(f->top_hz - g->top_hz) > f->width_hz / 4 ||
        fabs(f->width_hz / g->width_hz - 1) > 1e-3 || fabs(f->sample_s / g->sample_s - 1) > 1e-7 ||
        f->dm != g->dm || s->bits != before->bits)
        return "their channels, sample times, DMs or depths differ";
    return !(gap_s > -f->sample_s / 2 - 1e-6) ? "they overlap in time"
           : gap_s > RV_MAX_GAP_S             ? "more than a minute lies between them"
                                              : NULL;
}

static rv_status join(rv_spectra *s, rv_notes *notes, rv_error *err)
{
    qsort(s->stretches, s->n_stretches, sizeof *s->stretches, by_start);
    s->name = s->stretches->path;
    s->facts = s->stretches->facts;
    int64_t n_missing = 0;
    for (rv_stretch *next = s->stretches; next < s->stretches + s->n_stretches; next++) {
        s->is_float |= next->bits > 8 || next->n_added > 1 ||
                       (next->is_big_endian && !next->has_steady_scales);
        if (next == s->stretches)
            continue;
        const rv_stretch *last = next - 1;
        double gap_s = rv_seconds_between(last->facts.start, next->facts.start) -
                       rv_spectra_duration_s(&last->facts);
        const char *misfit = misfit_of(next, last, gap_s);
        if (misfit)
            return rv_fail(err, RV_INPUT,
                           "%.800s does not follow on from %.800s: %s. Give each by itself.",
                           next->path, last->path, misfit);
        int64_t gap = gap_s > 2e-6 ? llround(gap_s / s->facts.sample_s) : 0; /* an MJD is coarse */
        next->first = s->facts.n_samples + gap;
        s->facts.n_samples = next->first + next->facts.n_samples;
        n_missing += gap;
    }
    if (n_missing > 0)
        rv_note(notes, RV_WARNING,
                "%s: %s is missing between its rows or files, and has no weight.", s->name,
                rv_quantity_label((double)n_missing * s->facts.sample_s, RV_SECONDS).text);
    return s->facts.n_samples > 0
               ? RV_OK
               : rv_fail(err, RV_INPUT, "%s: it has no samples. Fetch it again.", s->name);
}

rv_status rv_spectra_open(rv_spectra *s, const rv_inputs *inputs, rv_notes *notes, rv_error *err)
{
    *s = (rv_spectra){0};
    for (rv_input_file *file = inputs->files; file < inputs->files + inputs->n_files; file++) {
        file->passed_over = !file->named && !rv_holds_spectra(file->path);
        if (!file->passed_over)
            RV_TRY(add_file(s, file->path, notes, err));
    }
    if (s->n_stretches == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: neither it nor the files with it are filterbanks or PSRFITS. Name one; "
                       "'revis beam' makes them of voltages.",
                       inputs->n_files ? inputs->files->path : "the input");
    return join(s, notes, err);
}

rv_status rv_spectra_select(rv_spectra *s, rv_when start, double duration_s, rv_error *err)
{
    rv_spectra_facts *f = &s->facts;
    double offset_s = start.absolute ? rv_seconds_between(f->start, rv_day_time_of(start.instant))
                                     : start.offset_s;
    double first = fmax(round(offset_s / f->sample_s), 0), end = (double)f->n_samples;
    if (duration_s > 0)
        end = fmin(end, round((offset_s + duration_s) / f->sample_s));
    if (!(first < end) || isnan(offset_s))
        return rv_fail(err, RV_USAGE,
                       "%s: --start and --duration select none of its %s, from MJD %.8f.", s->name,
                       rv_quantity_label(rv_spectra_duration_s(f), RV_SECONDS).text,
                       rv_mjd(f->start));
    s->n_skipped = (int64_t)first;
    f->n_samples = (int64_t)(end - first);
    f->start.second += first * f->sample_s;
    return RV_OK;
}

void rv_spectra_close(rv_spectra *s)
{
    free(s->stretches);
}
