/* The boundary between C and the GPU compiler: a thin runtime, and a launcher for each kernel.
 * A build has one back end, from backend.cu or none.c. Pointers in these structs are the device's.
 */
#ifndef RV_KERNELS_GPU_BACKEND_H
#define RV_KERNELS_GPU_BACKEND_H

#include "kernels/count.h"
#include "kernels/fx.h"
#include "kernels/gridding.h"
#include "kernels/pulsar.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    RV_GPU_GROUP = 16,                                   /* inputs in a fragment */
    RV_GPU_STEP = 32,                                    /* samples of each */
    RV_GPU_GROUP_BYTES = 2 * RV_GPU_GROUP * RV_GPU_STEP, /* real and imaginary */
    RV_GPU_MAX_SEGMENT_ROWS = 32768, /* each adds at most 2^15 to a 32-bit sum */
    RV_GPU_SQUARE = 4,               /* a thread of the float kernel takes 4 x 4 inputs */
    RV_GPU_MAX_PASSES = 20,
};

/* Where half a step of an input's real parts lies, in vectors of 16 bytes. Its imaginary parts are
 * halves 2 and 3. A warp so reads its fragments from shared memory without conflicts. */
#define RV_GPU_VECTOR(input, half) ((input) / 8 * 32 + (half)*8 + (input) % 8)

typedef struct {
    int position, loss_group;
} rv_gpu_input;

/* An rv_block, still packed. */
typedef struct {
    const uint8_t *data;
    size_t first_bit, position_bits, chan_bits, time_bits;
    const rv_gpu_input *inputs;
    int n_inputs, n_chans, n_spectra;

    int bits, flip; /* as rv_coding_flip(), or -1 if `levels` must be used */
    bool is_complex;
    const float *levels;

    uint32_t *lost; /* a bit for each sample, [group][channel][lost_words]; NULL if not needed */
    size_t lost_words;
} rv_gpu_block;

/* A cell is one output channel of one integration. A pass forms those of some channels of a tile.
 */
typedef struct {
    int first_chan, n_chans, tile_chans;
    const int *band_starts; /* the block's channel at which each band of the tile starts */
    int band_chans;         /* of the tile, in each of them */
    int first_native;       /* where the tile starts in a band, before averaging */
    int native_chans, average;

    /* Integration i is the block's spectra from first_spectrum + i * n_spectra. */
    int n_integrations, first_spectrum, n_spectra;

    const double *gains; /* complex, [integration][tile's channel][averaged][input]; or NULL */
} rv_gpu_cells;

typedef struct {
    int group, first_chan, end_chan;
    int first_sample, end_sample;
} rv_gpu_loss;

typedef struct {
    rv_gpu_block block;
    const rv_gpu_loss *losses;
    int n_losses;
} rv_gpu_mark_args;

/* The rows (time, channel) of a cell are summed in segments that fit 32 bits. A run of segments
 * mixes `mixed` channels: all that are averaged, or one if they have gains. */
typedef struct {
    rv_gpu_block block;
    rv_gpu_cells cells;
    int mixed, run_segments, n_segments, n_steps; /* the last is for each segment */
    uint8_t *panels; /* [cell][segment][step], and then by RV_GPU_VECTOR */
    int *totals;     /* of imaginary parts, [cell][segment][input]; zeroed */
    double *sums;    /* RV_ACROSS_INPUTS, [integration][channel] */
} rv_gpu_matrix_args;

/* How a block of threads makes complex transforms. kernels/gpu/fft_plan.h fills it. */
typedef struct {
    int n_points, n_passes, radices[RV_GPU_MAX_PASSES];
    int at_once, n_blocks; /* transforms in a block, and the most blocks in a launch */
    int shared_points;     /* room in shared memory; or 0, if they are made in `scratch` */
    const float *twiddles; /* exp(-i pi k / n_points), for k below 2 n_points */
    const int *places;     /* of each bin, after the passes */
    float *scratch;        /* two transforms for each block */
} rv_gpu_fft;

/* One bin of an FFT, as a part of a channel. */
typedef struct {
    int bin;
    float amplitude;
    double offset_hz;
} rv_gpu_term;

/* A bin is turned by turns + slope_s * offset_hz. */
typedef struct {
    double turns, slope_s;
} rv_gpu_phase;

typedef struct {
    rv_gpu_block block;
    rv_gpu_cells cells;
    float *spectra; /* complex, [input][spectrum][averaged][channel of the pass] */

    rv_gpu_fft fft; /* of no points, if the samples are spectra already */
    int n_taps;
    const float *taps;          /* NULL, or a filter that is centred on each transform's samples */
    const rv_gpu_term *terms;   /* by native channel; NULL if those are the bins themselves */
    const rv_gpu_phase *phases; /* of terms, [integration][band of the tile][input]; or NULL */

    /* The rows of a cell are shared among `n_parts` sets of sums. */
    int n_parts;
    size_t part_stride;
    double *sums; /* RV_ACROSS_CHANNELS, [part][integration] */
} rv_gpu_float_args;

