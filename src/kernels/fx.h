/* The hot loops of VLBI: unpacking, fringe rotation and FFT in one, multiplying, and folding tones.
 *
 * Channel k of a segment's spectrum is
 *     exp(2 pi i slope k) * sum over j of x[j] exp(2 pi i (turns + step j - j k / n_points)).
 * `step` holds the fringe rate, and also the shift that brings the band's lowest frequency to zero,
 * so the kernels know nothing of sidebands. */
#ifndef RV_KERNELS_FX_H
#define RV_KERNELS_FX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RV_FX_LANES = 8,
    RV_FX_GROUP =
        2 * RV_FX_LANES,    /* floats: the real parts of eight channels, then the imaginary */
    RV_FX_MARGIN = 32,      /* zeros on each side of unpacked samples */
    RV_FX_RUN = 64,         /* groups of a transform that lie together */
    RV_FX_SLACK_BYTES = 16, /* that may be read after packed ones */
};

/* One series of packed samples. Sample t starts at bit first_bit + t * time_bits. */
typedef struct {
    size_t first_bit, time_bits; /* the second is a power of two */
    int bits;
    bool is_complex, conjugates;

    /* Up to 2 bits, code q is levels[q]. Above, it is levels[0] + (q ^ flip). */
    float levels[4];
    int flip;
} rv_fx_input;

/* Samples [first, end) of an input, which count as zero and are never read. */
typedef struct {
    int32_t first, end;
} rv_fx_gap;

typedef struct {
    double turns, step; /* the first is within +-1/2 */
    float slope;
    int32_t first;             /* sample */
    int32_t first_gap, n_gaps; /* those that touch it, in order */
} rv_fx_segment;

/* A stretch of one band. A real input has 2 n_chans points in a segment, a complex one n_chans. */
typedef struct {
    const uint8_t *data;
    const rv_fx_input *inputs;
    const rv_fx_segment *segments; /* [input][segment] */
    const rv_fx_gap *gaps;
    int n_inputs, n_segments, n_gaps, n_chans;
} rv_fx_band;

/* A segment unpacked. `im` is NULL for real samples. */
typedef struct {
    float *re, *im;
    int count;
} rv_fx_samples;

/* The tables and the room for transforms of one length, for one thread. A vector holds adjacent
 * samples, so its lanes are eight interleaved transforms, which only the last pass joins. Fringe
 * rotation costs nothing, being part of the twiddle factors. */
typedef struct {
    int n_points, n_chans, first_radix;
    float *work;
    float (*roots)[3][2]; /* w, w^2 and w^3 of each radix-4 block, level by level */
    uint32_t *places;     /* where the passes leave each frequency of the lanes */
    float *joins;         /* the last pass's factors, [group][lane 1 to 7] */

    /* With the rotation of rv_fx_tune(). */
    double step;
    float (*twiddles)[3][2];
    float firsts[4][RV_FX_GROUP];
} rv_fx_fft;

/* sums += a conj(b), over the times, for inputs a >= b. */
typedef struct {
    const float *spectra;            /* [input][time][group] */
    size_t time_stride;              /* in floats */
    int n_inputs, n_times, n_groups; /* the first is even */
    float *sums;                     /* [group][rv_fx_pair()] */
} rv_fx_multiply;

/* bins[(phase + j) % period] += x[j] * factors[(phase + j) / period] */
typedef struct {
    rv_fx_samples in;     /* with its margins */
    int period, phase;    /* the first is a multiple of RV_FX_MARGIN, and above the second */
    const float *factors; /* complex */
    float *bins;          /* in groups */
} rv_fx_fold;

/* `fft` has been tuned to the segments' step. Spectra are in groups, and `stride` floats apart. */
typedef void rv_fx_transform(rv_fx_fft *fft, const rv_fx_segment *segments, const rv_fx_samples *in,
                             float *spectra, size_t stride);

typedef struct {
    void (*unpack)(const uint8_t *data, const rv_fx_input *input, int64_t first, rv_fx_samples out);

    /* Of one segment, and of two if the set has the width for it. */
    rv_fx_transform *transform, *transform_two;

    /* exp(2 pi i (turns + step j)) in whole groups, for transforms that are made another way. */
    void (*phasors)(double turns, double step, int n_groups, float *out);

    void (*multiply)(const rv_fx_multiply *job);
    void (*fold)(const rv_fx_fold *job);
} rv_fx;

#ifndef __cplusplus

/* Sums are kept for squares of 2 x 2 inputs. */
static inline size_t rv_fx_pair(int a, int b)
{
    return (size_t)(a / 2) * (size_t)(a / 2 + 1) * 2 + (size_t)(b / 2 * 4 + a % 2 * 2 + b % 2);
}

static inline size_t rv_fx_pair_count(int n_inputs)
{
    return rv_fx_pair(n_inputs + n_inputs % 2, 0);
}

static inline int rv_fx_groups(int count)
{
    return (count + RV_FX_LANES - 1) / RV_FX_LANES;
}

static inline size_t rv_fx_sum_floats(int n_inputs, int n_chans)
{
    return rv_fx_pair_count(n_inputs) * (size_t)rv_fx_groups(n_chans) * RV_FX_GROUP;
}

/* The place of the real part of value `index` among groups that lie `stride` groups apart. */
static inline size_t rv_fx_place(int index, size_t stride)
{
    return (size_t)(index / RV_FX_LANES) * stride * RV_FX_GROUP + (size_t)(index % RV_FX_LANES);
}

/* Where a group lies in a transform's `work`. A line is left after each run, or all the groups that
 * one butterfly takes would compete for one set of the cache. */
static inline size_t rv_fx_work_at(size_t group)
{
    return (group + group / RV_FX_RUN) * RV_FX_GROUP;
}

static inline int rv_fx_points(const rv_fx_input *input, int n_chans)
{
    return input->is_complex ? n_chans : 2 * n_chans;
}

/* Whether the vector kernels can transform this many points. Plain C takes any number. */
static inline bool rv_fx_is_quick(int n_points)
{
    return n_points >= RV_FX_LANES * RV_FX_LANES && (n_points & (n_points - 1)) == 0;
}

size_t rv_fx_fft_bytes(int n_points);

/* False without memory. Free a zeroed `fft` either way. */
bool rv_fx_fft_init(rv_fx_fft *fft, int n_points, int n_chans);
void rv_fx_fft_free(rv_fx_fft *fft);

void rv_fx_tune(rv_fx_fft *fft, double step);

/* Unpacks a segment of input number `input`, with zeros for its gaps. */
void rv_fx_unpack(const rv_fx *kernels, const rv_fx_band *band, int input, int segment,
                  rv_fx_samples out);

#endif
#endif
