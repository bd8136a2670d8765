/* The length of each table is known beforehand, so any thread writes its rows in their place. */
#include "formats/idi/header.h"
#include "formats/idi/idi.h"

#include "base/arith.h"
#include "formats/rows.h"
#include "formats/sum.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>

enum {
    PARAMETER_WORDS = 11,
    TONE_PARAMETER_WORDS = 9,
    N_STATES = 4,   /* counts of a sampler's codes, which are left undefined */
    TONE_WORDS = 5, /* its frequency, which takes two, real and imaginary parts, and rate */
    MAX_ROW_WORDS = 1 << 28, /* readers count a row's bytes in 32 bits */
};

#define UNDEFINED UINT32_MAX /* the NaN that AIPS looks for */

typedef struct {
    rv_row_sink rows;
    rv_idi_contents contents;
    int64_t offsets[RV_IDI_N_PARTS];
    rv_row_order tone_order;
    int64_t tones_offset;
    _Atomic uint32_t tones_sum;
} idi_sink;

static void put_parameters(const rv_aspect *aspect, int a, int b, uint32_t *out)
{
    double days = aspect->days;
    for (int i = 0; i < 3; i++)
        *out++ = rv_float_word(
            (float)((aspect->places_m[a][i] - aspect->places_m[b][i]) / RV_LIGHT_M_S));
    out = rv_put_double_words(out, aspect->midnight_jd + floor(days));
    out = rv_put_double_words(out, days - floor(days));
    *out++ = htobe32((uint32_t)(256 * (a + 1) + b + 1));
    *out++ = htobe32((uint32_t)aspect->source + 1);
    *out++ = htobe32(1);
    *out = rv_float_word((float)rv_axes_integration_s(aspect->output->axes));
}

/* Of one polarisation of one band. */
static int64_t band_tone_words(const rv_axes *axes)
{
    return N_STATES + (int64_t)TONE_WORDS * axes->vlbi->max_tones;
}

static int64_t tone_row_words(const rv_axes *axes)
{
    return TONE_PARAMETER_WORDS + band_tone_words(axes) * axes->n_bands * axes->obs->n_pols;
}

static rv_status write_tone_words(idi_sink *sink, const uint32_t *words, size_t bytes,
                                  int64_t offset, rv_error *err)
{
    rv_sum_gather(&sink->tones_sum, rv_sum_of(words, bytes, 0));
    return rv_outfile_write(sink->rows.files[0].out, words, bytes, offset, err);
}

static rv_status write_tone_parameters(idi_sink *sink, int64_t integration, int antenna,
                                       int64_t offset, rv_error *err)
{
    const rv_output *output = sink->rows.base.output;
    double jd[2];
    rv_instant_utc_jd(rv_axes_middle(output->axes, integration), jd);
    uint32_t words[TONE_PARAMETER_WORDS];
    uint32_t *out =
        rv_put_double_words(words, jd[0] - rv_reference_day(output).midnight_jd + jd[1]);
    *out++ = rv_float_word((float)(rv_axes_integration_s(output->axes) / ERFA_DAYSEC));
    *out++ = htobe32((uint32_t)rv_output_source_of(output, integration) + 1);
    *out++ = htobe32((uint32_t)antenna + 1);
    out[0] = out[1] = htobe32(1); /* ARRAY and FREQID */
    out[2] = out[3] = UNDEFINED;  /* CABLE_CAL */
    return write_tone_words(sink, words, sizeof words, offset, err);
}

/* Writes the tile's bands in each of the five columns of one input, which start at `offset`. */
static rv_status write_input_tones(idi_sink *sink, const rv_tile *tile, int input, int64_t offset,
                                   uint32_t *words, rv_error *err)
{
    const rv_axes *axes = sink->rows.base.output->axes;
    int64_t n_bands = sink->rows.base.output->tile_chans / axes->n_chans,
            n_tones = axes->vlbi->max_tones, n = n_bands * n_tones;
    memset(words, 0xFF, (size_t)(n_bands * band_tone_words(axes)) * RV_WORD_BYTES);
    uint32_t *hz = words + N_STATES * n_bands, *parts = hz + 2 * n;
    for (int64_t i = 0; tile->tones && i < n; i++) {
        const rv_tone *tone =
            &tile->tones[(i / n_tones * rv_axes_n_inputs(axes) + input) * n_tones + i % n_tones];
        if (tone->hz == 0)
            continue;
        rv_put_double_words(hz + 2 * i, tone->hz);
        parts[i] = rv_float_word(tone->re);
        parts[n + i] = rv_float_word(tone->im);
        parts[2 * n + i] = 0;
    }
    const int64_t band_words[] = {N_STATES, 2 * n_tones, n_tones, n_tones, n_tones};
    for (int column = 0; column < RV_COUNT(band_words); column++) {
        int64_t band_bytes = band_words[column] * RV_WORD_BYTES;
        RV_TRY(write_tone_words(sink, words, (size_t)(n_bands * band_bytes),
                                offset + tile->first_chan / axes->n_chans * band_bytes, err));
        words += n_bands * band_words[column];
        offset += axes->n_bands * band_bytes;
    }
    return RV_OK;
}

