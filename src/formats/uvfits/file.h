/* A UVFITS file that is open for reading. cfitsio opens only its tables: shown the primary header,
 * it would allocate all the data that this describes. */
#ifndef RV_FORMATS_UVFITS_FILE_H
#define RV_FORMATS_UVFITS_FILE_H

#include "base/window.h"
#include "formats/fits.h"
#include "obs/table.h"

enum { RV_UVFITS_MAX_READ_PARAMETERS = 64, RV_UVFITS_BATCH_BYTES = 1 << 20 };

typedef struct {
    rv_table table;      /* all but `ops` */
    rv_fits_cards cards; /* of the primary header, which has `data_offset` bytes */
    rv_fits tables;
    rv_file_window window;
    int word_bytes;
    int64_t data_offset, row_bytes;

    int n_parameters;
    bool rows_name_sources;
    struct {
        int meaning;
        double scale, zero;
    } parameters[RV_UVFITS_MAX_READ_PARAMETERS];

    int n_parts, if_chans;                       /* of a value, and of an IF */
    int64_t product_words, chan_words, if_words; /* strides */
    double scale, zero;

} rv_uvfits_file;

/* `path` must outlive `file`, which must not move. Close it even on failure. */
rv_status rv_uvfits_file_open(rv_uvfits_file *file, const char *path, rv_error *err);

/* A number of the primary header. */
double rv_uvfits_key(const rv_uvfits_file *file, const char *key, double otherwise);

/* A new copy of a column of a table, as doubles, row after row. NULL if there is none, or if it has
 * no numbers or more than `most`. */
double *rv_uvfits_column(rv_uvfits_file *file, char *table, char *name, size_t most, size_t *count);

/* The words of a row that hold these channels, and perhaps others. */
rv_span rv_uvfits_chan_words(const rv_uvfits_file *file, int first_chan, int n_chans);

/* How many of `rows` are best read at once for the sake of these words in each. */
int64_t rv_uvfits_batch_rows(const rv_uvfits_file *file, rv_span rows, rv_span words);

/* These read row `rows.first`, and may read ahead as far as `rows.end`. */
rv_status rv_uvfits_read_row(rv_uvfits_file *file, rv_span rows, rv_row *out, rv_error *err);

/* `out` is [channel][product][real, imaginary, weight]. */
rv_status rv_uvfits_read_values(rv_uvfits_file *file, rv_span rows, int first_chan, int n_chans,
                                double *out, rv_error *err);

void rv_uvfits_file_close(rv_uvfits_file *file);

#endif
