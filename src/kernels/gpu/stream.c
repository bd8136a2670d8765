#include "kernels/gpu/stream.h"

#include "base/arith.h"
#include "base/memory.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    LOSSES_AT_ONCE = 4096,
    BUSY_THREADS = 1 << 16, /* enough to fill a large GPU */
    PART_ROWS = 64,
};

typedef enum {
    DATA,
    LOST_BITS,
    LOSSES,
    INPUTS,
    LEVELS,
    BAND_STARTS,
    GAINS,
    TERMS,
    TAPS,
    PHASES,
    FFT,
    PASS, /* panels or spectra */
    TOTALS,
    SUMS,
    PICKS,
    PAIRS,
    COUNTS,
    LOST,
    VALUES,
    N_BUFFERS
} buffer;

/* Everything that follows from the job. Only `bytes` depends on its `pass_chans`. */
typedef struct {
    rv_gpu_matrix_args matrix;
    rv_gpu_float_args floats;
    size_t lost_words, n_pairs;
    size_t bytes[N_BUFFERS];
} sizes;

struct rv_gpu_stream {
    const rv_gpu_job *job;
    int device;
    void *queue;
    rv_gpu_fault fault;
    sizes size;
    void *buffers[N_BUFFERS];
    void **allocations;
    size_t n_allocations;

    /* The unit last uploaded. */
    rv_gpu_block block;
    rv_gpu_cells cells;
    rv_gpu_loss *losses;
    size_t loss_room;
};

static int point_count(const rv_gpu_job *job)
{
    return job->spectrum_samples / (job->coding->is_complex ? 1 : 2);
}

bool rv_gpu_can_transform(const rv_gpu_job *job)
{
    return rv_gpu_can_factorise(point_count(job));
}

static size_t total_doubles(const rv_gpu_job *job)
{
    return 2 * rv_sums_count(job->shape) * (size_t)job->tile_integrations;
}

size_t rv_gpu_total_bytes(const rv_gpu_job *job)
{
    return total_doubles(job) * sizeof(double);
}

static void size_matrices(const rv_gpu_job *job, sizes *size)
{
    rv_gpu_matrix_args *m = &size->matrix;
    m->mixed = job->has_gains ? 1 : job->average;
    int64_t n_rows = (int64_t)job->max_spectra * m->mixed;
    m->run_segments = (int)rv_ceil_div(n_rows, RV_GPU_MAX_SEGMENT_ROWS);
    m->n_segments = m->run_segments * (job->average / m->mixed);
    m->n_steps = (int)rv_ceil_div(n_rows, (int64_t)m->run_segments * RV_GPU_STEP);

    size_t n_groups = (size_t)rv_ceil_div(job->shape.n_inputs, RV_GPU_GROUP);
    size_t count =
        (size_t)job->tile_integrations * (size_t)job->pass_chans * (size_t)m->n_segments * n_groups;
    size->bytes[PASS] = count * (size_t)m->n_steps * RV_GPU_GROUP_BYTES;
    size->bytes[TOTALS] = count * RV_GPU_GROUP * sizeof(int);
    size->bytes[SUMS] = rv_gpu_total_bytes(job);
}

static void size_floats(const rv_gpu_job *job, sizes *size)
{
    rv_gpu_float_args *f = &size->floats;
    int64_t n_rows = (int64_t)job->max_spectra * job->average;
    int64_t n_threads = rv_triangle(rv_ceil_div(job->shape.n_inputs, RV_GPU_SQUARE)) *
                        job->shape.n_chans * job->tile_integrations;
    f->n_parts = (int)rv_clamp(BUSY_THREADS / n_threads, 1, rv_ceil_div(n_rows, PART_ROWS));
    f->part_stride = total_doubles(job);
    size->bytes[SUMS] = (size_t)f->n_parts * rv_gpu_total_bytes(job);
    size->bytes[PASS] = (size_t)n_rows * (size_t)job->tile_integrations * (size_t)job->pass_chans *
                        (size_t)job->shape.n_inputs * rv_sample_bytes(RV_F32);
    if (job->spectrum_samples == 1)
        return;

    f->fft = rv_gpu_fft_plan(point_count(job));
    size->bytes[FFT] = rv_gpu_fft_bytes(&f->fft);
    f->n_taps = job->taps ? job->n_taps : 0;
    size->bytes[TAPS] = (size_t)f->n_taps * (size_t)f->fft.n_points * sizeof *job->taps;
    size->bytes[TERMS] = job->terms ? (size_t)job->native_chans * sizeof *job->terms : 0;
    if (job->has_phases)
        size->bytes[PHASES] = (size_t)job->tile_integrations *
                              (size_t)(job->shape.n_chans / job->band_chans) *
                              (size_t)job->shape.n_inputs * sizeof(rv_gpu_phase);
}

