/* Equal, adjacent channels make a file. VLBI's bands all go into one, as its IFs. */
#include "formats/uvfits/header.h"
#include "formats/uvfits/uvfits.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/rows.h"
#include "obs/piece.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    rv_row_sink rows;
    int n_windows;
    rv_aips_window windows[RV_MAX_ROW_FILES];
    rv_part parts[RV_MAX_ROW_FILES];
} uvfits_sink;

static rv_status uvfits_commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    uvfits_sink *sink = (uvfits_sink *)base;
    for (int f = 0; f < sink->n_windows; f++) {
        const rv_row_file *file = &sink->rows.files[f];
        size_t size = 0;
        char *bytes = rv_uvfits_primary_header(base->output, &sink->windows[f], &sink->parts[f],
                                               sink->rows.order.n_rows, tally, &size);
        assert(!bytes || (int64_t)size == file->offset);
        RV_TRY(rv_row_file_put(file, bytes, size, 0, &file->sum, err));
        bytes = rv_uvfits_tables(base->output, &sink->windows[f], &size);
        RV_TRY(rv_row_file_put(file, bytes, size, rv_row_file_end(&sink->rows, file), NULL, err));
    }
    return rv_row_sink_commit(&sink->rows, err);
}

static void uvfits_free(rv_sink *base)
{
    rv_row_sink_release((rv_row_sink *)base);
    free(base);
}

static rv_status check_early(const char *path, bool is_phased, bool raw, bool is_double,
                             rv_error *err)
{
    return rv_aips_check("UVFITS", path, is_phased, raw, is_double, err);
}

/* Those of the whole job. */
static rv_status find_windows(uvfits_sink *sink, rv_error *err)
{
    const rv_axes *axes = rv_output_whole(sink->rows.base.output)->axes;
    if (axes->vlbi) {
        sink->windows[sink->n_windows++] = rv_aips_all_bands(axes);
        return RV_OK;
    }
    rv_aips_window *last = NULL;
    for (int i = 0; i < axes->n_bands * axes->n_chans; i++) {
        int chan = i % axes->n_chans;
        double centre_hz = rv_axes_chan_centre_hz(axes, i / axes->n_chans, chan);
        double width_hz = rv_axes_chan_natives(axes, chan) * axes->native_width_hz;
        if (last && width_hz == last->width_hz &&
            fabs(last->first_hz + last->n_chans * width_hz - centre_hz) < 1e-6 * width_hz) {
            last->n_chans++;
            continue;
        }
        if (sink->n_windows == RV_MAX_ROW_FILES)
            return rv_fail(err, RV_USAGE,
                           "%s: UVFITS needs a file for each run of equal channels, and there are "
                           "over %d. Choose fewer with --bands, or write a .uvh5 file.",
                           sink->rows.base.output->path, RV_MAX_ROW_FILES);
        last = &sink->windows[sink->n_windows++];
        *last = (rv_aips_window){i, 1, centre_hz, width_hz, 1};
    }
    return RV_OK;
}

/* One of several files is named for its bands: x_ch62-63.uvfits, x_ch109.uvfits. If it begins with
 * the narrow channel that ends a band, it is x_ch109_last.uvfits. */
static void label_window(char label[RV_ENDING_BYTES], const rv_axes *axes,
                         const rv_aips_window *window)
{
    int first = window->first_chan / axes->n_chans;
    int last = (window->first_chan + window->n_chans - 1) / axes->n_chans;
    rv_append(label, RV_ENDING_BYTES, "_ch%d", axes->obs->bands[axes->bands[first]].id);
    if (last > first)
        rv_append(label, RV_ENDING_BYTES, "-%d", axes->obs->bands[axes->bands[last]].id);
    if (window->first_chan % axes->n_chans)
        rv_append(label, RV_ENDING_BYTES, "_last");
}

