#include "formats/solutions.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/text.h"
#include "formats/fits.h"
#include "obs/obs.h"

#include <endian.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define REMAKE "Copy it again, or solve again."

enum { JONES_REALS = 8, JONES_BYTES = JONES_REALS * sizeof(double), MAX_TIMES = 1 << 20 };
static const int64_t MAX_FILE_BYTES = 4096 * RV_MIB;

typedef struct {
    char magic[8];
    uint32_t kinds[2], n_times, n_antennas, n_chans, n_pols;
    uint64_t start, end; /* doubles */
} ocal_header;

static size_t n_matrices(const rv_solutions *s)
{
    return (size_t)s->n_times * (size_t)s->n_antennas * (size_t)s->n_chans;
}

/* `counts` are of times, antennas and channels, whose matrices must fit in `bytes`. */
static rv_status make_room(rv_solutions *s, const int64_t counts[3], int64_t bytes,
                           const char *path, rv_error *err)
{
    const int64_t limits[] = {MAX_TIMES, RV_MAX_INPUTS, RV_MAX_CHANS};
    bool sound = true;
    for (int i = 0; i < 3; i++)
        sound &= counts[i] >= 1 && counts[i] <= limits[i];
    if (!sound || counts[0] * counts[1] * counts[2] > bytes / JONES_BYTES)
        return rv_fail(err, RV_INPUT,
                       "%s: it claims %" PRId64 " times, %" PRId64 " antennas and %" PRId64
                       " channels, %s. " REMAKE,
                       path, counts[0], counts[1], counts[2],
                       sound ? "but is too short for them" : "which cannot be");
    s->n_times = (int)counts[0];
    s->n_antennas = (int)counts[1];
    s->n_chans = (int)counts[2];
    s->jones = calloc(n_matrices(s), JONES_BYTES);
    return s->jones ? RV_OK : rv_out_of_memory(err);
}

/* Some programs write zero, or seconds from another epoch. */
static bool is_gps(double seconds)
{
    return seconds > 6e8 && seconds < 3e9;
}

