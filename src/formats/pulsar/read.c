/* Unpacks spectra. Those that are stored as they are wanted go straight to the caller. */
#include "formats/pulsar/reader.h"

#include "base/arith.h"
#include "base/infile.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { TELLING_BYTES = 8 }; /* a shorter spectrum may be all one byte by chance */

/* The parts of the scratch. */
typedef struct {
    float *gains, *offsets; /* [product][channel], as stored */
    float *values;          /* the same, of one spectrum */
    uint8_t *cell, *stored;
} workspace;

static size_t table_bytes(const rv_spectra *s)
{
    return (size_t)s->facts.n_chans * (3 * sizeof(float) + sizeof(double)) * 2;
}

size_t rv_spectra_scratch_bytes(const rv_spectra *s, int n_times)
{
    int64_t most = 0;
    for (size_t i = 0; i < s->n_stretches; i++)
        most = RV_MAX(most, rv_spectrum_bytes(&s->stretches[i]));
    return table_bytes(s) + (size_t)(most * n_times);
}

static inline void unpack_small(const rv_stretch *s, const uint8_t *restrict from, size_t count,
                                int bits, uint8_t *restrict to)
{
    const size_t each = 8 / (size_t)bits;
    const int mask = (1 << bits) - 1, flip = s->is_signed << (bits - 1);
    for (size_t i = 0; s->is_big_endian && i < count / each; i++)
        for (size_t k = 0; k < each; k++)
            to[i * each + k] = (uint8_t)((from[i] >> (each - 1 - k) * (size_t)bits & mask) ^ flip);
    for (size_t i = 0; !s->is_big_endian && i < count / each; i++)
        for (size_t k = 0; k < each; k++)
            to[i * each + k] = (uint8_t)((from[i] >> k * (size_t)bits & mask) ^ flip);
    for (size_t i = count / each * each; i < count; i++)
        to[i] = (uint8_t)((from[i / each] >> ((s->is_big_endian ? ~i : i) % each) * (size_t)bits &
                           mask) ^
                          flip);
}

/* Signed codes are raised to start from zero. The constant depths let each loop be vectorised. */
static void unpack_codes(const rv_stretch *s, const uint8_t *from, size_t count, uint8_t *to)
{
    switch (s->bits) {
    case 1: unpack_small(s, from, count, 1, to); break;
    case 2: unpack_small(s, from, count, 2, to); break;
    case 4: unpack_small(s, from, count, 4, to); break;
    default: unpack_small(s, from, count, 8, to);
    }
}

static void unpack_values(const rv_stretch *s, const workspace *w, const uint8_t *from,
                          size_t count)
{
    float *restrict to = w->values;
    if (s->bits <= 8) {
        float raised = (float)(s->is_signed << (s->bits - 1));
        unpack_codes(s, from, count, w->cell);
        for (size_t i = 0; i < count; i++)
            to[i] = (float)w->cell[i] - raised;
    } else if (s->bits == 16) {
        for (size_t i = 0; i < count; i++) {
            int code = from[2 * i + s->is_big_endian] | from[2 * i + !s->is_big_endian] << 8;
            to[i] = (float)(s->is_signed ? (int16_t)code : code);
        }
    } else if (s->is_big_endian) {
        for (size_t i = 0; i < count; i++)
            to[i] = (float)rv_fits_real_at(from + 4 * i, 4);
    } else {
        memcpy(to, from, count * sizeof *to);
    }
}

/* Values that are not numbers, or whose squares would overflow, become zero. */
static void tame(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = fabsf(values[i]) < 1e15f ? values[i] : 0;
}

static void make_floats(const rv_stretch *s, const workspace *w, const uint8_t *from,
                        float *restrict to)
{
    size_t n = (size_t)s->facts.n_chans;
    float *restrict values = w->values;
    unpack_values(s, w, from, n * (size_t)s->n_added);
    for (size_t i = 0; s->is_big_endian && i < n * (size_t)s->n_added; i++)
        values[i] = values[i] * w->gains[i] + w->offsets[i];
    for (size_t i = 0; s->n_added > 1 && i < n; i++)
        values[i] += values[n + i];
    for (size_t i = 0; i < n; i++)
        to[i] = values[s->ascends ? n - 1 - i : i];
}

static void make_bytes(const rv_stretch *s, const workspace *w, const uint8_t *from, uint8_t *to)
{
    size_t n = (size_t)s->facts.n_chans;
    unpack_codes(s, from, n, s->ascends ? w->cell : to);
    for (size_t i = 0; s->ascends && i < n; i++)
        to[i] = w->cell[n - 1 - i];
}

/* One that is too short, as DAT_WTS always is, is repeated for the second product. */
static rv_status read_column(const rv_stretch *s, int fd, int64_t row_offset,
                             const rv_hdu_column *column, float otherwise, const workspace *w,
                             float *out, rv_error *err)
{
    int64_t n = s->facts.n_chans, wanted = n * s->n_added;
    int64_t count = column->repeat >= wanted ? wanted : column->repeat >= n ? n : 0;
    if (count > 0)
        RV_TRY(rv_infile_read(fd, s->path, w->cell, (size_t)(count * column->bytes),
                              row_offset + column->offset, err));
    for (int64_t i = 0; i < wanted; i++)
        out[i] = i < count ? (float)rv_hdu_number(column, w->cell, i)
                 : count   ? out[i - n]
                           : otherwise;
    return RV_OK;
}

