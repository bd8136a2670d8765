#include "formats/pulsar/archive.h"

#include "base/arith.h"
#include "formats/pulsar/psrfits.h"
#include "sky/dispersion.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>

typedef rv_status user(rv_profiles *p, const rv_psrfits *fits, rv_error *err);

static rv_status with_file(const char *path, user *use, rv_profiles *p, rv_error *err)
{
    rv_file_window file;
    rv_psrfits fits = {0};
    RV_TRY(rv_file_window_open(&file, path, err));
    rv_status st = rv_hdu_is_fits(&file) ? rv_psrfits_open(&fits, &file, err) : RV_OK;
    if (st == RV_OK && !fits.is_folded)
        st = rv_fail(err, RV_INPUT, "%s: it is not fold-mode PSRFITS. Give such a file.", path);
    if (st == RV_OK && use)
        st = use(p, &fits, err);
    rv_psrfits_free(&fits);
    rv_file_window_close(&file);
    return st;
}

bool rv_is_archive(const char *path)
{
    return with_file(path, NULL, NULL, &(rv_error){""}) == RV_OK;
}

typedef struct {
    rv_hdu_column freqs, weights, scales, offsets, data;
} columns;

static double element(const rv_hdu_column *column, const uint8_t *row, int64_t index,
                      double otherwise)
{
    double value =
        index < column->repeat ? rv_hdu_number(column, row + column->offset, index) : otherwise;
    return fabs(value) < 1e15 ? value : 0;
}

static void read_row(rv_profiles *p, const rv_psrfits *fits, const columns *c, const uint8_t *row,
                     int subint)
{
    for (int s = 0; s < p->n_subbands; s++) {
        int stored = fits->ascends ? p->n_subbands - 1 - s : s;
        size_t profile = (size_t)subint * (size_t)p->n_subbands + (size_t)s;
        float *values = p->values + profile * (size_t)p->n_bins;
        p->weights[profile] = element(&c->weights, row, stored, 1) > 0 ? 1 : 0;
        if (subint == 0)
            p->freqs_hz[s] = element(&c->freqs, row, stored, 0) * 1e6;
        for (int64_t k = 0, at = stored; k < fits->n_added; k++, at += p->n_subbands) {
            double scale = element(&c->scales, row, at, 1),
                   offset = element(&c->offsets, row, at, 0);
            for (int b = 0; b < p->n_bins; b++)
                values[b] += (float)fmax(
                    fmin(element(&c->data, row, at * p->n_bins + b, 0) * scale + offset, 1e15),
                    -1e15);
        }
    }
}

/* Times count from the start of the first sub-integration. */
static rv_status read_times(rv_profiles *p, const rv_psrfits *fits, rv_error *err)
{
    double first_s = INFINITY, end_s = -INFINITY;
    for (int i = 0; i < p->n_subints; i++) {
        RV_TRY(rv_psrfits_number(fits, &fits->subint, "OFFS_SUB", i, &p->times_s[i], err));
        RV_TRY(rv_psrfits_number(fits, &fits->subint, "TSUBINT", i, &p->lengths_s[i], err));
        if (!(fabs(p->times_s[i]) < 1e9 && p->lengths_s[i] > 1e-6 && p->lengths_s[i] < 1e9))
            return rv_hdu_refuse(fits->file, "a row has no OFFS_SUB or TSUBINT", err);
        first_s = fmin(first_s, p->times_s[i] - p->lengths_s[i] / 2);
        end_s = fmax(end_s, p->times_s[i] + p->lengths_s[i] / 2);
    }
    for (int i = 0; i < p->n_subints; i++)
        p->times_s[i] -= first_s;
    p->facts.start.second += first_s;
    p->facts.n_samples = p->n_subints;
    p->facts.sample_s = (end_s - first_s) / p->n_subints;
    return RV_OK;
}

static rv_status read_pulsar(rv_profiles *p, const rv_psrfits *fits, rv_error *err)
{
    double periods_s[2], spin_hz, is_aligned;
    int last = p->n_subints - 1;
    RV_TRY(rv_psrfits_number(fits, &fits->subint, "PERIOD", 0, &periods_s[0], err));
    RV_TRY(rv_psrfits_number(fits, &fits->subint, "PERIOD", last, &periods_s[1], err));
    RV_TRY(rv_psrfits_number(fits, &fits->polyco, "REF_F0", 0, &spin_hz, err));
    RV_TRY(rv_psrfits_number(fits, &fits->history, "DEDISP", fits->history.n_rows - 1, &is_aligned,
                             err));
    double span_s = p->times_s[last] - p->times_s[0], change_s = periods_s[1] - periods_s[0];
    p->pulsar = (rv_pulsar){periods_s[0] > 0 ? (periods_s[0] + periods_s[1]) / 2 : 1 / spin_hz,
                            fabs(change_s) < 1e-3 * span_s ? change_s / span_s : 0,
                            rv_fits_card_number(&fits->subint.cards, "DM", 0)};
    p->aligned_dm = is_aligned > 0 ? p->pulsar.dm : 0;
    bool is_sound = fabs(p->pulsar.dm) <= RV_MAX_DM;
    for (int s = 0; p->n_subbands > 1 && s < p->n_subbands; s++)
        is_sound &= p->freqs_hz[s] >= 1e3 && (s == 0 || p->freqs_hz[s] < p->freqs_hz[s - 1]);
    return is_sound ? RV_OK
                    : rv_hdu_refuse(fits->file, "its DM or its frequencies make no sense", err);
}

