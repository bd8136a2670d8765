#include "formats/mwa/metafits.h"

#include "base/arith.h"
#include "base/text.h"
#include "sky/geometry.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { N_DIPOLES = 16, INPUTS_PER_RECEIVER = 16 };

/* The keys from which readers take the resolution of visibilities. */
static void set_resolution(rv_fits *fits, const rv_metafits *meta, int n_chans, int base_average,
                           double first_offset_hz, double integration_s)
{
    int centre_channel = meta->channels[meta->n_channels / 2];
    rv_fits_set_real(fits, "FINECHAN", RV_MWA_BAND_HZ / 1e3 / n_chans, "[kHz] channel width");
    rv_fits_set_real(fits, "INTTIME", integration_s, "[s] integration time");
    rv_fits_set_integer(fits, "NCHANS", (int64_t)meta->n_channels * n_chans,
                        "fine channels in all bands");
    rv_fits_set_integer(fits, "NAV_FREQ", base_average, "base channels averaged");
    rv_fits_set_integer(fits, "NSCANS", (int64_t)ceil(meta->exposure_s / integration_s - 1e-9),
                        "integrations in the schedule");
    rv_fits_set_real(fits, "FREQCENT", (rv_mwa_first_hz(centre_channel) + first_offset_hz) / 1e6,
                     "[MHz] first fine channel of the middle band");
}

static void set_list(rv_fits *fits, const char *key, const int *values, int count,
                     const char *comment)
{
    char list[4 * RV_MWA_CHANNELS + 4] = "";
    for (int i = 0; i < count; i++)
        rv_append(list, sizeof list, "%s%d", i ? "," : "", values[i]);
    rv_fits_set_text(fits, key, list, comment);
}

static void compose_pointing(rv_fits *fits, const rv_metafits *meta)
{
    rv_instant start = {meta->obsid, 0};
    rv_direction centre = {meta->ra_deg * ERFA_DD2R, meta->dec_deg * ERFA_DD2R};
    double enu[3], lst_deg = rv_sidereal_rad(&rv_mwa_site, start, meta->dut1_s) * ERFA_DR2D;
    rv_apparent_enu(&rv_mwa_site, start, meta->dut1_s, centre, enu);

    char hour_angle[32];
    long seconds = lround(remainder(lst_deg - meta->ra_deg, 360) * 240);
    snprintf(hour_angle, sizeof hour_angle, "%s%02ld:%02ld:%02ld.00", seconds < 0 ? "-" : "",
             labs(seconds) / 3600, labs(seconds) / 60 % 60, labs(seconds) % 60);
    rv_fits_set_real(fits, "LST", lst_deg, "[deg] at the start");
    rv_fits_set_text(fits, "HA", hour_angle, "[hours] of the pointing");
    rv_fits_set_real(fits, "AZIMUTH", fmod(atan2(enu[0], enu[1]) * ERFA_DR2D + 360, 360), "[deg]");
    rv_fits_set_real(fits, "ALTITUDE", asin(enu[2]) * ERFA_DR2D, "[deg]");
    rv_fits_set_real(fits, "RA", meta->ra_deg, "[deg] of the pointing");
    rv_fits_set_real(fits, "DEC", meta->dec_deg, "[deg] of the pointing");
    rv_fits_set_real(fits, "RAPHASE", meta->ra_deg, "[deg] of the phase centre");
    rv_fits_set_real(fits, "DECPHASE", meta->dec_deg, "[deg] of the phase centre");
}

static void compose_mwax_keys(rv_fits *fits, const rv_metafits *meta)
{
    enum { FULL_TRACKING = 3 };
    rv_fits_set_text(fits, "INSTRUME", "MWAX", NULL);
    rv_fits_set_integer(fits, "OVERSAMP", meta->is_oversampled, "1 if oversampled by 32/25");
    rv_fits_set_text(fits, "DELAYMOD", meta->tracks_delays ? "FULLTRACK" : "NODELAYS", NULL);
    rv_fits_set_integer(fits, "CABLEDEL", meta->tracks_delays, NULL);
    rv_fits_set_integer(fits, "GEODEL", meta->tracks_delays ? FULL_TRACKING : 0, NULL);
}