static rv_status write_tones(idi_sink *sink, const rv_tile *tile, uint32_t *words, rv_error *err)
{
    const rv_axes *axes = sink->rows.base.output->axes;
    const bool *present = rv_row_order_present(&sink->tone_order, tile->first_integration);
    int64_t row = rv_row_order_first(&sink->tone_order, tile->first_integration);
    for (int a = 0; a < axes->n_antennas; a++) {
        if (!rv_has_baseline(present, a, a))
            continue;
        int64_t offset = sink->tones_offset + row++ * tone_row_words(axes) * RV_WORD_BYTES;
        if (tile->first_chan == 0)
            RV_TRY(write_tone_parameters(sink, tile->first_integration, a, offset, err));
        for (int pol = 0; pol < axes->obs->n_pols; pol++) {
            int64_t before = TONE_PARAMETER_WORDS + pol * band_tone_words(axes) * axes->n_bands;
            RV_TRY(write_input_tones(sink, tile, a * axes->obs->n_pols + pol,
                                     offset + before * RV_WORD_BYTES, words, err));
        }
    }
    return RV_OK;
}

static rv_status idi_write(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    idi_sink *sink = (idi_sink *)base;
    RV_TRY(rv_row_sink_write(base, tile, err));
    if (sink->contents.n_tone_rows == 0)
        return RV_OK;
    uint32_t *words = malloc((size_t)tone_row_words(base->output->axes) * RV_WORD_BYTES);
    rv_status st = words ? write_tones(sink, tile, words, err) : rv_out_of_memory(err);
    free(words);
    return st;
}

static bool has_part(const idi_sink *sink, rv_idi_part part)
{
    return part != RV_IDI_TONES_HEADER || sink->contents.n_tone_rows > 0;
}

static rv_status idi_commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    static const _Atomic uint32_t no_data;
    idi_sink *sink = (idi_sink *)base;
    const _Atomic uint32_t *sums[RV_IDI_N_PARTS] = {[RV_IDI_PRIMARY] = &no_data,
                                                    [RV_IDI_TONES_HEADER] = &sink->tones_sum,
                                                    [RV_IDI_DATA_HEADER] =
                                                        &sink->rows.files[0].sum};
    for (rv_idi_part part = 0; part < RV_IDI_N_PARTS; part++) {
        if (!has_part(sink, part))
            continue;
        size_t size = 0;
        char *bytes = rv_idi_part_bytes(&sink->contents, part, tally, &size);
        RV_TRY(
            rv_row_file_put(sink->rows.files, bytes, size, sink->offsets[part], sums[part], err));
    }
    return rv_row_sink_commit(&sink->rows, err);
}

static void idi_free(rv_sink *base)
{
    idi_sink *sink = (idi_sink *)base;
    rv_row_sink_release(&sink->rows);
    rv_row_order_free(&sink->tone_order);
    free(sink);
}

static rv_status check_early(const char *path, bool is_phased, bool raw, bool is_double,
                             rv_error *err)
{
    return rv_aips_check("FITS-IDI", path, is_phased, raw, is_double, err);
}