/* to += from[0] + from[stride] + ..., in that order. Counts doubles. */
typedef struct {
    double *to;
    const double *from;
    size_t count, stride;
    int n_terms;
} rv_gpu_add_args;

/* As rv_gather, for a whole tile. A divisor is samples * (n_spectra - lost[cell][pair]). */
typedef struct {
    const double *sums;
    size_t integration_stride, chan_stride;
    const uint32_t *picks, *pairs;
    int n_integrations, n_rows, n_chans, row_products;
    const rv_cell_count *counts; /* [cell]; NULL for raw sums */
    const double *lost;
    size_t n_pairs;
    double scale, samples;
    bool is_double, big_endian;
    void *out;
} rv_gpu_gather_args;

/* out[16][16] = a group's real parts times its imaginary ones, by the instruction that the matrix
 * kernel uses. */
typedef struct {
    const uint8_t *fragments;
    int *out;
    int *has_matrix_instruction;
} rv_gpu_probe_args;

typedef struct {
    const rv_window *window;
    const rv_uv_point *points;
    const rv_uv_piece *pieces;
    rv_patch *patches; /* one for each piece */
    int n_pieces, plane;
} rv_gpu_grid_args;

/* Some segments of a band. A transform is `n_parts` interleaved ones. */
typedef struct {
    rv_fx_band band;
    int first_segment, n_segments;
    bool is_complex; /* the inputs that are transformed */
    int n_parts;
    rv_gpu_fft fft; /* of a part */
    float *spectra; /* complex, [input][segment][channel] */
    float *sums;    /* as in rv_fx_multiply */
} rv_gpu_fx_args;

/* NULL, or the runtime's words for what went wrong. */
typedef const char *rv_gpu_fault;

typedef struct {
    const char *name; /* "cuda" or "hip"; NULL in a build without either */

    rv_gpu_fault (*count)(int *n_devices);
    rv_gpu_fault (*describe)(int device, char *name, size_t size, size_t *free_bytes);

    /* The calls below act on the device that this thread last chose. */
    rv_gpu_fault (*choose)(int device);
    rv_gpu_fault (*allocate)(void **memory, size_t bytes);
    void (*release)(void *memory);
    rv_gpu_fault (*pin)(void *host, size_t bytes);
    void (*unpin)(void *host);
    rv_gpu_fault (*open_stream)(void **stream);
    void (*close_stream)(void *stream);
    rv_gpu_fault (*wait)(void *stream);

    /* These only queue work. Host memory must stay as it is until the next wait. */
    rv_gpu_fault (*upload)(void *stream, void *to, const void *from, size_t bytes);
    rv_gpu_fault (*download)(void *stream, void *to, const void *from, size_t bytes);
    rv_gpu_fault (*copy)(void *stream, void *to, const void *from, size_t bytes);
    rv_gpu_fault (*zero)(void *stream, void *to, size_t bytes);
    rv_gpu_fault (*mark_losses)(void *stream, const rv_gpu_mark_args *args);
    rv_gpu_fault (*multiply_integers)(void *stream, const rv_gpu_matrix_args *args);
    rv_gpu_fault (*multiply_floats)(void *stream, const rv_gpu_float_args *args);
    rv_gpu_fault (*add)(void *stream, const rv_gpu_add_args *args);
    rv_gpu_fault (*gather)(void *stream, const rv_gpu_gather_args *args);
    rv_gpu_fault (*probe)(void *stream, const rv_gpu_probe_args *args);
    rv_gpu_fault (*grid)(void *stream, const rv_gpu_grid_args *args);
    rv_gpu_fault (*fx_transform)(void *stream, const rv_gpu_fx_args *args);
    rv_gpu_fault (*fx_multiply)(void *stream, const rv_gpu_fx_args *args);
    rv_gpu_fault (*beams)(void *stream, const rv_beam_job *job);
    rv_gpu_fault (*add_rows)(void *stream, const rv_add_job *job);
    rv_gpu_fault (*boxcars)(void *stream, const rv_boxcar_job *job);
    rv_gpu_fault (*drifts)(void *stream, const rv_drift_job *job);
    rv_gpu_fault (*harmonics)(void *stream, const rv_harmonic_job *job);
    rv_gpu_fault (*fold)(void *stream, const rv_fold_job *job);
} rv_gpu_backend;

const rv_gpu_backend *rv_gpu(void);

#ifdef __cplusplus
}
#endif

#endif