static void compose_keys(rv_fits *fits, const rv_metafits *meta)
{
    rv_instant start = {meta->obsid, 0};
    double jd[2];
    int counting[RV_MWA_CHANNELS + 1], zeros[N_DIPOLES] = {0};
    rv_instant_utc_jd(start, jd);
    for (int i = 0; i < RV_COUNT(counting); i++)
        counting[i] = i;

    fits_create_img(fits->file, BYTE_IMG, 0, NULL, &fits->status);
    fits_write_key_longwarn(fits->file, &fits->status);
    rv_fits_set_integer(fits, "GPSTIME", meta->obsid, "[s] GPS time of the start");
    rv_fits_set_integer(fits, "EXPOSURE", llround(meta->exposure_s), "[s] duration");
    rv_fits_set_text(fits, "DATE-OBS", rv_instant_label(start).text, "[UTC] start");
    rv_fits_set_real(fits, "MJD", jd[0] - ERFA_DJM0 + jd[1], "[days] start");
    rv_fits_set_real(fits, "QUACKTIM", meta->quack_s, "[s] unusable at the start");
    rv_fits_set_real(fits, "GOODTIME", (double)rv_unix_of_gps(meta->obsid) + meta->quack_s,
                     "[s] Unix time at which that ends");
    rv_fits_set_text(fits, "TELESCOP", "MWA", NULL);
    rv_fits_set_text(fits, "INSTRUME", "128T", NULL);
    rv_fits_set_text(fits, "CREATOR", "revis", NULL);
    rv_fits_set_text(fits, "PROJECT", meta->project, NULL);
    rv_fits_set_text(fits, "FILENAME", meta->name, "name of the observation");
    rv_fits_set_text(fits, "MODE", meta->mode, NULL);
    compose_pointing(fits, meta);
    rv_fits_set_real(fits, "ATTEN_DB", 1, "[dB] analogue attenuation");
    rv_fits_set_integer(fits, "NINPUTS", 2 * (int64_t)meta->n_tiles, NULL);
    set_list(fits, "RECVRS", counting + 1, (2 * meta->n_tiles - 1) / INPUTS_PER_RECEIVER + 1, NULL);
    set_list(fits, "DELAYS", zeros, N_DIPOLES, "dipole delays");
    set_list(fits, "CHANNELS", meta->channels, meta->n_channels, NULL);
    set_list(fits, "CHANSEL", counting, meta->n_channels, NULL);
    rv_fits_set_integer(fits, "CENTCHAN", meta->channels[meta->n_channels / 2], NULL);
    rv_fits_set_real(fits, "BANDWDTH", meta->n_channels * (RV_MWA_BAND_HZ / 1e6), "[MHz]");
    set_resolution(fits, meta, RV_VCS_CHANS, 1, 0, 1);
}

static void compose_row(rv_fits *fits, const rv_metafits *meta, const rv_mwa_tile *tile, int pol)
{
    int input = tile->input[pol], gains[RV_MWA_CHANNELS], delays[N_DIPOLES] = {0};
    char length[32];
    snprintf(length, sizeof length, "EL_%.2f", tile->cable_m[pol]);
    for (int i = 0; i < meta->n_channels; i++)
        gains[i] = RV_MWA_UNIT_GAIN;
    const double *enu = tile->antenna.enu_m;
    const char *texts[] = {tile->antenna.name, pol ? "Y" : "X", length};
    double numbers[] = {input,
                        tile->index,
                        tile->antenna.number,
                        1 + (int)(input / INPUTS_PER_RECEIVER),
                        1 + (int)(input % INPUTS_PER_RECEIVER / 2),
                        tile->antenna.flagged,
                        rv_vcs_position(input),
                        enu[1],
                        enu[0],
                        enu[2] + rv_mwa_site.height_m};

    int column = 1, row = input + 1;
    for (int i = 0; i < RV_COUNT(numbers); i++)
        fits_write_col(fits->file, TDOUBLE, column++, row, 1, 1, &numbers[i], &fits->status);
    for (int i = 0; i < RV_COUNT(texts); i++)
        fits_write_col(fits->file, TSTRING, column++, row, 1, 1, &texts[i], &fits->status);
    fits_write_col(fits->file, TINT, column++, row, 1, meta->n_channels, gains, &fits->status);
    fits_write_col(fits->file, TINT, column, row, 1, N_DIPOLES, delays, &fits->status);
}