/* As rv_gpu_block's: with any such coding, lost samples hold zero and need no marks. */
static int whole_byte_flip(const rv_coding *coding)
{
    return coding->is_complex && coding->bits >= 4 ? rv_coding_flip(coding) : -1;
}

static sizes size_stream(const rv_gpu_job *job)
{
    size_t n_inputs = (size_t)job->shape.n_inputs, n_chans = (size_t)job->shape.n_chans;
    size_t n_cells = n_chans * (size_t)job->tile_integrations;
    size_t n_products = (size_t)job->n_rows * (size_t)job->row_products;
    int64_t n_samples = (int64_t)job->max_spectra * job->tile_integrations * job->spectrum_samples;
    sizes size = {.lost_words = (size_t)rv_ceil_div(n_samples, 32),
                  .n_pairs = (size_t)rv_triangle(job->n_loss_groups)};
    size.bytes[DATA] = job->block_bytes;
    if (whole_byte_flip(job->coding) < 0) {
        size.bytes[LOST_BITS] = (size_t)job->n_loss_groups * (size_t)job->block_chans *
                                size.lost_words * sizeof(uint32_t);
        size.bytes[LOSSES] = LOSSES_AT_ONCE * sizeof(rv_gpu_loss);
    }
    size.bytes[INPUTS] = n_inputs * sizeof(rv_gpu_input);
    size.bytes[LEVELS] = sizeof job->coding->levels;
    size.bytes[BAND_STARTS] = n_chans / (size_t)job->band_chans * sizeof(int);
    if (job->has_gains)
        size.bytes[GAINS] = n_cells * (size_t)job->average * n_inputs * 2 * sizeof(double);
    size.bytes[PICKS] = size.bytes[PAIRS] = n_products * sizeof(uint32_t);
    size.bytes[COUNTS] = n_cells * sizeof(rv_cell_count);
    size.bytes[LOST] = n_cells * size.n_pairs * sizeof(double);
    size.bytes[VALUES] =
        n_cells * n_products * 2 * (job->is_double ? sizeof(double) : sizeof(float));
    (job->shape.lanes == RV_ACROSS_INPUTS ? size_matrices : size_floats)(job, &size);
    return size;
}

size_t rv_gpu_stream_bytes(const rv_gpu_job *job)
{
    sizes size = size_stream(job);
    size_t total = 0;
    for (int b = 0; b < N_BUFFERS; b++)
        total += size.bytes[b];
    return total;
}

size_t rv_gpu_pass_bytes(const rv_gpu_job *job)
{
    return size_stream(job).bytes[PASS];
}

void *rv_gpu_allocate(rv_gpu_stream *s, size_t bytes)
{
    void *memory = NULL;
    if (!rv_grow(&s->allocations, s->n_allocations, sizeof memory))
        s->fault = "out of host memory";
    if (bytes > 0 && !RV_GPU_CALL(s, allocate, &memory, bytes))
        s->allocations[s->n_allocations++] = memory;
    return memory;
}

static void put(rv_gpu_stream *s, buffer to, const void *from)
{
    if (s->size.bytes[to] > 0)
        RV_GPU_CALL(s, upload, s->queue, s->buffers[to], from, s->size.bytes[to]);
}