static rv_status read_scales(const rv_stretch *s, int fd, int64_t row_offset, const workspace *w,
                             rv_error *err)
{
    RV_TRY(read_column(s, fd, row_offset, &s->scales, 1, w, w->gains, err));
    RV_TRY(read_column(s, fd, row_offset, &s->offsets, 0, w, w->offsets, err));
    RV_TRY(read_column(s, fd, row_offset, &s->weights, 1, w, w->values, err));
    for (int i = 0; i < s->facts.n_chans * s->n_added; i++) {
        w->offsets[i] = (w->offsets[i] - (float)s->zero * w->gains[i]) * w->values[i];
        w->gains[i] *= w->values[i];
    }
    return RV_OK;
}

/* `times` count from the start of the stretch, and lie in one row. */
static rv_status read_in_row(const rv_spectra *spectra, const rv_stretch *s, int fd, rv_span times,
                             uint8_t *out, float *keeps, const workspace *w, rv_error *err)
{
    size_t size = (size_t)rv_spectrum_bytes(s), stride = rv_spectra_stride(spectra);
    size_t count = (size_t)(times.end - times.first);
    int64_t row_offset = s->offset + times.first / s->row_samples * s->row_bytes;
    bool is_ready = size == stride && s->n_products == 1 &&
                    (!s->ascends || s->facts.n_chans == 1) &&
                    (spectra->is_float ? !s->is_big_endian : !s->is_signed);
    uint8_t *stored = is_ready ? out : w->stored;
    RV_TRY(rv_infile_read(
        fd, s->path, stored, count * size,
        row_offset + s->data_offset + times.first % s->row_samples * (int64_t)size, err));
    if (spectra->is_float && s->is_big_endian)
        RV_TRY(read_scales(s, fd, row_offset, w, err));
    for (size_t t = 0; t < count; t++)
        keeps[t] = 1;
    for (size_t t = 0; size >= TELLING_BYTES && t < count; t++)
        keeps[t] = memcmp(stored + t * size, stored + t * size + 1, size - 1) != 0 ? 1 : 0;
    for (size_t t = 0; !is_ready && t < count; t++) {
        if (spectra->is_float)
            make_floats(s, w, stored + t * size, (float *)(void *)(out + t * stride));
        else
            make_bytes(s, w, stored + t * size, out + t * stride);
    }
    if (spectra->is_float)
        tame((float *)(void *)out, count * (size_t)s->facts.n_chans);
    return RV_OK;
}

static rv_status read_stretch(const rv_spectra *spectra, const rv_stretch *s, rv_span times,
                              uint8_t *out, float *keeps, const workspace *w, rv_error *err)
{
    int fd;
    RV_TRY(rv_infile_open(s->path, &fd, NULL, err));
    rv_status st = RV_OK;
    for (int64_t t = times.first, end; st == RV_OK && t < times.end; t = end) {
        size_t done = (size_t)(t - times.first);
        end = RV_MIN((t / s->row_samples + 1) * s->row_samples, times.end);
        st = read_in_row(spectra, s, fd, (rv_span){t, end}, out + done * rv_spectra_stride(spectra),
                         keeps + done, w, err);
    }
    close(fd);
    return st;
}

rv_status rv_spectra_read(const rv_spectra *s, rv_span times, void *out, float *keeps,
                          void *scratch, rv_error *err)
{
    size_t n = 2 * (size_t)s->facts.n_chans, stride = rv_spectra_stride(s);
    float *tables = scratch;
    const workspace w = {tables, tables + n, tables + 2 * n, (uint8_t *)(tables + 3 * n),
                         (uint8_t *)scratch + table_bytes(s)};
    int64_t start = s->n_skipped + times.first, done = start, stop = s->n_skipped + times.end;
    memset(keeps, 0, (size_t)(stop - start) * sizeof *keeps);
    for (const rv_stretch *at = s->stretches; at < s->stretches + s->n_stretches; at++) {
        int64_t first = RV_MAX(start, at->first);
        int64_t end = RV_MIN(RV_MIN(stop, s->n_skipped + s->facts.n_samples),
                             at->first + at->facts.n_samples);
        if (first >= end)
            continue;
        memset((char *)out + (size_t)(done - start) * stride, 0, (size_t)(first - done) * stride);
        RV_TRY(read_stretch(s, at, (rv_span){first - at->first, end - at->first},
                            (uint8_t *)out + (size_t)(first - start) * stride,
                            keeps + (first - start), &w, err));
        done = end;
    }
    memset((char *)out + (size_t)(done - start) * stride, 0, (size_t)(stop - done) * stride);
    return RV_OK;
}