static double real_of(uint64_t little_endian)
{
    uint64_t bits = le64toh(little_endian);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static rv_status read_ocal(rv_solutions *s, const ocal_header *h, int64_t size, const char *path,
                           rv_error *err)
{
    if (h->kinds[0] || h->kinds[1] || le32toh(h->n_pols) != 4)
        return rv_fail(err, RV_INPUT,
                       "%s: an MWAOCAL file, but not one of 2 x 2 complex matrices. " REMAKE, path);
    int64_t counts[] = {le32toh(h->n_times), le32toh(h->n_antennas), le32toh(h->n_chans)};
    int64_t bytes = size - (int64_t)sizeof *h;
    RV_TRY(make_room(s, counts, bytes, path, err));
    if ((size_t)bytes != n_matrices(s) * JONES_BYTES)
        return rv_fail(err, RV_INPUT, "%s: it is longer than its header says. " REMAKE, path);
    RV_TRY(rv_infile_read_at(path, s->jones, (size_t)bytes, sizeof *h, err));
    for (size_t i = 0; i < n_matrices(s) * JONES_REALS; i++) {
        uint64_t bits;
        memcpy(&bits, &s->jones[i], sizeof bits);
        s->jones[i] = real_of(bits);
    }

    /* Only the ends of the whole are given, so the blocks are taken to be equal. */
    double start = real_of(h->start), end = real_of(h->end);
    if (!is_gps(start) || !is_gps(end) || end <= start)
        return RV_OK;
    if (!(s->ends_gps_s = calloc((size_t)s->n_times, sizeof(double))))
        return rv_out_of_memory(err);
    for (int t = 0; t < s->n_times; t++)
        s->ends_gps_s[t] =
            t + 1 < s->n_times ? start + (end - start) * (t + 1) / s->n_times : INFINITY;
    return RV_OK;
}

typedef struct {
    rv_fits fits;
    const char *path;
    const char *table; /* the current one, or NULL if the file lacks it */
    int n_rows;
} reader;

/* -1 if the key has the value `no`, 1 if it has another, and 0 if it is absent. */
static int correction(reader *r, const char *key, const char *no)
{
    char value[FLEN_VALUE] = "";
    int status = 0;
    if (fits_read_key_str(r->fits.file, key, value, NULL, &status) != 0 || !*value)
        return 0;
    return strncasecmp(value, no, strlen(no)) == 0 || strcmp(value, "F") == 0 ? -1 : 1;
}

static void read_keys(rv_solutions *s, reader *r)
{
    double obsid = 0;
    int status = 0;
    if (fits_read_key_dbl(r->fits.file, "OBSID", &obsid, NULL, &status) == 0 && is_gps(obsid))
        s->obsid = (int64_t)obsid;
    s->cables = correction(r, "CABLELEN", "N");
    s->geometry = correction(r, "GEOMETRY", "N");
    s->digital_gains = correction(r, "D_GAINS", "N");
    s->passband = correction(r, "PFB", "None");
}

static rv_status read_matrices(rv_solutions *s, reader *r, rv_error *err)
{
    rv_fits *fits = &r->fits;
    int bitpix = 0, n_axes = 0;
    LONGLONG axes[4] = {0};
    if (fits_movnam_hdu(fits->file, IMAGE_HDU, "SOLUTIONS", 0, &fits->status) != 0)
        return rv_fail(err, RV_INPUT,
                       "%s: a FITS file without a SOLUTIONS image. Name the solutions that "
                       "hyperdrive di-calibrate wrote.",
                       r->path);
    fits_get_img_paramll(fits->file, 4, &bitpix, &n_axes, axes, &fits->status);
    if (bitpix != DOUBLE_IMG || n_axes != 4 || axes[0] != JONES_REALS ||
        fits_is_compressed_image(fits->file, &fits->status))
        return rv_fail(
            err, RV_INPUT,
            "%s: SOLUTIONS is not uncompressed doubles by time, tile, channel and 8. " REMAKE,
            r->path);
    RV_TRY(make_room(s, (int64_t[]){axes[3], axes[2], axes[1]}, (int64_t)fits->size, r->path, err));
    fits_read_img(fits->file, TDOUBLE, 1, (LONGLONG)n_matrices(s) * JONES_REALS, NULL, s->jones,
                  NULL, &fits->status);
    return rv_fits_check(fits, RV_INPUT, r->path, "read SOLUTIONS", err);
}

static rv_status open_table(reader *r, const char *name, int n_rows, rv_error *err)
{
    int status = 0;
    long found = 0;
    fits_movnam_hdu(r->fits.file, BINARY_TBL, (char *)name, 0, &status);
    fits_get_num_rows(r->fits.file, &found, &status);
    r->table = status ? NULL : name;
    r->n_rows = n_rows;
    if (r->table && found != n_rows)
        return rv_fail(err, RV_INPUT, "%s: %s has %ld rows, where SOLUTIONS needs %d. " REMAKE,
                       r->path, name, found, n_rows);
    return RV_OK;
}

/* The number of a column in the current table, or 0. */
static int find_column(reader *r, const char *name, int *type, long *repeat)
{
    int column = 0, status = r->table ? 0 : BAD_HDU_NUM;
    fits_get_colnum(r->fits.file, CASEINSEN, (char *)name, &column, &status);
    fits_get_coltype(r->fits.file, column, type, repeat, NULL, &status);
    return status ? 0 : column;
}

static rv_status check_column(reader *r, const char *name, rv_error *err)
{
    char action[64];
    snprintf(action, sizeof action, "read %s in %s", name, r->table);
    return rv_fits_check(&r->fits, RV_INPUT, r->path, action, err);
}

/* Makes `*values` a new array, unless the column is absent. Free it even on failure. */
static rv_status read_numbers(reader *r, const char *name, double **values, rv_error *err)
{
    int type = 0;
    long repeat = 0;
    int column = find_column(r, name, &type, &repeat);
    if (!column)
        return RV_OK;
    if (!(*values = calloc((size_t)r->n_rows, sizeof **values)))
        return rv_out_of_memory(err);
    if (type < TBIT || type == TSTRING || type > TDOUBLE || repeat != 1)
        r->fits.status = BAD_TFORM;
    for (int row = 0; row < r->n_rows; row++) {
        char truth = 0;
        bool is_truth = type == TLOGICAL || type == TBIT;
        fits_read_col(r->fits.file, is_truth ? type : TDOUBLE, column, row + 1, 1, 1, NULL,
                      is_truth ? (void *)&truth : *values + row, NULL, &r->fits.status);
        if (is_truth)
            (*values)[row] = truth;
    }
    return check_column(r, name, err);
}

/* As read_numbers(), but a column with a zero or NaN, which stand for "unknown", is absent. */
static rv_status read_ascending(reader *r, const char *name, double **values, rv_error *err)
{
    RV_TRY(read_numbers(r, name, values, err));
    for (int row = 0; *values && row < r->n_rows; row++) {
        if (!isfinite((*values)[row]) || (*values)[row] <= 0) {
            free(*values);
            *values = NULL;
        }
    }
    for (int row = 1; *values && row < r->n_rows; row++)
        if ((*values)[row] <= (*values)[row - 1])
            return rv_fail(err, RV_INPUT, "%s: %s in %s does not ascend at row %d. " REMAKE,
                           r->path, name, r->table, row + 1);
    return RV_OK;
}

/* Each row of the table stands for `run` matrices in turn, round and round. */
static rv_status apply_flags(rv_solutions *s, reader *r, size_t run, rv_error *err)
{
    double *flags = NULL;
    rv_status st = read_numbers(r, "Flag", &flags, err);
    for (size_t i = 0; st == RV_OK && flags && i < n_matrices(s); i++)
        if (flags[i / run % (size_t)r->n_rows] != 0)
            s->jones[i * JONES_REALS] = NAN;
    free(flags);
    return st;
}

static rv_status read_names(rv_solutions *s, reader *r, rv_error *err)
{
    int type = 0;
    long repeat = 0;
    int column = find_column(r, "TileName", &type, &repeat), width = 0;
    if (!column)
        return RV_OK;
    if (!(s->names = calloc((size_t)r->n_rows, sizeof *s->names)))
        return rv_out_of_memory(err);
    fits_get_col_display_width(r->fits.file, column, &width, &r->fits.status);
    if (type != TSTRING || RV_MAX(repeat, width) >= FLEN_VALUE)
        r->fits.status = BAD_TFORM;
    for (int row = 0; row < r->n_rows; row++) {
        char name[FLEN_VALUE] = "", *cell = name;
        fits_read_col(r->fits.file, TSTRING, column, row + 1, 1, 1, NULL, &cell, NULL,
                      &r->fits.status);
        snprintf(s->names[row], sizeof *s->names, "%.47s", rv_trim(name));
    }
    return check_column(r, "TileName", err);
}

/* Start and End are the middles of a block's first and last integrations. */
static rv_status read_times(rv_solutions *s, reader *r, rv_error *err)
{
    double *starts = NULL, *ends = NULL, *means = NULL;
    rv_status st = read_ascending(r, "Start", &starts, err);
    if (st == RV_OK)
        st = read_ascending(r, "End", &ends, err);
    if (st == RV_OK)
        st = read_ascending(r, "Average", &means, err);
    const double *before = starts && ends ? ends : means, *after = starts && ends ? starts : means;
    if (st == RV_OK && (before || starts || ends) &&
        !(s->ends_gps_s = calloc((size_t)s->n_times, sizeof(double))))
        st = rv_out_of_memory(err);
    for (int t = 0; s->ends_gps_s && (before || starts || ends) && t < s->n_times; t++)
        s->ends_gps_s[t] = t + 1 == s->n_times ? INFINITY
                           : before            ? before[t] / 2 + after[t + 1] / 2
                           : starts            ? starts[t + 1]
                                               : ends[t];
    free(starts);
    free(ends);
    free(means);
    return st;
}

static rv_status read_hyperdrive(rv_solutions *s, reader *r, int64_t size, rv_error *err)
{
    RV_TRY(rv_fits_load(&r->fits, r->path, READONLY, MAX_FILE_BYTES, err));
    if (size % RV_FITS_BLOCK)
        r->fits.status = END_OF_FILE;
    RV_TRY(rv_fits_check_whole(&r->fits, r->path, err));
    read_keys(s, r);
    RV_TRY(read_matrices(s, r, err));
    RV_TRY(open_table(r, "TILES", s->n_antennas, err));
    RV_TRY(apply_flags(s, r, (size_t)s->n_chans, err));
    RV_TRY(read_names(s, r, err));
    RV_TRY(open_table(r, "CHANBLOCKS", s->n_chans, err));
    RV_TRY(apply_flags(s, r, 1, err));
    RV_TRY(read_ascending(r, "Freq", &s->freqs_hz, err));
    RV_TRY(open_table(r, "TIMEBLOCKS", s->n_times, err));
    return read_times(s, r, err);
}

static rv_status read_either(rv_solutions *s, const char *path, rv_error *err)
{
    ocal_header h = {0};
    int fd;
    int64_t size;
    RV_TRY(rv_infile_open(path, &fd, &size, err));
    rv_status st = rv_infile_read(fd, path, &h, RV_MIN(sizeof h, (size_t)size), 0, err);
    close(fd);
    RV_TRY(st);
    if (size > MAX_FILE_BYTES)
        return rv_fail(err, RV_INPUT, "%s: solutions may take at most 4 GiB. Check the name.",
                       path);
    if (size >= (int64_t)sizeof h && memcmp(h.magic, "MWAOCAL", sizeof h.magic) == 0)
        return read_ocal(s, &h, size, path, err);
    if (memcmp(h.magic, "SIMPLE  ", sizeof h.magic) != 0)
        return rv_fail(err, RV_INPUT,
                       "%s: %s. Name solutions in hyperdrive's FITS format or in MWAOCAL (.bin).",
                       path,
                       size < (int64_t)sizeof h ? "empty or cut short" : "not a file of solutions");
    reader r = {.path = path};
    st = read_hyperdrive(s, &r, size, err);
    rv_fits_free(&r.fits);
    return st;
}

rv_status rv_solutions_read(rv_solutions *out, const char *path, rv_error *err)
{
    *out = (rv_solutions){0};
    rv_status st = read_either(out, path, err);
    if (st != RV_OK) {
        rv_solutions_free(out);
        return st;
    }
    for (size_t m = 0; out->jones && m < n_matrices(out); m++) {
        double *matrix = out->jones + m * JONES_REALS;
        bool finite = true;
        for (int i = 0; i < JONES_REALS; i++)
            finite &= isfinite(matrix[i]) != 0;
        for (int i = 0; !finite && i < JONES_REALS; i++)
            matrix[i] = NAN;
    }
    return st;
}

void rv_solutions_free(rv_solutions *s)
{
    free(s->jones);
    free(s->freqs_hz);
    free(s->ends_gps_s);
    free(s->names);
    *s = (rv_solutions){0};
}