static rv_status put_tables(rv_gpu_stream *s, rv_error *err)
{
    const rv_gpu_job *job = s->job;
    rv_gpu_input inputs[RV_MAX_INPUTS];
    for (int i = 0; i < job->shape.n_inputs; i++)
        inputs[i] = (rv_gpu_input){job->inputs[i].position, job->inputs[i].loss_group};
    put(s, INPUTS, inputs);
    put(s, LEVELS, job->coding->levels);
    put(s, TERMS, job->terms);
    put(s, TAPS, job->taps);
    put(s, PICKS, job->picks);
    put(s, PAIRS, job->pairs);
    s->fault =
        s->fault ? s->fault : rv_gpu_fft_place(s->queue, &s->size.floats.fft, s->buffers[FFT]);
    return rv_gpu_wait(s, err);
}

rv_status rv_gpu_stream_new(rv_gpu_stream **out, int device, const rv_gpu_job *job, rv_error *err)
{
    rv_gpu_stream *s = *out = malloc(sizeof *s);
    if (!s)
        return rv_out_of_memory(err);
    *s = (rv_gpu_stream){job, device, .size = size_stream(job)};
    RV_GPU_CALL(s, open_stream, &s->queue);
    for (int b = 0; b < N_BUFFERS; b++)
        s->buffers[b] = rv_gpu_allocate(s, s->size.bytes[b]);
    return put_tables(s, err);
}

void rv_gpu_stream_free(rv_gpu_stream *s)
{
    if (!s)
        return;
    rv_gpu_close(s->device, s->queue, s->allocations, s->n_allocations);
    free(s->allocations);
    free(s->losses);
    free(s);
}

static void mark_losses(rv_gpu_stream *s, const rv_block *block)
{
    if (block->n_losses > s->loss_room) {
        free(s->losses);
        s->losses = calloc(block->n_losses, sizeof *s->losses);
        s->loss_room = s->losses ? block->n_losses : 0;
    }
    if (!s->losses) {
        s->fault = "out of host memory";
        return;
    }
    for (size_t i = 0; i < block->n_losses; i++) {
        const rv_loss *loss = &block->losses[i];
        s->losses[i] = (rv_gpu_loss){loss->group, loss->first_chan, loss->end_chan,
                                     (int)loss->samples.first, (int)loss->samples.end};
    }
    s->block.lost = s->buffers[LOST_BITS];
    RV_GPU_CALL(s, zero, s->queue, s->block.lost, s->size.bytes[LOST_BITS]);
    for (size_t i = 0; i < block->n_losses; i += LOSSES_AT_ONCE) {
        size_t count = RV_MIN(LOSSES_AT_ONCE, block->n_losses - i);
        rv_gpu_mark_args args = {s->block, s->buffers[LOSSES], (int)count};
        RV_GPU_CALL(s, upload, s->queue, s->buffers[LOSSES], s->losses + i,
                    count * sizeof *s->losses);
        RV_GPU_CALL(s, mark_losses, s->queue, &args);
    }
}

/* From the start of the block's data to the end of the last sample that the job uses. */
static size_t used_bytes(const rv_gpu_job *job, const rv_block *block)
{
    int last_position = 0, margin = job->taps ? (job->n_taps - 1) * job->spectrum_samples / 2 : 0;
    for (int i = 0; i < job->shape.n_inputs; i++)
        last_position = RV_MAX(last_position, job->inputs[i].position);
    size_t last_bit = block->first_bit + (size_t)last_position * block->position_bits +
                      (size_t)(job->block_chans - 1) * block->chan_bits +
                      (size_t)(block->n_samples + margin - 1) * block->time_bits;
    return (last_bit + (size_t)rv_coding_sample_bits(job->coding) + 7) / 8;
}