static rv_status read_profiles(rv_profiles *p, const rv_psrfits *fits, rv_error *err)
{
    const rv_hdu *table = &fits->subint;
    const columns c = {rv_hdu_find(table, "DAT_FREQ", false), rv_hdu_find(table, "DAT_WTS", false),
                       rv_hdu_find(table, "DAT_SCL", false), rv_hdu_find(table, "DAT_OFFS", false),
                       rv_hdu_find(table, "DATA", false)};
    int64_t n_bins = rv_psrfits_count(fits, "NBIN"), n_chans = fits->facts.n_chans;
    if (n_bins > RV_MAX_BINS ||
        (double)table->n_rows * (double)(n_bins * n_chans) > RV_MAX_PROFILE_VALUES)
        return rv_fail(
            err, RV_INPUT,
            "%s: it has more than 16384 bins, or 2^26 values. Average it first, as with pam.",
            fits->file->path);
    if (fits->n_products < 1 || c.data.repeat != n_bins * n_chans * fits->n_products)
        return rv_hdu_refuse(fits->file, "its DATA column is not the size that its header says",
                             err);
    *p = (rv_profiles){fits->facts, .n_subints = (int)table->n_rows, .n_subbands = (int)n_chans,
                       .n_bins = (int)n_bins};
    RV_TRY(rv_profiles_init(p, err));
    for (int i = 0; i < p->n_subints; i++) {
        const uint8_t *row;
        RV_TRY(rv_file_window_get(fits->file, table->data_offset + i * table->row_bytes,
                                  table->row_bytes, 0, &row, err));
        read_row(p, fits, &c, row, i);
    }
    RV_TRY(read_times(p, fits, err));
    return read_pulsar(p, fits, err);
}

rv_status rv_archive_read(rv_profiles *p, const char *path, rv_error *err)
{
    *p = (rv_profiles){0};
    return with_file(path, read_profiles, p, err);
}

/* `cells` has room for the row's DATA, and then for three numbers for each sub-band. */
static void put_row(rv_fits *fits, const rv_profiles *p, int row, double *cells)
{
    const int n = p->n_subbands, n_values = n * p->n_bins;
    const float *values = p->values + (ptrdiff_t)row * n_values;
    double *scales = cells + n_values, *weights = scales + n, *freqs_mhz = weights + n;
    for (int s = 0; s < n; s++) {
        float most = 0;
        for (int i = s * p->n_bins; i < (s + 1) * p->n_bins; i++)
            most = fmaxf(most, fabsf(values[i]));
        scales[s] = most > 1e-30f ? most / 32000 : 1;
        for (int i = s * p->n_bins; i < (s + 1) * p->n_bins; i++)
            cells[i] = rint(values[i] / scales[s]);
        weights[s] = p->weights[row * n + s];
        freqs_mhz[s] = rv_or_zero(p->freqs_hz[s] / 1e6);
    }
    const rv_direction *d = &p->facts.direction;
    double from_middle_s = p->times_s[row] - rv_spectra_duration_s(&p->facts) / 2;
    rv_fits_put_number(fits, "TSUBINT", row, p->lengths_s[row]);
    rv_fits_put_number(fits, "OFFS_SUB", row, p->times_s[row]);
    rv_fits_put_number(fits, "RA_SUB", row, rv_or_zero(d->ra_rad * ERFA_DR2D));
    rv_fits_put_number(fits, "DEC_SUB", row, rv_or_zero(d->dec_rad * ERFA_DR2D));
    rv_fits_put_numbers(fits, "DAT_FREQ", row, 0, n, freqs_mhz);
    rv_fits_put_numbers(fits, "DAT_WTS", row, 0, n, weights);
    rv_fits_put_numbers(fits, "DAT_SCL", row, 0, n, scales);
    rv_fits_put_numbers(fits, "DATA", row, 0, n_values, cells);
    rv_fits_put_number(fits, "PERIOD", row, p->pulsar.period_s + p->pulsar.pdot * from_middle_s);
}

rv_status rv_archive_write(const rv_profiles *p, const json_t *record, rv_outfile *file,
                           rv_error *err)
{
    double *cells = calloc((size_t)p->n_subbands * ((size_t)p->n_bins + 3), sizeof *cells);
    if (!cells)
        return rv_out_of_memory(err);
    rv_fits fits;
    rv_psrfits_begin(&fits, &p->facts, "PSR");
    rv_fits_add_history(&fits, record);
    rv_psrfits_add_subint(
        &fits,
        (rv_subint_shape){p->n_subbands, 1, p->n_bins, 1, p->pulsar.period_s / p->n_bins,
                          -p->facts.width_hz * p->facts.n_chans / p->n_subbands, p->pulsar.dm});
    fits_insert_rows(fits.file, 0, p->n_subints, &fits.status);
    for (int row = 0; row < p->n_subints; row++)
        put_row(&fits, p, row, cells);
    free(cells);
    rv_fits_finish_sealed(&fits);
    rv_status st = rv_fits_check(&fits, RV_IO, file->path, "make it", err);
    if (st == RV_OK)
        st = rv_outfile_write(file, fits.bytes, fits.size, 0, err);
    rv_fits_free(&fits);
    return st;
}
