/* The two layouts of MWA correlator FITS: a file for each band, and a metafits to match.
 *
 * Every integration takes the same space, so headers are made once and any thread writes its
 * tile straight to its place. */
#include "base/arith.h"
#include "base/outfile.h"
#include "base/text.h"
#include "formats/mwa/metafits.h"
#include "formats/part.h"
#include "formats/sum.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { N_PRODUCTS = 4, FIRST_REVERSED_CHANNEL = 129 };

typedef struct {
    char header[RV_FITS_BLOCK];
    int64_t data_bytes, bytes; /* the second includes header and padding */
} hdu_template;

typedef struct {
    rv_sink base;
    bool is_mwax;
    rv_metafits meta;
    int n_files;
    char *paths[RV_MWA_CHANNELS + 1]; /* the bands, and last the metafits */
    rv_outfile *files[RV_MWA_CHANNELS + 1];
    int64_t primary_bytes[RV_MWA_CHANNELS];
    hdu_template values, weights; /* the legacy layout has no weights */
} fits_sink;

typedef struct {
    int64_t unix_s, milliseconds;
} start_time;

static start_time start_of(const rv_axes *axes, int64_t integration)
{
    rv_instant t = rv_clock_instant(&axes->obs->clock, rv_axes_samples(axes, integration).first);
    return (start_time){rv_unix_of_gps(t.gps_s), llround(t.fraction_s * 1e3)};
}

static int band_channel(const rv_axes *axes, int band)
{
    return axes->obs->bands[axes->bands[band]].id;
}

/* The receivers sent the channels above 128 in descending order. */
static int gpubox_number(const rv_metafits *meta, int channel)
{
    int index = rv_metafits_channel_index(meta, channel), n_ascending = 0;
    while (n_ascending < meta->n_channels && meta->channels[n_ascending] < FIRST_REVERSED_CHANNEL)
        n_ascending++;
    return index < n_ascending ? index + 1 : n_ascending + meta->n_channels - index;
}

static void set_start(rv_fits *fits, start_time start)
{
    rv_fits_set_integer(fits, "TIME", start.unix_s, "[s] Unix time of the start");
    rv_fits_set_integer(fits, "MILLITIM", start.milliseconds, "[ms] after TIME");
    rv_fits_set_integer(fits, "MARKER", 0, "integration number");
}

static void set_mwax_keys(rv_fits *fits, const fits_sink *sink, int band)
{
    const rv_axes *axes = sink->base.output->axes;
    rv_fits_set_integer(fits, "CORR_VER", 2, "MWAX layout");
    rv_fits_set_text(fits, "U2S_VER", "revis " RV_VERSION, NULL);
    rv_fits_set_text(fits, "CBF_VER", "revis " RV_VERSION, NULL);
    rv_fits_set_text(fits, "DB2F_VER", "revis " RV_VERSION, NULL);
    rv_fits_set_real(fits, "FINECHAN", axes->average * axes->native_width_hz / 1e3, "[kHz]");
    rv_fits_set_integer(fits, "NFINECHS", axes->n_chans, NULL);
    rv_fits_set_integer(fits, "NINPUTS", rv_axes_n_inputs(axes), NULL);
    rv_fits_set_integer(fits, "CORRCHAN",
                        rv_metafits_channel_index(&sink->meta, band_channel(axes, band)), NULL);
}

/* A new primary header, whose size does not depend on `tally`. */
static char *primary_header(const fits_sink *sink, int band, const rv_tally *tally, size_t *size)
{
    const rv_output *output = sink->base.output;
    rv_fits fits;
    rv_fits_create(&fits);
    fits_create_img(fits.file, BYTE_IMG, 0, NULL, &fits.status);
    rv_fits_set_integer(&fits, "OBSID", sink->meta.obsid, NULL);
    fits_write_key_str(fits.file, "PROJID", sink->meta.project, NULL, &fits.status);
    set_start(&fits, start_of(output->axes, 0));
    rv_fits_set_real(&fits, "INTTIME", rv_axes_integration_s(output->axes), "[s]");
    if (sink->is_mwax)
        set_mwax_keys(&fits, sink, band);
    rv_fits_set_losses(&fits, tally);
    rv_fits_reserve_primary_sums(&fits, output->axes->n_integrations * (1 + sink->is_mwax));
    rv_part part = rv_part_of(output);
    part.first_chan += band * part.band_chans;
    part.n_chans = part.band_chans;
    part.file = output->first_band + band;
    part.n_files = rv_output_whole(output)->axes->n_bands;
    json_t *record = rv_part_record(output, &part);
    rv_fits_add_history(&fits, record);
    json_decref(record);
    char *header = rv_fits_header_bytes(&fits, size);
    if (header)
        rv_fits_seal(&(rv_fits_cards){header, *size}, 0);
    rv_fits_free(&fits);
    return header;
}