void rv_gpu_upload(rv_gpu_stream *s, const rv_gpu_unit *unit)
{
    const rv_gpu_job *job = s->job;
    const rv_block *block = unit->block;
    s->cells = (rv_gpu_cells){.tile_chans = job->shape.n_chans,
                              .band_starts = s->buffers[BAND_STARTS],
                              .band_chans = job->band_chans,
                              .first_native = unit->first_native,
                              .native_chans = job->native_chans,
                              .average = job->average,
                              .n_integrations = unit->n_integrations,
                              .first_spectrum = unit->first_spectrum,
                              .n_spectra = unit->n_spectra,
                              .gains = s->buffers[GAINS]};
    s->block = (rv_gpu_block){0};
    if (!block || block->empty)
        return;
    s->block = (rv_gpu_block){.data = s->buffers[DATA],
                              .first_bit = block->first_bit,
                              .position_bits = block->position_bits,
                              .chan_bits = block->chan_bits,
                              .time_bits = block->time_bits,
                              .inputs = s->buffers[INPUTS],
                              .n_inputs = job->shape.n_inputs,
                              .n_chans = job->block_chans,
                              .n_spectra = (int)(block->n_samples / job->spectrum_samples),
                              .bits = job->coding->bits,
                              .flip = whole_byte_flip(job->coding),
                              .is_complex = job->coding->is_complex,
                              .levels = s->buffers[LEVELS],
                              .lost_words = s->size.lost_words};
    RV_GPU_CALL(s, upload, s->queue, s->buffers[DATA], block->data, used_bytes(job, block));
    put(s, BAND_STARTS, unit->band_starts);
    put(s, GAINS, unit->gains);
    put(s, PHASES, unit->phases);
    if (block->n_losses > 0 && s->block.flip < 0)
        mark_losses(s, block);
}

static void multiply_pass(rv_gpu_stream *s)
{
    if (s->job->shape.lanes == RV_ACROSS_INPUTS) {
        rv_gpu_matrix_args args = s->size.matrix;
        args.block = s->block;
        args.cells = s->cells;
        args.panels = s->buffers[PASS];
        args.totals = s->buffers[TOTALS];
        args.sums = s->buffers[SUMS];
        RV_GPU_CALL(s, zero, s->queue, args.totals, s->size.bytes[TOTALS]);
        RV_GPU_CALL(s, multiply_integers, s->queue, &args);
    } else {
        rv_gpu_float_args args = s->size.floats;
        args.block = s->block;
        args.cells = s->cells;
        args.spectra = s->buffers[PASS];
        args.taps = s->buffers[TAPS];
        args.terms = s->buffers[TERMS];
        args.phases = s->buffers[PHASES];
        args.sums = s->buffers[SUMS];
        RV_GPU_CALL(s, multiply_floats, s->queue, &args);
    }
}

/* Of the unit's own integrations. */
static size_t sum_doubles(const rv_gpu_stream *s)
{
    return 2 * rv_sums_count(s->job->shape) * (size_t)s->cells.n_integrations;
}

void rv_gpu_multiply(rv_gpu_stream *s)
{
    const rv_gpu_job *job = s->job;
    double *sums = s->buffers[SUMS];
    if (!s->block.data) {
        RV_GPU_CALL(s, zero, s->queue, sums, sum_doubles(s) * sizeof *sums);
        return;
    }
    for (int chan = 0; chan < job->shape.n_chans; chan += job->pass_chans) {
        s->cells.first_chan = chan;
        s->cells.n_chans = RV_MIN(job->pass_chans, job->shape.n_chans - chan);
        multiply_pass(s);
    }
    size_t stride = s->size.floats.part_stride;
    if (s->size.floats.n_parts > 1) {
        rv_gpu_add_args args = {sums, sums + stride, sum_doubles(s), stride,
                                s->size.floats.n_parts - 1};
        RV_GPU_CALL(s, add, s->queue, &args);
    }
}

void rv_gpu_merge(rv_gpu_stream *s, double *total, rv_gpu_merging how)
{
    double *sums = s->buffers[SUMS];
    bool takes = how == RV_GPU_TAKE_TOTAL;
    rv_gpu_add_args args = {takes ? sums : total, takes ? total : sums, sum_doubles(s), 0, 1};
    if (how == RV_GPU_START_TOTAL)
        RV_GPU_CALL(s, copy, s->queue, total, sums, args.count * sizeof *sums);
    else
        RV_GPU_CALL(s, add, s->queue, &args);
}