static rv_status check_axes(const rv_output *output, rv_notes *notes, rv_error *err)
{
    const rv_axes *axes = output->axes;
    if (axes->n_antennas > RV_AIPS_CODED_ANTENNAS)
        return rv_fail(err, RV_USAGE,
                       "%s: FITS-IDI holds %d antennas, and there are %d. Choose fewer with "
                       "--select-antennas, or write a .uvfits or .uvh5 file.",
                       output->path, RV_AIPS_CODED_ANTENNAS, axes->n_antennas);
    if (rv_axes_chan_natives(axes, axes->n_chans - 1) != rv_axes_chan_natives(axes, 0))
        return rv_fail(
            err, RV_USAGE,
            "%s: FITS-IDI holds channels of one width, and averaging %d leaves a narrow "
            "one at the end of a band. Give an --average that divides %d, or write a .uvh5 file.",
            output->path, axes->average, axes->native_chans);
    if (3.0 * RV_VIS_PRODUCTS * axes->n_bands * axes->n_chans > MAX_ROW_WORDS ||
        (axes->vlbi && tone_row_words(axes) > MAX_ROW_WORDS))
        return rv_fail(err, RV_USAGE,
                       "%s: a row of FITS-IDI cannot hold so many channels or tones. Choose fewer "
                       "with --bands, or write a .uvh5 file.",
                       output->path);
    for (int a = 0; a < axes->n_antennas; a++) {
        const char *whole = rv_axes_antenna(axes, a)->name;
        rv_aips_name name = rv_aips_name_of(whole, a + 1, RV_AIPS_NAME_CHARS);
        if (name.is_cut) {
            rv_note(notes, RV_WARNING,
                    "FITS-IDI has %d characters for an antenna's name, so longer ones are cut: "
                    "'%s' is '%s'.",
                    RV_AIPS_NAME_CHARS, whole, name.text);
            break;
        }
    }
    rv_aips_note_cut_sources(output, "FITS-IDI", notes);
    return RV_OK;
}

/* Bands are kept apart if they are VLBI's, or if they do not all join. */
static rv_aips_window find_window(const rv_axes *axes)
{
    rv_aips_window window = rv_aips_all_bands(axes);
    bool join = !axes->vlbi;
    for (int band = 1; band < axes->n_bands; band++)
        join &= fabs(rv_aips_if_offset_hz(axes, &window, band) / window.width_hz -
                     band * axes->n_chans) < 1e-6;
    if (join)
        window.n_ifs = 1;
    return window;
}

static rv_status place_parts(idi_sink *sink, rv_error *err)
{
    int64_t offset = 0;
    for (rv_idi_part part = 0; part < RV_IDI_N_PARTS; part++) {
        if (!has_part(sink, part))
            continue;
        size_t size = 0;
        char *bytes = rv_idi_part_bytes(&sink->contents, part, &(rv_tally){0}, &size);
        if (!bytes)
            return rv_out_of_memory(err);
        free(bytes);
        sink->offsets[part] = offset;
        offset += (int64_t)size;
        if (part == RV_IDI_TONES_HEADER) {
            sink->tones_offset = offset;
            offset += rv_fits_padded(sink->contents.n_tone_rows *
                                     tone_row_words(sink->rows.base.output->axes) * RV_WORD_BYTES);
        }
    }
    sink->rows.files[0].offset = offset;
    return RV_OK;
}

static rv_status idi_plan(rv_sink **out, const rv_output *output, rv_notes *notes, rv_error *err)
{
    static const rv_sink_ops ops = {rv_row_sink_open, idi_write, idi_commit, idi_free};
    idi_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return rv_out_of_memory(err);
    rv_row_sink *rows = &sink->rows;
    const rv_axes *axes = output->axes;
    *out = &rows->base;
    RV_TRY(rv_row_sink_init(rows, &ops, output, true, err));
    RV_TRY(
        check_early(output->path, rv_aips_is_phased(output), output->raw, output->is_double, err));
    RV_TRY(check_axes(output, notes, err));
    if (axes->vlbi && axes->vlbi->max_tones > 0)
        RV_TRY(rv_row_order_init(&sink->tone_order, output, RV_PRESENT_ANTENNAS, err));
    sink->contents =
        (rv_idi_contents){output, find_window(axes), rows->order.n_rows, sink->tone_order.n_rows};

    rows->parameter_words = PARAMETER_WORDS;
    rows->put_parameters = put_parameters;
    rows->has_band_weights = axes->vlbi;
    rows->files[rows->n_files++] =
        (rv_row_file){0, sink->contents.window.n_chans, .path = strdup(output->path)};
    RV_TRY(rv_row_sink_plan(rows, err));
    RV_TRY(place_parts(sink, err));
    rows->base.bytes = (double)rv_row_file_end(rows, rows->files);
    return RV_OK;
}

const rv_output_format rv_idi_output = {
    "fits-idi",  {".idifits", ".idi", NULL},   idi_plan,
    check_early, .joining = RV_JOINED_AS_ROWS, .joins_only_in_time = true};