static rv_status make_template(hdu_template *hdu, const fits_sink *sink, int64_t row_floats,
                               int64_t n_rows, rv_error *err)
{
    const rv_output *output = sink->base.output;
    double integration_s = rv_axes_integration_s(output->axes);
    rv_fits fits;
    rv_fits_create(&fits);
    fits_create_img(fits.file, BYTE_IMG, 0, NULL, &fits.status);
    fits_create_imgll(fits.file, FLOAT_IMG, 2, (LONGLONG[]){row_floats, n_rows}, &fits.status);
    set_start(&fits, (start_time){0});
    if (!sink->is_mwax) {
        rv_fits_set_real(&fits, "INTTIME", integration_s, "[s]");
        rv_fits_set_real(&fits, "BSCALE",
                         output->raw ? 1 : 1 / (output->axes->average * integration_s), NULL);
    }
    rv_fits_reserve_sums(&fits);
    size_t size;
    char *header = rv_fits_header_bytes(&fits, &size);
    rv_fits_free(&fits);
    if (!header)
        return rv_out_of_memory(err);
    memcpy(hdu->header, header, sizeof hdu->header);
    free(header);
    hdu->data_bytes = row_floats * n_rows * (int64_t)sizeof(float);
    hdu->bytes = RV_FITS_BLOCK + rv_fits_padded(hdu->data_bytes);
    return RV_OK;
}

static rv_status write_hdu(rv_outfile *file, const hdu_template *hdu, int64_t offset,
                           const void *data, const rv_axes *axes, int64_t integration,
                           rv_error *err)
{

    start_time start = start_of(axes, integration);
    char header[RV_FITS_BLOCK];
    memcpy(header, hdu->header, sizeof header);
    const rv_fits_cards cards = {header, sizeof header};
    rv_fits_patch_card(&cards, "TIME", start.unix_s);
    rv_fits_patch_card(&cards, "MILLITIM", start.milliseconds);
    rv_fits_patch_card(&cards, "MARKER", integration);
    rv_fits_seal(&cards, rv_sum_of(data, (size_t)hdu->data_bytes, 0));

    RV_TRY(rv_outfile_write(file, header, sizeof header, offset, err));
    RV_TRY(rv_fits_pad(file, offset + RV_FITS_BLOCK + hdu->data_bytes, err));
    return rv_outfile_write(file, data, (size_t)hdu->data_bytes, offset + RV_FITS_BLOCK, err);
}

/* The mean over channels of `weights`, or 1 if that is NULL, as big-endian floats. */
static void average_weights(const float *weights, size_t n_rows, size_t n_chans, uint32_t *out)
{
    for (size_t i = 0; i < n_rows * N_PRODUCTS; i++) {
        double sum = 0;
        for (size_t chan = 0; weights && chan < n_chans; chan++)
            sum += weights[(i / N_PRODUCTS * n_chans + chan) * N_PRODUCTS + i % N_PRODUCTS];
        out[i] = rv_float_word(weights ? (float)(sum / (double)n_chans) : 1);
    }
}

static rv_status fits_write_tile(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    fits_sink *sink = (fits_sink *)base;
    const rv_axes *axes = base->output->axes;
    int band = tile->first_chan / axes->n_chans;
    rv_outfile *file = sink->files[band];
    size_t n_values = (size_t)sink->values.data_bytes / (2 * sizeof(float));
    uint32_t *means = malloc((size_t)sink->weights.data_bytes + 1);
    rv_status st = means ? RV_OK : rv_out_of_memory(err);

    for (int i = 0; st == RV_OK && i < tile->n_integrations; i++) {
        int64_t integration = tile->first_integration + i;
        int64_t offset =
            sink->primary_bytes[band] + integration * (sink->values.bytes + sink->weights.bytes);
        st = write_hdu(file, &sink->values, offset,
                       (const char *)tile->values + i * sink->values.data_bytes, axes, integration,
                       err);
        if (st != RV_OK || !sink->is_mwax)
            continue;
        average_weights(tile->weights ? tile->weights + (size_t)i * n_values : NULL,
                        (size_t)base->layout.n_rows, (size_t)axes->n_chans, means);
        st = write_hdu(file, &sink->weights, offset + sink->values.bytes, means, axes, integration,
                       err);
    }
    free(means);
    return st;
}