/* The bytes of a buffer that the unit's own integrations take. */
static size_t unit_share(const rv_gpu_stream *s, buffer b)
{
    return s->size.bytes[b] / (size_t)s->job->tile_integrations * (size_t)s->cells.n_integrations;
}

void rv_gpu_gather(rv_gpu_stream *s, const rv_cell_count *counts, const double *lost)
{
    const rv_gpu_job *job = s->job;
    if (counts)
        RV_GPU_CALL(s, upload, s->queue, s->buffers[COUNTS], counts, unit_share(s, COUNTS));
    if (counts && lost)
        RV_GPU_CALL(s, upload, s->queue, s->buffers[LOST], lost, unit_share(s, LOST));
    rv_gpu_gather_args args = {.sums = s->buffers[SUMS],
                               .integration_stride = rv_sums_count(job->shape),
                               .chan_stride = rv_sums_chan_stride(job->shape),
                               .picks = s->buffers[PICKS],
                               .pairs = s->buffers[PAIRS],
                               .n_integrations = s->cells.n_integrations,
                               .n_rows = job->n_rows,
                               .n_chans = job->shape.n_chans,
                               .row_products = job->row_products,
                               .counts = counts ? s->buffers[COUNTS] : NULL,
                               .lost = s->buffers[LOST],
                               .n_pairs = s->size.n_pairs,
                               .scale = job->scale,
                               .samples = job->spectrum_samples,
                               .is_double = job->is_double,
                               .big_endian = job->big_endian,
                               .out = s->buffers[VALUES]};
    RV_GPU_CALL(s, gather, s->queue, &args);
}

void rv_gpu_download(rv_gpu_stream *s, void *values)
{
    RV_GPU_CALL(s, download, s->queue, values, s->buffers[VALUES], unit_share(s, VALUES));
}

rv_status rv_gpu_wait(rv_gpu_stream *s, rv_error *err)
{
    return rv_gpu_finish(s->device, s->queue, &s->fault, err);
}

rv_status rv_gpu_probe(rv_gpu_stream *s, const uint8_t *fragments, int *out,
                       int *has_matrix_instruction, rv_error *err)
{
    size_t in_bytes = RV_GPU_GROUP_BYTES;
    size_t out_bytes = sizeof *out * RV_GPU_GROUP * RV_GPU_GROUP;
    void *in = rv_gpu_allocate(s, in_bytes);
    rv_gpu_probe_args args = {in, rv_gpu_allocate(s, out_bytes), rv_gpu_allocate(s, sizeof(int))};
    RV_GPU_CALL(s, upload, s->queue, in, fragments, in_bytes);
    RV_GPU_CALL(s, probe, s->queue, &args);
    RV_GPU_CALL(s, download, s->queue, out, args.out, out_bytes);
    RV_GPU_CALL(s, download, s->queue, has_matrix_instruction, args.has_matrix_instruction,
                sizeof(int));
    return rv_gpu_wait(s, err);
}

rv_status rv_gpu_pinned(void **out, size_t bytes, rv_error *err)
{
    /* Whole pages, because two pinned ranges may not share one. */
    int64_t page = sysconf(_SC_PAGESIZE);
    bytes = (size_t)(rv_ceil_div((int64_t)bytes, page) * page);
    *out = bytes < RV_MIB ? aligned_alloc((size_t)page, bytes) : rv_buffer_new(bytes);
    if (!*out)
        return rv_out_of_memory(err);
    rv_gpu_fault fault = rv_gpu()->pin(*out, bytes);
    if (!fault)
        return RV_OK;
    free(*out);
    *out = NULL;
    return rv_fail(err, RV_IO,
                   "%s cannot pin host memory: %s. Lower --threads, or give --device cpu.",
                   rv_gpu()->name, fault);
}

void rv_gpu_unpin(void *memory)
{
    if (memory)
        rv_gpu()->unpin(memory);
    free(memory);
}
