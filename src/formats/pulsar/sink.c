#include "formats/pulsar/sink.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/part.h"
#include "formats/pulsar/writer.h"
#include "obs/piece.h"

#include <erfa.h>
#include <erfam.h>
#include <stdlib.h>

typedef struct {
    rv_sink base;
    int n_each;         /* files of a beam, which are listed together */
    rv_outfile **files; /* those of `paths` */
    rv_spectra_writer *writers;
} beam_sink;

static rv_spectra_facts facts_of(const rv_output *output, int beam)
{
    const rv_axes *axes = output->axes;
    const rv_site *site = &axes->obs->site;
    const rv_pointing *pointing = &output->beams->pointings[beam];
    rv_spectra_facts f = {.direction = pointing->direction,
                          .start = rv_day_time_of(rv_axes_start(axes, 0)),
                          .sample_s = rv_axes_integration_s(axes),
                          .n_samples = axes->n_integrations,
                          .n_chans = axes->n_bands * axes->n_chans,
                          .top_hz =
                              rv_axes_chan_centre_hz(axes, axes->n_bands - 1, axes->n_chans - 1),
                          .width_hz = axes->average * axes->native_width_hz};
    rv_copy_name(f.source, sizeof f.source, pointing->name);
    rv_copy_name(f.telescope, sizeof f.telescope, axes->obs->telescope ? axes->obs->telescope : "");
    eraGd2gc(ERFA_WGS84, site->longitude_rad, site->latitude_rad, site->height_m, f.itrs_m);
    return f;
}

/* For merging, the beams count as channels that lie side by side. */
static rv_part part_of(const rv_output *output, int beam)
{
    rv_part part = rv_part_of(output);
    part.file = beam;
    part.n_files = output->beams->n_beams;
    part.first_chan = beam * part.n_chans;
    part.band_chans *= part.n_files;
    if (part.n_files > 1)
        snprintf(part.ending, sizeof part.ending, RV_BEAM_ENDING, beam);
    return part;
}

static rv_status sink_open(rv_sink *base, rv_error *err)
{
    beam_sink *sink = (beam_sink *)base;
    const rv_output *output = base->output;
    size_t n_files = json_array_size(base->exact_paths);
    RV_TRY(rv_outfile_check_space(output->path, base->bytes, err));
    for (size_t i = 0; i < n_files; i++)
        RV_TRY(rv_outfile_open(&sink->files[i],
                               json_string_value(json_array_get(base->exact_paths, i)),
                               output->overwrite, err));
    for (int beam = 0; beam < output->beams->n_beams; beam++) {
        rv_spectra_writer *w = &sink->writers[beam];
        rv_outfile **own = sink->files + (ptrdiff_t)beam * sink->n_each;
        w->file = own[0];
        w->sidecar = sink->n_each > 1 ? own[1] : NULL;
        rv_part part = part_of(output, beam);
        rv_spectra_facts facts = facts_of(output, beam);
        json_t *record = rv_part_record(output, &part);
        rv_status st = rv_spectra_writer_start(w, &facts, output->beams, beam, record, err);
        json_decref(record);
        RV_TRY(st);
    }
    return RV_OK;
}

static rv_status sink_write(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    rv_span times = {tile->first_integration, tile->first_integration + tile->n_integrations};
    for (int beam = 0; beam < base->output->beams->n_beams; beam++) {
        rv_spectra_writer *w = &((beam_sink *)base)->writers[beam];
        int64_t skipped = w->spectrum_bytes * base->output->tile_integrations * beam;
        RV_TRY(rv_spectra_write(w, times, (char *)tile->values + skipped, err));
    }
    return RV_OK;
}

static rv_status sink_commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    beam_sink *sink = (beam_sink *)base;
    for (int beam = 0; beam < base->output->beams->n_beams; beam++)
        RV_TRY(rv_spectra_writer_finish(&sink->writers[beam], tally, err));
    return rv_outfile_commit_backwards(sink->files, base->layout.n_rows * sink->n_each, err);
}

static void sink_free(rv_sink *base)
{
    beam_sink *sink = (beam_sink *)base;
    for (int i = 0; sink->files && i < base->layout.n_rows * sink->n_each; i++)
        rv_outfile_free(sink->files[i]);
    for (int i = 0; sink->writers && i < base->layout.n_rows; i++)
        rv_spectra_writer_free(&sink->writers[i]);
    free(sink->files);
    free(sink->writers);
    free(sink);
}

static rv_status claim_files(beam_sink *sink, int beam, rv_error *err)
{
    char *path =
        rv_piece_path(sink->base.output->path, false, part_of(sink->base.output, beam).ending);
    char *sidecar = path ? rv_format("%s" RV_SIDECAR_ENDING, path) : NULL;
    rv_status st = sidecar ? rv_sink_claim(&sink->base, path, err) : rv_out_of_memory(err);
    if (st == RV_OK && sink->n_each > 1)
        st = rv_sink_claim(&sink->base, sidecar, err);
    free(path);
    free(sidecar);
    return st;
}

static rv_status plan(rv_sink **out, const rv_output *output, bool is_fits, rv_error *err)
{
    static const rv_sink_ops ops = {sink_open, sink_write, sink_commit, sink_free};
    const rv_beam_axes *beams = output->beams;
    *out = NULL;
    if (!beams)
        return rv_fail(err, RV_USAGE,
                       "%s: that format holds beams. Write a .uvh5 file, or run 'revis beam'.",
                       output->path);
    if (is_fits && beams->bits > 8)
        return rv_fail(err, RV_USAGE,
                       "%s: PSRFITS is written with 8 bits. For floats, write a .fil.",
                       output->path);
    beam_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return rv_out_of_memory(err);
    rv_spectra_facts facts = facts_of(output, 0);
    *sink = (beam_sink){
        {&ops, output, .layout = {beams->n_beams, beams->n_stokes, .power_bytes = beams->bits / 8},
         .bytes = beams->n_beams * rv_spectra_file_bytes(&facts, beams, is_fits)},
        is_fits ? 1 : 2,
        calloc(2 * (size_t)beams->n_beams, sizeof(rv_outfile *)),
        calloc((size_t)beams->n_beams, sizeof *sink->writers)};
    *out = &sink->base;
    if (!sink->files || !sink->writers)
        return rv_out_of_memory(err);
    for (int beam = 0; beam < beams->n_beams; beam++)
        RV_TRY(claim_files(sink, beam, err));
    return RV_OK;
}

static rv_status plan_filterbank(rv_sink **out, const rv_output *output, rv_notes *notes,
                                 rv_error *err)
{
    (void)notes;
    return plan(out, output, false, err);
}

static rv_status plan_psrfits(rv_sink **out, const rv_output *output, rv_notes *notes,
                              rv_error *err)
{
    (void)notes;
    return plan(out, output, true, err);
}

const rv_output_format rv_filterbank_output = {"filterbank",
                                               {".fil"},
                                               plan_filterbank,
                                               .joining = RV_JOINED_AS_SPECTRA,
                                               .sidecar_ending = RV_SIDECAR_ENDING,
                                               .joins_only_in_time = true,
                                               .holds_beams = true};
const rv_output_format rv_psrfits_output = {"psrfits",
                                            {".sf"},
                                            plan_psrfits,
                                            .joining = RV_JOINED_AS_SPECTRA,
                                            .joins_only_in_time = true,
                                            .holds_beams = true};