/* A piece has a file for each of the job's that it has channels of. */
static void keep_own_windows(uvfits_sink *sink)
{
    const rv_output *output = sink->rows.base.output;
    const rv_axes *axes = rv_output_whole(output)->axes;
    const rv_part own = rv_part_of(output);
    int n_files = sink->n_windows;
    sink->n_windows = 0;
    for (int f = 0; f < n_files; f++) {
        rv_aips_window w = sink->windows[f];
        int first = RV_MAX(w.first_chan, own.first_chan),
            end = RV_MIN(w.first_chan + w.n_chans, own.first_chan + own.n_chans);
        if (first >= end)
            continue;
        rv_part *part = &sink->parts[sink->n_windows];
        *part = (rv_part){first,   end - first,          own.band_chans,       f,
                          n_files, .step_s = own.step_s, own.tile_integrations};
        if (n_files > 1)
            label_window(part->ending, axes, &w);
        sink->windows[sink->n_windows++] = (rv_aips_window){
            first - own.first_chan, end - first,
            rv_axes_chan_centre_hz(axes, first / axes->n_chans, first % axes->n_chans), w.width_hz,
            w.n_ifs};
    }
}

static rv_status add_file(uvfits_sink *sink, int index, rv_error *err)
{
    const rv_output *output = sink->rows.base.output;
    const rv_aips_window *w = &sink->windows[index];
    char label[RV_ENDING_BYTES] = "";
    size_t size = 0;
    char *header = rv_uvfits_primary_header(output, w, &sink->parts[index], sink->rows.order.n_rows,
                                            &(rv_tally){0}, &size);
    if (!header)
        return rv_out_of_memory(err);
    free(header);
    if (sink->n_windows > 1)
        label_window(label, output->axes, w);
    sink->rows.files[sink->rows.n_files++] =
        (rv_row_file){w->first_chan, w->n_chans, rv_piece_path(output->path, false, label),
                      .offset = (int64_t)size};
    return RV_OK;
}

static rv_status plan_files(uvfits_sink *sink, rv_error *err)
{
    rv_row_sink *rows = &sink->rows;
    const rv_output *output = rows->base.output;
    size_t table_bytes = 0;
    char *tables = rv_uvfits_tables(output, sink->windows, &table_bytes);
    if (!tables)
        return rv_out_of_memory(err);
    free(tables);
    for (int f = 0; f < sink->n_windows; f++)
        RV_TRY(add_file(sink, f, err));
    rows->parameter_words = rv_uvfits_n_parameters(output);
    rows->put_parameters = rv_uvfits_parameters;
    RV_TRY(rv_row_sink_plan(rows, err));
    for (int f = 0; f < rows->n_files; f++)
        rows->base.bytes += (double)rv_row_file_end(rows, &rows->files[f]) + (double)table_bytes;
    return RV_OK;
}

static rv_status uvfits_plan(rv_sink **out, const rv_output *output, rv_notes *notes, rv_error *err)
{
    static const rv_sink_ops ops = {rv_row_sink_open, rv_row_sink_write, uvfits_commit,
                                    uvfits_free};
    uvfits_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return rv_out_of_memory(err);
    *out = &sink->rows.base;
    RV_TRY(rv_row_sink_init(&sink->rows, &ops, output, false, err));
    RV_TRY(
        check_early(output->path, rv_aips_is_phased(output), output->raw, output->is_double, err));
    RV_TRY(find_windows(sink, err));
    keep_own_windows(sink);
    RV_TRY(plan_files(sink, err));
    if (sink->n_windows > 1)
        rv_note(notes, RV_NOTE,
                "a UVFITS file holds equal, adjacent channels, so there are %d, from %s to %s.",
                sink->n_windows, sink->rows.files[0].path,
                sink->rows.files[sink->n_windows - 1].path);
    if (rv_output_n_sources(output) > 1)
        rv_aips_note_cut_sources(output, "UVFITS", notes);
    return RV_OK;
}

const rv_output_format rv_uvfits_output = {
    "uvfits", {".uvfits", NULL}, uvfits_plan, check_early, .joining = RV_JOINED_AS_ROWS};
