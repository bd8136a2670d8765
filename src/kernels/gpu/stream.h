/* A queue of work on one GPU, with the device memory for one work unit.
 *
 * Calls only queue work, and one thread at a time may make them. After a failure they do nothing,
 * and rv_gpu_wait() reports it. What they are given must stay as it is until that wait. */
#ifndef RV_KERNELS_GPU_STREAM_H
#define RV_KERNELS_GPU_STREAM_H

#include "kernels/gpu/fft_plan.h"
#include "kernels/gpu/queue.h"
#include "kernels/kernels.h"
#include "obs/block.h"
#include "obs/obs.h"

/* What all the units of a job share. */
typedef struct {
    const rv_coding *coding;
    const rv_input *inputs; /* in the order of the sums */
    int n_loss_groups, block_chans;
    size_t block_bytes;

    int spectrum_samples, native_chans, average;
    int band_chans;        /* of a tile, in each of its bands */
    int tile_integrations; /* at most */
    int max_spectra;       /* of one integration, in a unit */
    rv_sums_shape shape;   /* of one integration of a tile */
    bool has_gains;

    /* As in rv_gpu_float_args, on the host. */
    const rv_gpu_term *terms;
    const float *taps;
    int n_taps;
    bool has_phases;

    /* Channels of a tile that are worked on at once. Fewer take less memory, and change no bit. */
    int pass_chans;

    const uint32_t *picks, *pairs; /* [row][product]: as in rv_gather, and pairs of loss groups */
    int n_rows, row_products;
    double scale;
    bool is_double, big_endian;
} rv_gpu_job;

typedef struct {
    const rv_block *block;  /* NULL if nothing was recorded */
    const int *band_starts; /* these are as in rv_gpu_cells */
    int first_native;
    int n_integrations, first_spectrum, n_spectra;
    const double *gains;
    const rv_gpu_phase *phases;
} rv_gpu_unit;

typedef struct rv_gpu_stream rv_gpu_stream;

/* Device memory: for a stream, for the part of it that `pass_chans` sets, and for a total. */
size_t rv_gpu_stream_bytes(const rv_gpu_job *job);
size_t rv_gpu_pass_bytes(const rv_gpu_job *job);
size_t rv_gpu_total_bytes(const rv_gpu_job *job);

bool rv_gpu_can_transform(const rv_gpu_job *job);

/* `job` must outlive the stream. Free `*out` even on failure. */
rv_status rv_gpu_stream_new(rv_gpu_stream **out, int device, const rv_gpu_job *job, rv_error *err);

/* Accepts NULL. */
void rv_gpu_stream_free(rv_gpu_stream *s);

/* Device memory that lasts as long as the stream, for any stream of its device to use. */
void *rv_gpu_allocate(rv_gpu_stream *s, size_t bytes);

/* Sends the unit's packed samples and losses. */
void rv_gpu_upload(rv_gpu_stream *s, const rv_gpu_unit *unit);

/* Replaces the stream's sums with those of the unit last uploaded. */
void rv_gpu_multiply(rv_gpu_stream *s);

typedef enum { RV_GPU_START_TOTAL, RV_GPU_ADD_TO_TOTAL, RV_GPU_TAKE_TOTAL } rv_gpu_merging;

/* Copies or adds the sums to `total`, or adds that to them. */
void rv_gpu_merge(rv_gpu_stream *s, double *total, rv_gpu_merging how);

/* Turns the sums into the values of a tile. `counts` and `lost` are as in rv_gpu_gather_args, on
 * the host; `lost` may be NULL if no cell is lossy. */
void rv_gpu_gather(rv_gpu_stream *s, const rv_cell_count *counts, const double *lost);

void rv_gpu_download(rv_gpu_stream *s, void *values);

rv_status rv_gpu_wait(rv_gpu_stream *s, rv_error *err);

/* Multiplies two fragments by the matrix instruction alone, and waits. */
rv_status rv_gpu_probe(rv_gpu_stream *s, const uint8_t *fragments, int *out,
                       int *has_matrix_instruction, rv_error *err);

/* Host memory that every GPU can reach directly. Release it with rv_gpu_unpin(). */
rv_status rv_gpu_pinned(void **out, size_t bytes, rv_error *err);
void rv_gpu_unpin(void *memory);

#endif