static rv_status write_metafits(fits_sink *sink, rv_error *err)
{
    const rv_output *output = sink->base.output;
    const char *original = output->axes->obs->metadata_path;
    rv_fits fits;
    rv_status st = rv_fits_load(&fits, original, READWRITE, RV_MAX_METAFITS_BYTES, err);
    if (st == RV_OK) {
        rv_metafits_match(&fits, &sink->meta, output, sink->is_mwax);
        rv_fits_finish_sealed(&fits);
        st = rv_fits_check(&fits, RV_INPUT, original, "edit a copy", err);
    }
    if (st == RV_OK)
        st = rv_outfile_write(sink->files[sink->n_files - 1], fits.bytes, fits.size, 0, err);
    rv_fits_free(&fits);
    return st;
}

static rv_status fits_open_files(rv_sink *base, rv_error *err)
{
    fits_sink *sink = (fits_sink *)base;
    RV_TRY(rv_make_directory(base->output->path, err));
    RV_TRY(rv_outfile_check_space(sink->paths[0], base->bytes, err));
    for (int i = 0; i < sink->n_files; i++)
        RV_TRY(rv_outfile_open(&sink->files[i], sink->paths[i], base->output->overwrite, err));
    return write_metafits(sink, err);
}

static rv_status fits_commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    fits_sink *sink = (fits_sink *)base;
    for (int band = 0; band < sink->n_files - 1; band++) {
        size_t size;
        char *header = primary_header(sink, band, tally, &size);
        rv_status st = header ? rv_outfile_write(sink->files[band], header, size, 0, err)
                              : rv_out_of_memory(err);
        free(header);
        RV_TRY(st);
    }
    return rv_outfile_commit(sink->files, sink->n_files, err);
}

static void fits_free_sink(rv_sink *base)
{
    fits_sink *sink = (fits_sink *)base;
    for (int i = 0; i < sink->n_files; i++) {
        rv_outfile_free(sink->files[i]);
        free(sink->paths[i]);
    }
    rv_metafits_free(&sink->meta);
    free(sink);
}

static rv_status check_fits_can_hold(const rv_output *output, bool is_mwax, rv_error *err)
{
    const rv_axes *axes = output->axes;
    int64_t rate = axes->obs->clock.rate_samples;
    const char *lack = NULL;
    if (strcmp(axes->obs->telescope, "MWA") != 0 || !axes->obs->metadata_path)
        lack = "needs MWA voltages and their metafits. Give --metafits";
    else if (output->is_double)
        lack = "holds single precision. Leave out --precision";
    else if (axes->native_chans % axes->average)
        lack = "needs channels of equal width. Average 1, 2, 4, 8, 16, 32, 64 or 128 of them";
    else if (RV_MWA_BAND_HZ % axes->n_chans)
        lack = "needs channels that are a whole number of Hz wide. Change --freq-res";
    else if (axes->n_spectra * axes->spectrum_samples * 1000 % rate ||
             axes->origin % rate * 1000 % rate)
        lack = "counts time in whole milliseconds. Choose such a --time-res and --start";
    else if (output->tile_chans != axes->n_chans)
        lack = "is written a band at a time, and this one is too large. Give a wider --freq-res";
    else if (!is_mwax && axes->is_centred)
        lack = "is for legacy voltages. Give --format mwax-fits";
    else if (!is_mwax && axes->n_antennas != RV_VCS_TILES)
        lack = "holds all 128 tiles. Leave out --select-antennas";
    if (lack)
        return rv_fail(err, RV_USAGE, "%s: the %s layout %s, or write a .uvh5 file.", output->path,
                       is_mwax ? "MWAX FITS" : "gpubox", lack);
    return RV_OK;
}

/* One row, in the order of positions in a .dat file: pairs of positions i >= j, then 2 x 2. */
static rv_status lay_out_gpubox(rv_sink *base, rv_error *err)
{
    uint16_t input_at[RV_VCS_INPUTS];
    for (int input = 0; input < RV_VCS_INPUTS; input++)
        input_at[rv_axes_input(base->output->axes, input)->position] = (uint16_t)input;
    base->layout.n_rows = 1;
    base->layout.row_products = N_PRODUCTS * (int)rv_triangle(RV_VCS_TILES);
    rv_product *product = base->layout.products =
        calloc((size_t)base->layout.row_products, sizeof *product);
    if (!product)
        return rv_out_of_memory(err);
    for (int i = 0; i < RV_VCS_TILES; i++)
        for (int j = 0; j <= i; j++)
            for (int pq = 0; pq < N_PRODUCTS; pq++)
                *product++ = (rv_product){input_at[2 * i + pq / 2], input_at[2 * j + pq % 2]};
    return RV_OK;
}