void rv_metafits_compose(rv_fits *fits, const rv_metafits *meta)
{
    char gains_form[16];
    snprintf(gains_form, sizeof gains_form, "%dI", meta->n_channels);
    char *names[] = {"Input", "Antenna", "Tile",     "Rx",  "Slot",   "Flag",  "VCSOrder", "North",
                     "East",  "Height",  "TileName", "Pol", "Length", "Gains", "Delays"};
    char *forms[] = {"I", "I", "I",  "I", "I",   "I",        "I",  "E",
                     "E", "E", "8A", "A", "14A", gains_form, "16I"};

    rv_fits_create(fits);
    compose_keys(fits, meta);
    if (strcmp(meta->mode, "MWAX_VCS") == 0)
        compose_mwax_keys(fits, meta);
    fits_create_tbl(fits->file, BINARY_TBL, 2 * (LONGLONG)meta->n_tiles, RV_COUNT(names), names,
                    forms, NULL, "TILEDATA", &fits->status);
    for (int i = 0; i < 2 * meta->n_tiles; i++)
        compose_row(fits, meta, &meta->tiles[i / 2], i % 2);
}

/* Readers expect a row for each input of the data and no other, with Antenna counting from 0. */
static void keep_selected_tiles(rv_fits *fits, const rv_metafits *meta, const rv_axes *axes)
{
    int column = 0;
    fits_movnam_hdu(fits->file, BINARY_TBL, "TILEDATA", 0, &fits->status);
    fits_get_colnum(fits->file, CASEINSEN, "Antenna", &column, &fits->status);
    for (int row = 2 * meta->n_tiles; row >= 1; row--) {
        int index = 0, place = 0;
        fits_read_col(fits->file, TINT, column, row, 1, 1, NULL, &index, NULL, &fits->status);
        while (place < axes->n_antennas && meta->tiles[axes->antennas[place]].index != index)
            place++;
        if (place < axes->n_antennas)
            fits_write_col(fits->file, TINT, column, row, 1, 1, &place, &fits->status);
        else
            fits_delete_rows(fits->file, row, 1, &fits->status);
    }
}

static bool has_key(rv_fits *fits, const char *key)
{
    char card[FLEN_CARD];
    int status = 0;
    return fits_read_card(fits->file, key, card, &status) == 0;
}

static void set_corrections(rv_fits *fits, const rv_output *output)
{
    enum { TRACKING = 3 };
    const char *mode = output->centre             ? "FULLTRACK"
                       : output->cables_corrected ? "CABLE"
                                                  : "NODELAYS";
    rv_fits_set_text(fits, "DELAYMOD", mode, "the delays that were applied");
    rv_fits_set_integer(fits, "CABLEDEL", output->cables_corrected, "cable delays were applied");
    rv_fits_set_integer(fits, "GEODEL", output->centre ? TRACKING : 0, "3 if the data are phased");
    rv_fits_set_integer(fits, "DERIPPLE", output->passband_corrected, "the passband was corrected");
    if (has_key(fits, "DR_FLAG"))
        rv_fits_set_integer(fits, "DR_FLAG", output->passband_corrected, NULL);
    if (output->centre) {
        rv_fits_set_real(fits, "RAPHASE", output->centre->ra_rad * ERFA_DR2D, "[deg]");
        rv_fits_set_real(fits, "DECPHASE", output->centre->dec_rad * ERFA_DR2D, "[deg]");
    }
}

void rv_metafits_match(rv_fits *fits, const rv_metafits *meta, const rv_output *output,
                       bool is_mwax)
{
    enum { MWAX_BINS = 6400 };
    const rv_axes *axes = output->axes;
    set_resolution(
        fits, meta, axes->n_chans, is_mwax ? RV_MAX(MWAX_BINS / axes->n_chans, 1) : axes->average,
        is_mwax ? 0 : (axes->average - 1) * (RV_VCS_RATE / 2.0), rv_axes_integration_s(axes));
    rv_fits_set_integer(fits, "NINPUTS", rv_axes_n_inputs(axes), NULL);
    rv_fits_set_text(fits, "MODE", is_mwax ? "MWAX_CORRELATOR" : "HW_LFILES", NULL);
    set_corrections(fits, output);
    if (!has_key(fits, "QUACKTIM") || !has_key(fits, "GOODTIME")) { /* mwalib needs them */
        rv_fits_set_real(fits, "QUACKTIM", 0, "[s] not given by the original");
        rv_fits_set_real(fits, "GOODTIME", (double)rv_unix_of_gps(meta->obsid), NULL);
    }
    fits_write_key_longwarn(fits->file, &fits->status); /* the MWA's own files lack it */
    if (has_key(fits, "CHECKSUM"))
        fits_write_chksum(fits->file, &fits->status);
    if (axes->n_antennas < meta->n_tiles) {
        keep_selected_tiles(fits, meta, axes);
        if (has_key(fits, "CHECKSUM"))
            fits_write_chksum(fits->file, &fits->status);
    }
}
