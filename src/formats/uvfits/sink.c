/* Equal, adjacent channels make a file. VLBI's bands all go into one, as its IFs. */
#include "formats/uvfits/header.h"
#include "formats/uvfits/uvfits.h"

#include "base/text.h"
#include "formats/rows.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    rv_row_sink rows;
    int n_windows;
    rv_aips_window windows[RV_MAX_ROW_FILES];
} uvfits_sink;

static rv_status uvfits_commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    uvfits_sink *sink = (uvfits_sink *)base;
    for (int f = 0; f < sink->n_windows; f++) {
        const rv_row_file *file = &sink->rows.files[f];
        size_t size = 0;
        char *bytes = rv_uvfits_primary_header(base->output, &sink->windows[f],
                                               sink->rows.order.n_rows, tally, &size);
        assert(!bytes || (int64_t)size == file->offset);
        RV_TRY(rv_row_file_put(file, bytes, size, 0, err));
        bytes = rv_uvfits_tables(base->output, &sink->windows[f], &size);
        RV_TRY(rv_row_file_put(file, bytes, size, rv_row_file_end(&sink->rows, file), err));
    }
    return rv_row_sink_commit(&sink->rows, err);
}

static void uvfits_free(rv_sink *base)
{
    rv_row_sink_release((rv_row_sink *)base);
    free(base);
}

rv_status rv_uvfits_check(const char *path, bool is_phased, bool raw, bool is_double, rv_error *err)
{
    return rv_aips_check("UVFITS", path, is_phased, raw, is_double, err);
}

static rv_status find_windows(uvfits_sink *sink, rv_error *err)
{
    const rv_axes *axes = sink->rows.base.output->axes;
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
static char *window_path(const rv_output *output, const rv_aips_window *window)
{
    const rv_axes *axes = output->axes;
    const char *path = output->path, *dot = strrchr(rv_base_name(path), '.');
    int first = window->first_chan / axes->n_chans;
    int last = (window->first_chan + window->n_chans - 1) / axes->n_chans;
    char label[64] = "";
    rv_append(label, sizeof label, "_ch%d", axes->obs->bands[axes->bands[first]].id);
    if (last > first)
        rv_append(label, sizeof label, "-%d", axes->obs->bands[axes->bands[last]].id);
    dot = dot ? dot : path + strlen(path);
    return rv_format("%.*s%s%s%s", (int)(dot - path), path, label,
                     window->first_chan % axes->n_chans ? "_last" : "", dot);
}

static rv_status plan_files(uvfits_sink *sink, rv_error *err)
{
    rv_row_sink *rows = &sink->rows;
    const rv_output *output = rows->base.output;
    size_t header_bytes = 0, table_bytes = 0;
    char *header = rv_uvfits_primary_header(output, sink->windows, rows->order.n_rows,
                                            &(rv_tally){0}, &header_bytes);
    char *tables = rv_uvfits_tables(output, sink->windows, &table_bytes);
    rv_status st = header && tables ? RV_OK : rv_out_of_memory(err);
    free(header);
    free(tables);
    RV_TRY(st);
    for (const rv_aips_window *w = sink->windows; w < sink->windows + sink->n_windows; w++)
        rows->files[rows->n_files++] =
            (rv_row_file){w->first_chan, w->n_chans,
                          sink->n_windows > 1 ? window_path(output, w) : strdup(output->path),
                          .offset = (int64_t)header_bytes};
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
    RV_TRY(rv_aips_check_output("UVFITS", output, err));
    RV_TRY(find_windows(sink, err));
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
    "uvfits", {".uvfits", NULL}, uvfits_plan, .readers_correct_it = false};
