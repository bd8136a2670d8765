/* A file of visibilities as its rows lie, with their uvw: what imaging and fringe searches
 * read. */
#ifndef RV_OBS_TABLE_H
#define RV_OBS_TABLE_H

#include "obs/obs.h"
#include "obs/visibilities.h"

/* One baseline at one time. With uvw in wavelengths, a source at direction cosines (l, m, n) from
 * the phase centre gives values of exp(+2 pi i (u l + v m + w (n - 1))). UVH5 and UVFITS both store
 * values and uvw in that way. */
typedef struct {
    double uvw_m[3];
    double jd; /* UTC, of the middle */
    bool is_auto;
    int32_t antennas[2];  /* their numbers, in the file's order; see `conjugates_second` */
    int32_t source;       /* the number of its phase centre */
    int32_t scan;         /* its number, or 0 if the file does not say */
    double integration_s; /* likewise */
} rv_row;

typedef struct {
    float re, im;
    float weight; /* zero or less where flagged */
} rv_sample;

typedef struct {
    int32_t number;
    char name[48];
} rv_table_antenna;

typedef struct {
    int32_t number;
    char name[48];
    rv_direction direction; /* NaN unless it is fixed, in one of these two frames */
    bool is_fk5;            /* of J2000, rather than ICRS */
} rv_table_source;

enum { RV_TABLE_MAX_NAMES = 1 << 16 }; /* of antennas, and of sources */

typedef struct rv_table rv_table;

/* One caller at a time, among all tables. Ranges lie within the table. */
typedef struct {
    rv_status (*read_rows)(rv_table *table, int64_t first_row, size_t n_rows, rv_row *out,
                           rv_error *err);

    /* `out` is [row][channel][product]. */
    rv_status (*read_samples)(rv_table *table, int64_t first_row, size_t n_rows, int first_chan,
                              int n_chans, rv_sample *out, rv_error *err);

    void (*free)(rv_table *table);
} rv_table_ops;

struct rv_table {
    const rv_table_ops *ops;
    const char *path, *format;
    char telescope[64]; /* or "" */

    int64_t n_rows;
    int n_chans, n_products;
    double *freqs_hz, *widths_hz;  /* of each channel */
    int *chan_bands;               /* of each: its spectral window or IF, counted from 0 */
    int products[RV_VIS_PRODUCTS]; /* AIPS's codes: 1 I; -1 RR, -2 LL; -5 XX, -6 YY, -7 XY ... */

    /* The shape in which samples are stored together, and so are best read; 0 for whole rows. */
    int64_t chunk_rows;
    int chunk_chans;

    /* A value is the first antenna's conjugate times the second, unless this is set. Either way
     * the first letter of a product is the first antenna's. */
    bool conjugates_second;
    bool is_jansky;

    /* Those that the file lists, in any order. Rows may give numbers that are not among them. */
    rv_table_antenna *antennas;
    rv_table_source *sources;
    int n_antennas, n_sources;

    json_t *record; /* the provenance that revis left in its history, or NULL */
};

/* NULL if the table does not list it. */
const rv_table_source *rv_table_source_of(const rv_table *table, int32_t number);

#define RV_RECORD_START "{\"program\":"

/* A new object, or NULL: the first record in a history, which may be NULL, or in the cards of a
 * FITS header. */
json_t *rv_record_of_history(const char *text);
json_t *rv_record_of_cards(const char *cards, size_t size);

/* For readers: allocates the three arrays for `n_chans`. */
rv_status rv_table_init_chans(rv_table *table, rv_error *err);

/* For readers: frees the arrays, which came from malloc, and the record. */
void rv_table_release(rv_table *table);

typedef struct rv_table_copy rv_table_copy;

/* A new file that is a table's own but for its values, all of which must be written. */
struct rv_table_copy {
    /* As read_samples(). Their weights are not used. */
    rv_status (*write)(rv_table_copy *copy, int64_t first_row, size_t n_rows, int first_chan,
                       int n_chans, const rv_sample *samples, rv_error *err);

    /* Leaves the file ready to be committed. */
    rv_status (*finish)(rv_table_copy *copy, rv_error *err);

    void (*free)(rv_table_copy *copy);
};

#endif
