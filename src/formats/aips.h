/* What the headers and tables of AIPS's two formats, UVFITS and FITS-IDI, have in common. */
#ifndef RV_FORMATS_AIPS_H
#define RV_FORMATS_AIPS_H

#include "formats/aspect.h"
#include "formats/fits.h"

#include <math.h>

/* Rows give antennas as 256 a + b, counting from 1. */
enum { RV_AIPS_CODED_ANTENNAS = 255, RV_AIPS_NAME_CHARS = 8, RV_AIPS_SOURCE_CHARS = 16 };

/* NOSTA counts from 1, as that code needs. This column keeps the telescope's own numbers. */
#define RV_AIPS_NUMBER_COLUMN "ANTID"

/* A stored count or code. -1 for what is out of range, or not a number. */
static inline int32_t rv_aips_whole(double value)
{
    return fabs(value) < INT32_MAX ? (int32_t)value : -1;
}

/* The equal channels of one file, numbered as in a tile. They make `n_ifs` runs of one length. */
typedef struct {
    int first_chan, n_chans;
    double first_hz, width_hz;
    int n_ifs;
} rv_aips_window;

/* With an IF for each band. The last channel of one must be as wide as the first. */
rv_aips_window rv_aips_all_bands(const rv_axes *axes);

/* By how much the first channel of an IF lies above `first_hz`. */
double rv_aips_if_offset_hz(const rv_axes *axes, const rv_aips_window *window, int index);

/* Fails unless a format called `format` can hold such values. */
rv_status rv_aips_check(const char *format, const char *path, bool is_phased, bool raw,
                        bool is_double, rv_error *err);

bool rv_aips_is_phased(const rv_output *output);

typedef struct {
    char text[48];
    bool is_cut;
} rv_aips_name;

/* Printable, and of at most `most` characters. One that is cut ends with "~NUMBER". */
rv_aips_name rv_aips_name_of(const char *name, int number, int most);

/* In degrees, and zero where unknown. */
typedef struct {
    rv_aips_name name;
    double ra, dec, apparent_ra, apparent_dec;
} rv_aips_source;

/* The apparent place is that at the start of the data. */
rv_aips_source rv_aips_source_of(const rv_output *output, int source);

/* Warns if the names of any sources are cut. */
void rv_aips_note_cut_sources(const rv_output *output, const char *format, rv_notes *notes);

void rv_aips_geocentric(const rv_axes *axes, int antenna, double itrs_m[3]);

/* The exact time grid, under the names that UVH5 output has. */
void rv_aips_put_grid(rv_fits *fits, const rv_output *output, const rv_aips_window *window);

/* The keys of the array's centre, which may be the Earth's, and of the Earth's turning. */
void rv_aips_put_array(rv_fits *fits, const rv_output *output, bool is_geocentric,
                       double reference_hz);

/* Fills the POLTY and POLA cells in an antenna's row. */
void rv_aips_put_feeds(rv_fits *fits, const rv_axes *axes, int antenna, int n_angles);

/* These add the rows of a table that has none. The first's columns are the set-up's number and each
 * IF's offset, channel width, whole width and sideband. */
void rv_aips_put_frequencies(rv_fits *fits, const rv_fits_column columns[5], const rv_axes *axes,
                             const rv_aips_window *window);
void rv_aips_put_sources(rv_fits *fits, const char *number_column, const rv_output *output);

typedef struct {
    const char *type;
    int length;
    double value, step, pixel;
} rv_aips_axis;

void rv_aips_put_axis(rv_fits *fits, int index, const rv_aips_axis *axis);

#endif
