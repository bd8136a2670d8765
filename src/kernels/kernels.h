/* The hot loops of the CPU, behind one table. They need only the C library, so that they can be
 * cross-compiled and checked by themselves. Every kernel is thread-safe and cannot fail. */
#ifndef RV_KERNELS_KERNELS_H
#define RV_KERNELS_KERNELS_H

#include "base/error.h"
#include "kernels/fx.h"
#include "kernels/gridding.h"
#include "kernels/pulsar.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    RV_I4,  /* one byte: the real part in the low nibble */
    RV_I8,  /* two bytes: real, imaginary */
    RV_F32, /* two floats */
    RV_N_SAMPLE_TYPES
} rv_sample_type;

static inline size_t rv_sample_bytes(rv_sample_type type)
{
    return type == RV_I4 ? 1 : type == RV_I8 ? 2 : 8;
}

/* Complex samples where they lie. One starts at
 * data + offsets[input] + channel * chan_stride + time * time_stride. */
typedef struct {
    rv_sample_type type;
    uint8_t flip; /* integers are two's complement once each byte is XORed with this */
    const uint8_t *data;
    const size_t *offsets;
    size_t chan_stride, time_stride;
    int n_inputs, n_chans, n_times;
} rv_samples;

/* What the lanes of a vector hold, which decides how sums lie in memory. */
typedef enum {
    RV_ACROSS_INPUTS,   /* integers with any strides, or floats as below; [channel][tile][16][16] */
    RV_ACROSS_CHANNELS, /* any type, with adjacent channels side by side; [pair][channel] */
} rv_lanes;

enum { RV_TILE = 16 };

/* The complex double sums of v[a] * conj(v[b]) for a >= b. Sums of integers are exact below
 * 2^53, so their order does not matter. */
typedef struct {
    rv_lanes lanes;
    int n_inputs, n_chans;
} rv_sums_shape;

/* These count complex values. Sum (a, b) of channel c is at index + c * chan_stride. */
size_t rv_sums_count(rv_sums_shape shape);
size_t rv_sums_chan_stride(rv_sums_shape shape);
size_t rv_sums_index(rv_sums_shape shape, int a, int b);

typedef struct {
    rv_samples in;
    int average; /* input channel k goes to sum k / average */

    /* NULL, or complex gains [input channel][input]. Each channel's sums over these times (a
     * cell) are then multiplied by g[a] * conj(g[b]) before they are added. */
    const double *gains;

    rv_sums_shape shape;
    double *sums;    /* 64-byte aligned */
    bool accumulate; /* add to the sums, rather than replace them */
    void *scratch;   /* rv_scratch_bytes(), 64-byte aligned */
} rv_multiply;

size_t rv_scratch_bytes(rv_sums_shape shape);

/* A pick names a sum by its index, shifted left two bits, and what to do with it. */
enum { RV_PICK_PLAIN, RV_PICK_CONJUGATE, RV_PICK_REAL };

/* The pick of v[a] * conj(v[b]), given the index of the sum of those two inputs. */
static inline uint32_t rv_pick(size_t index, int a, int b)
{
    return (uint32_t)index << 2 | (a > b   ? RV_PICK_PLAIN
                                   : a < b ? RV_PICK_CONJUGATE
                                           : RV_PICK_REAL);
}

/* out[row][channel][product] = sum * scale / divisor, with zero always positive. */
typedef struct {
    const double *sums;
    size_t chan_stride;
    const uint32_t *picks; /* [row][product] */
    int n_rows, row_products, n_chans;
    double scale, divisor;
    bool is_double, big_endian;
    void *out;
    size_t row_stride; /* in complex values */
} rv_gather;

/* What comes before and after a baseband's FFT. */
typedef struct {
    /* Weighs `n_taps` runs of `count` bytes and adds them up; or with no taps, widens one. */
    void (*filter)(const int8_t *in, const float *taps, size_t count, int n_taps, float *out);

    /* Multiplies complex numbers. */
    void (*rotate)(const float *in, const float *factors, size_t count, float *out);
} rv_spectral_steps;

typedef struct {
    const char *name;
    bool (*runs_here)(void);

    /* Unpack, corner turn, multiply, apply gains and add: one for each rv_lanes. */
    void (*multiply[2])(const rv_multiply *job);

    /* Scale, reorder, round and byte-swap. */
    void (*gather)(const rv_gather *job);

    const rv_spectral_steps *spectral;
    const rv_gridding *gridding;
    const rv_fx *fx;
    const rv_pulsar_steps *pulsar;
} rv_kernels;

/* Fastest first, ending with plain C and then NULL. */
extern const rv_kernels *const rv_kernel_sets[];

/* Plain C, which defines the answer. */
extern const rv_kernels rv_kernels_c;

/* The set that --kernel asks for. With NULL, the fastest that runs here. */
rv_status rv_kernels_choose(const rv_kernels **out, const char *name, rv_error *err);

#endif