static rv_status lay_out(fits_sink *sink, rv_error *err)
{
    const rv_axes *axes = sink->base.output->axes;
    rv_layout *layout = &sink->base.layout;
    layout->big_endian = true;
    if (sink->is_mwax) {
        layout->scale = RV_VCS_RATE;
        RV_TRY(rv_sink_lay_out_baselines(&sink->base, "xx xy yx yy", false, err));
        RV_TRY(make_template(&sink->weights, sink, N_PRODUCTS, layout->n_rows, err));
        return make_template(&sink->values, sink, (int64_t)axes->n_chans * N_PRODUCTS * 2,
                             layout->n_rows, err);
    }
    layout->scale = (double)axes->n_spectra * axes->average; /* BSCALE does the rest */
    RV_TRY(lay_out_gpubox(&sink->base, err));
    return make_template(&sink->values, sink, 2 * (int64_t)layout->row_products, axes->n_chans,
                         err);
}

static rv_status name_files(fits_sink *sink, rv_error *err)
{
    const rv_output *output = sink->base.output;
    const char *slash = rv_ends_with(output->path, "/") ? "" : "/";
    char stamp[32];
    struct tm utc;
    time_t start = start_of(output->axes, 0).unix_s;
    strftime(stamp, sizeof stamp, "%Y%m%d%H%M%S", gmtime_r(&start, &utc));

    for (int band = 0; band <= output->axes->n_bands; band++) {
        char ending[64] = ".metafits";
        if (band < output->axes->n_bands) {
            int channel = band_channel(output->axes, band);
            snprintf(ending, sizeof ending,
                     sink->is_mwax ? "_%s_ch%03d_000.fits" : "_%s_gpubox%02d_00.fits", stamp,
                     sink->is_mwax ? channel : gpubox_number(&sink->meta, channel));
        }
        char *path = sink->paths[sink->n_files++] =
            rv_format("%s%s%" PRId64 "%s", output->path, slash, sink->meta.obsid, ending);
        RV_TRY(path ? rv_sink_claim(&sink->base, path, err) : rv_out_of_memory(err));
    }
    return RV_OK;
}

static rv_status plan(rv_sink **out, const rv_output *output, bool is_mwax, rv_notes *notes,
                      rv_error *err)
{
    static const rv_sink_ops ops = {fits_open_files, fits_write_tile, fits_commit, fits_free_sink};
    fits_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return rv_out_of_memory(err);
    *out = &sink->base;
    sink->base = (rv_sink){.ops = &ops, .output = output};
    sink->is_mwax = is_mwax;

    const rv_axes *axes = output->axes;
    RV_TRY(check_fits_can_hold(output, is_mwax, err));
    RV_TRY(rv_metafits_read(&sink->meta, axes->obs->metadata_path, err));
    RV_TRY(name_files(sink, err));
    RV_TRY(lay_out(sink, err));
    if (output->cables_corrected || output->centre)
        rv_note(notes, RV_WARNING,
                "mwalib's programs will see which delays were applied, but pyuvdata refuses phased "
                "MWA FITS and corrects cables again. For pyuvdata, write a .uvh5 file.");

    double hdu_bytes = (double)(sink->values.bytes + sink->weights.bytes);
    for (int band = 0; band < axes->n_bands; band++) {
        size_t size;
        char *header = primary_header(sink, band, &(rv_tally){0}, &size);
        if (!header)
            return rv_out_of_memory(err);
        free(header);
        sink->primary_bytes[band] = (int64_t)size;
        sink->base.bytes += (double)size + (double)axes->n_integrations * hdu_bytes;
    }
    return RV_OK;
}

static rv_status plan_mwax(rv_sink **out, const rv_output *output, rv_notes *notes, rv_error *err)
{
    RV_TRY(plan(out, output, true, notes, err));
    if (output->axes->average > 1 && !output->axes->is_centred)
        rv_note(
            notes, RV_WARNING,
            "readers of the MWAX layout will label these channels %s too low, because MWAX "
            "centres its channels differently. UVH5 has the true frequencies.",
            rv_quantity_label((output->axes->average - 1) * (RV_VCS_RATE / 2.0), RV_HERTZ).text);
    return RV_OK;
}

static rv_status plan_gpubox(rv_sink **out, const rv_output *output, rv_notes *notes, rv_error *err)
{
    return plan(out, output, false, notes, err);
}

const rv_output_format rv_mwax_fits_output = {
    "mwax-fits", {NULL}, plan_mwax, .joining = RV_JOINED_AS_IMAGES, .readers_correct_it = true};
const rv_output_format rv_gpubox_output = {
    "gpubox", {NULL}, plan_gpubox, .joining = RV_JOINED_AS_IMAGES, .readers_correct_it = true};
