/* The headers have every key that PRESTO, PSRCHIVE or `your` looks up. */
#include "formats/pulsar/psrfits.h"

#include "base/arith.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>

static void set_start(rv_fits *fits, rv_day_time start)
{
    double seconds = rv_or_zero(start.second), days = floor(seconds / 86400), fraction;
    int mjd = start.mjd + (int)days, second = (int)(seconds -= days * 86400), date[3] = {0};
    char text[FLEN_VALUE];
    eraJd2cal(ERFA_DJM0, mjd, &date[0], &date[1], &date[2], &fraction);
    snprintf(text, sizeof text, "%04d-%02d-%02dT%02d:%02d:%02d", date[0], date[1], date[2],
             second / 3600, second / 60 % 60, second % 60);
    rv_fits_set_short_text(fits, "DATE-OBS", text);
    rv_fits_set_integer(fits, "STT_IMJD", mjd, "UTC");
    rv_fits_set_integer(fits, "STT_SMJD", second, NULL);
    rv_fits_set_real(fits, "STT_OFFS", seconds - second, NULL);
}

void rv_psrfits_begin(rv_fits *fits, const rv_spectra_facts *f, const char *mode)
{
    rv_label ra, dec;
    rv_direction_labels(f->direction, &ra, &dec);
    const char *const texts[][2] = {{"FITSTYPE", "PSRFITS"},
                                    {"HDRVER", "6.1"},
                                    {"OBS_MODE", mode},
                                    {"TELESCOP", *f->telescope ? f->telescope : "unknown"},
                                    {"OBSERVER", "unknown"},
                                    {"PROJID", "unknown"},
                                    {"FRONTEND", "unknown"},
                                    {"BACKEND", "revis"},
                                    {"SRC_NAME", *f->source ? f->source : "unknown"},
                                    {"FD_POLN", "LIN"},
                                    {"COORD_MD", "J2000"},
                                    {"TRK_MODE", "TRACK"},
                                    {"RA", ra.text},
                                    {"DEC", dec.text},
                                    {"STT_CRD1", ra.text},
                                    {"STT_CRD2", dec.text}};
    const struct {
        const char *key;
        double value;
    } numbers[] = {{"ANT_X", f->itrs_m[0]},
                   {"ANT_Y", f->itrs_m[1]},
                   {"ANT_Z", f->itrs_m[2]},
                   {"OBSFREQ", rv_spectra_hz(f, (f->n_chans - 1) / 2.0) / 1e6},
                   {"OBSBW", -f->n_chans * f->width_hz / 1e6},
                   {"CHAN_DM", 0},
                   {"EQUINOX", 2000},
                   {"BMAJ", 0},
                   {"BMIN", 0},
                   {"BPA", 0},
                   {"FD_SANG", 45},
                   {"FD_XYPH", 0}};
    rv_fits_create(fits);
    fits_create_img(fits->file, BYTE_IMG, 0, NULL, &fits->status);
    for (int i = 0; i < RV_COUNT(texts); i++)
        rv_fits_set_short_text(fits, texts[i][0], texts[i][1]);
    for (int i = 0; i < RV_COUNT(numbers); i++)
        rv_fits_set_real(fits, numbers[i].key, rv_or_zero(numbers[i].value), NULL);
    rv_fits_set_integer(fits, "OBSNCHAN", f->n_chans, NULL);
    rv_fits_set_integer(fits, "NRCVR", 2, NULL);
    rv_fits_set_integer(fits, "FD_HAND", 1, NULL);
    rv_fits_set_integer(fits, "BE_PHASE", 0, NULL);
    set_start(fits, f->start);
    rv_fits_reserve_primary_sums(fits, 1);
}

void rv_psrfits_add_subint(rv_fits *fits, rv_subint_shape s)
{
    bool is_folded = s.n_bins > 1;
    int n_values = s.n_chans * s.n_products;
    const rv_fits_column columns[] = {
        {"TSUBINT", 1, 'D', "s"},
        {"OFFS_SUB", 1, 'D', "s"},
        {"RA_SUB", 1, 'D', "deg"},
        {"DEC_SUB", 1, 'D', "deg"},
        {"DAT_FREQ", s.n_chans, 'D', "MHz"},
        {"DAT_WTS", s.n_chans, 'E', ""},
        {"DAT_OFFS", n_values, 'E', ""},
        {"DAT_SCL", n_values, 'E', ""},
        {"DATA", n_values * s.n_bins * s.row_samples, is_folded ? 'I' : 'B', ""},
        {"PERIOD", 1, 'D', "s"}};
    rv_fits_add_table(fits, "SUBINT", columns, RV_COUNT(columns) - !is_folded);
    long folded[] = {s.n_bins, s.n_chans, s.n_products},
         searched[] = {1, s.n_chans, s.n_products, s.row_samples};
    fits_write_tdim(fits->file, RV_COUNT(columns) - 1, is_folded ? 3 : 4,
                    is_folded ? folded : searched, &fits->status);

    const struct {
        const char *key;
        int value;
    } counts[] = {{"NCHAN", s.n_chans},
                  {"NPOL", s.n_products},
                  {"NBIN", s.n_bins},
                  {"NSBLK", s.row_samples},
                  {"NBITS", is_folded ? 1 : 8},
                  {"NSUBOFFS", 0},
                  {"NCHNOFFS", 0},
                  {"SIGNINT", 0}};
    for (int i = 0; i < RV_COUNT(counts); i++)
        rv_fits_set_integer(fits, counts[i].key, counts[i].value, NULL);
    rv_fits_set_short_text(fits, "POL_TYPE", s.n_products > 1 ? "IQUV" : "AA+BB");
    rv_fits_set_short_text(fits, "INT_TYPE", "TIME");
    rv_fits_set_short_text(fits, "INT_UNIT", "SEC");
    rv_fits_set_short_text(fits, "SCALE", "FluxDen");
    rv_fits_set_real(fits, "TBIN", s.bin_s, NULL);
    rv_fits_set_real(fits, "CHAN_BW", rv_or_zero(s.step_hz / 1e6), NULL);
    rv_fits_set_real(fits, "ZERO_OFF", 0, NULL);
    rv_fits_set_real(fits, "DM", s.dm, NULL);
    rv_fits_set_real(fits, "RM", 0, NULL);
    if (is_folded)
        rv_fits_set_short_text(fits, "EPOCHS", "VALID");
    else
        rv_fits_set_integer(fits, "NSTOT", 0, "samples, without the last row's padding");
}
