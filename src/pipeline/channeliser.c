#include "pipeline/channeliser.h"

#include "base/arith.h"
#include "base/memory.h"
#include "pipeline/baseband.h"
#include "pipeline/transform.h"

#include <fftw3.h>
#include <stdlib.h>
#include <string.h>

enum {
    PIECE_BYTES = 512 << 10, /* of spectra, for all inputs */
    MIN_PIECE_SPECTRA = 32,  /* to pay for adding to the sums, unless that takes more than: */
    MAX_PIECE_BYTES = 32 << 20,
    MAX_PIECE_SPECTRA = 1024,
    ALIGNMENT = 64,
    MANY_INPUTS = 64, /* worth gathering one by one for the faster kernel */
    FEW_CHANS = 8,

    /* Terms go to the matrix kernel if there are inputs and rows enough to pay for rounding them.
     */
    MATRIX_INPUTS = 16,
    LEAST_MATRIX_ROWS = 32,
    MOST_MATRIX_CHANS = 2048,
    MATRIX_ROWS = 1152,
    MAX_MATRIX_BYTES = 72 << 20,
};

typedef struct {
    size_t row_bytes, input_bytes, series_bytes;
    int n_spectra;
} piece_size;

struct rv_channeliser {
    const rv_axes *axes;
    const rv_input *inputs;
    rv_path path;
    int n_inputs, flip;
    piece_size size;
    size_t *offsets;
    uint8_t *piece;  /* [input][spectrum][channel] */
    float *series;   /* one input's samples, before the FFT */
    fftwf_plan plan; /* from `series` to `piece` */
    rv_transform *centred;
    float by_byte[256][8];
};

rv_path rv_path_of(const rv_axes *axes)
{
    const rv_obs *obs = axes->obs;
    const rv_coding *coding = &obs->coding;
    if (axes->is_centred) {
        bool is_matrix = rv_axes_n_inputs(axes) >= MATRIX_INPUTS &&
                         axes->n_chans <= MOST_MATRIX_CHANS &&
                         axes->n_spectra * axes->average >= LEAST_MATRIX_ROWS;
        return (rv_path){RV_CENTRED, RV_F32, is_matrix ? RV_ACROSS_INPUTS : RV_ACROSS_CHANNELS};
    }
    if (axes->spectrum_samples > 1)
        return (rv_path){RV_TRANSFORMED, RV_F32, RV_ACROSS_CHANNELS};
    if (!rv_coding_is_integer(coding))
        return (rv_path){RV_DECODED, RV_F32, RV_ACROSS_CHANNELS};

    bool across_inputs = obs->inputs_adjacent || rv_axes_n_inputs(axes) >= MANY_INPUTS ||
                         axes->native_chans < FEW_CHANS;
    rv_lanes lanes = across_inputs ? RV_ACROSS_INPUTS : RV_ACROSS_CHANNELS;
    if (coding->bits < 4 || rv_coding_flip(coding) < 0)
        return (rv_path){RV_DECODED, RV_I8, lanes};
    return (rv_path){RV_IN_PLACE, coding->bits == 4 ? RV_I4 : RV_I8, lanes};
}

static size_t aligned(size_t bytes)
{
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static piece_size size_piece(const rv_axes *axes, int max_chans)
{
    rv_path path = rv_path_of(axes);
    if (path.route == RV_IN_PLACE)
        return (piece_size){0};
    size_t row_bytes = (size_t)max_chans * rv_sample_bytes(path.type);
    if (path.route == RV_TRANSFORMED) /* a real transform gives one channel more */
        row_bytes = aligned((size_t)(axes->native_chans + 1) * rv_sample_bytes(RV_F32));
    if (path.route == RV_CENTRED)
        row_bytes = aligned((size_t)(max_chans / axes->average) * (size_t)rv_chan_terms(axes) *
                            rv_sample_bytes(RV_F32));
    int64_t bytes = (int64_t)row_bytes * rv_axes_n_inputs(axes);
    int64_t least = rv_clamp(MAX_PIECE_BYTES / bytes, 1, MIN_PIECE_SPECTRA);
    size_t n_spectra = (size_t)rv_clamp(PIECE_BYTES / bytes, least, MAX_PIECE_SPECTRA);
    if (path.route == RV_CENTRED && path.lanes == RV_ACROSS_INPUTS)
        n_spectra =
            (size_t)RV_MAX(RV_MIN(MATRIX_ROWS / rv_chan_terms(axes), MAX_MATRIX_BYTES / bytes), 1);
    return (piece_size){row_bytes, aligned(n_spectra * row_bytes) | ALIGNMENT,
                        path.route == RV_TRANSFORMED ? n_spectra * row_bytes : 0, (int)n_spectra};
}

size_t rv_channeliser_bytes(const rv_axes *axes, int max_chans)
{
    piece_size size = size_piece(axes, max_chans);
    return size.input_bytes * (size_t)rv_axes_n_inputs(axes) + size.series_bytes +
           (axes->is_centred ? rv_transform_bytes(axes, max_chans / axes->average) : 0);
}

static fftwf_plan plan_transform(const rv_channeliser *c)
{
    /* A measured plan would differ from run to run, and so would the last bits of the result. */
    unsigned flags = FFTW_ESTIMATE | (c->axes->native_chans % 8 ? FFTW_UNALIGNED : 0);
    fftwf_complex *out = (fftwf_complex *)(void *)c->piece;
    if (c->axes->obs->coding.is_complex)
        return fftwf_plan_dft_1d(c->axes->spectrum_samples, (fftwf_complex *)c->series, out,
                                 FFTW_FORWARD, flags);
    return fftwf_plan_dft_r2c_1d(c->axes->spectrum_samples, c->series, out, flags);
}

rv_channeliser *rv_channeliser_new(const rv_axes *axes, const rv_input *inputs,
                                   const rv_kernels *kernels, int max_chans)
{
    const rv_coding *coding = &axes->obs->coding;
    rv_channeliser *c = malloc(sizeof *c);
    if (!c)
        return NULL;
    *c = (rv_channeliser){axes,
                          inputs,
                          rv_path_of(axes),
                          rv_axes_n_inputs(axes),
                          rv_coding_flip(coding),
                          .size = size_piece(axes, max_chans)};
    c->offsets = calloc((size_t)c->n_inputs, sizeof *c->offsets);
    c->piece = rv_buffer_new(c->size.input_bytes * (size_t)c->n_inputs);
    c->series = rv_buffer_new(c->size.series_bytes);
    if (!c->offsets || !c->piece || !c->series ||
        (c->path.route == RV_TRANSFORMED && !(c->plan = plan_transform(c))) ||
        (axes->is_centred &&
         !(c->centred = rv_transform_new(axes, kernels->spectral, max_chans / axes->average)))) {
        rv_channeliser_free(c);
        return NULL;
    }
    for (int byte = 0; byte < 256; byte++)
        for (int i = 0; i < 8 / coding->bits; i++)
            c->by_byte[byte][i] = coding->levels[rv_code_at(
                &(uint8_t){(uint8_t)byte}, (size_t)i * (size_t)coding->bits, coding->bits)];
    return c;
}

void rv_channeliser_free(rv_channeliser *c)
{
    if (!c)
        return;
    if (c->plan)
        fftwf_destroy_plan(c->plan);
    rv_transform_free(c->centred);
    free(c->offsets);
    free(c->piece);
    free(c->series);
    free(c);
}

static inline void decode_bytes(const rv_channeliser *c, const uint8_t *bytes, size_t count,
                                size_t per_byte, float *out)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * per_byte, c->by_byte[bytes[i]], per_byte * sizeof *out);
}

/* Decodes `count` adjacent components, from `bit`. */
static void decode_run(const rv_channeliser *c, const uint8_t *data, size_t bit, size_t count,
                       float *out)
{
    size_t bits = (size_t)c->axes->obs->coding.bits, per_byte = 8 / bits;
    for (; count > 0 && bit % 8; count--, bit += bits)
        *out++ = c->by_byte[data[bit / 8] >> bit % 8][0];
    size_t n_bytes = count / per_byte;
    data += bit / 8;
    if (bits == 1) /* constant sizes, so that each copy is one move */
        decode_bytes(c, data, n_bytes, 8, out);
    else if (bits == 2)
        decode_bytes(c, data, n_bytes, 4, out);
    else if (bits == 4)
        decode_bytes(c, data, n_bytes, 2, out);
    else
        decode_bytes(c, data, n_bytes, 1, out);
    for (size_t i = 0; i < count % per_byte; i++)
        out[n_bytes * per_byte + i] = c->by_byte[data[n_bytes]][i];
}

/* Decodes one channel of `n_samples` times, from `bit`. */
static void decode_series(const rv_channeliser *c, const rv_block *block, size_t bit,
                          size_t n_samples, float *out)
{
    const rv_coding *coding = &c->axes->obs->coding;
    size_t step = block->time_bits;
    if (step == (size_t)rv_coding_sample_bits(coding)) {
        decode_run(c, block->data, bit, n_samples * (coding->is_complex ? 2 : 1), out);
    } else if (!coding->is_complex) {
        for (size_t t = 0; t < n_samples; t++, bit += step)
            out[t] = c->by_byte[block->data[bit / 8] >> bit % 8][0];
    } else if (coding->bits < 8) {
        for (size_t t = 0; t < n_samples; t++, bit += step)
            memcpy(out + 2 * t, c->by_byte[block->data[bit / 8] >> bit % 8], 2 * sizeof *out);
    } else {
        for (size_t t = 0; t < n_samples; t++, bit += step)
            decode_bytes(c, block->data + bit / 8, 2, 1, out + 2 * t);
    }
}

/* Some of a block's channels and samples, for one input, and where they are decoded to. */
typedef struct {
    const rv_block *block;
    const rv_input *input;
    int first_chan, n_chans;
    rv_span samples;
    uint8_t *out;
    size_t sample_bytes, row_bytes;
} patch;

static size_t first_bit(const patch *p)
{
    const rv_block *block = p->block;
    return block->first_bit + (size_t)p->input->position * block->position_bits +
           (size_t)p->first_chan * block->chan_bits + (size_t)p->samples.first * block->time_bits;
}

static void zero_losses(const patch *p)
{
    for (size_t i = 0; i < p->block->n_losses; i++) {
        const rv_loss *loss = &p->block->losses[i];
        int first = RV_MAX(loss->first_chan - p->first_chan, 0);
        int end = RV_MIN(loss->end_chan - p->first_chan, p->n_chans);
        if (loss->group != p->input->loss_group || first >= end)
            continue;
        for (int64_t t = RV_MAX(loss->samples.first, p->samples.first);
             t < RV_MIN(loss->samples.end, p->samples.end); t++)
            memset(p->out + (size_t)(t - p->samples.first) * p->row_bytes +
                       (size_t)first * p->sample_bytes,
                   0, (size_t)(end - first) * p->sample_bytes);
    }
}

static void decode_spectra(const rv_channeliser *c, const patch *p)
{
    const rv_coding *coding = &c->axes->obs->coding;
    size_t bit = first_bit(p), count = 2 * (size_t)p->n_chans;
    uint8_t *row = p->out;
    for (int64_t t = p->samples.first; t < p->samples.end; t++) {
        if (c->path.type == RV_F32)
            decode_run(c, p->block->data, bit, count, (float *)(void *)row);
        for (size_t i = 0; c->path.type == RV_I8 && i < count; i++)
            row[i] = (uint8_t)(int8_t)coding->levels[rv_code_at(
                p->block->data, bit + i * (size_t)coding->bits, coding->bits)];
        bit += p->block->time_bits;
        row += p->row_bytes;
    }
    zero_losses(p);
}

static void transform(const rv_channeliser *c, patch p)
{
    bool is_complex = c->axes->obs->coding.is_complex;
    uint8_t *row = p.out;
    size_t n_samples = (size_t)(p.samples.end - p.samples.first);
    p.out = (uint8_t *)c->series;
    p.sample_bytes = p.row_bytes = (is_complex ? 2 : 1) * sizeof(float);
    decode_series(c, p.block, first_bit(&p), n_samples, c->series);
    zero_losses(&p);

    for (size_t t = 0; t < n_samples; t += (size_t)c->axes->spectrum_samples) {
        if (is_complex)
            fftwf_execute_dft(c->plan, (fftwf_complex *)c->series + t,
                              (fftwf_complex *)(void *)row);
        else
            fftwf_execute_dft_r2c(c->plan, c->series + t, (fftwf_complex *)(void *)row);
        row += c->size.row_bytes;
    }
}

static rv_samples in_place(rv_channeliser *c, patch *p)
{
    const rv_block *block = p->block;
    for (int i = 0; i < c->n_inputs; i++)
        p->input = c->inputs[i].position < p->input->position ? &c->inputs[i] : p->input;
    for (int i = 0; i < c->n_inputs; i++)
        c->offsets[i] =
            (size_t)(c->inputs[i].position - p->input->position) * block->position_bits / 8;
    return (rv_samples){
        c->path.type, (uint8_t)c->flip,     block->data + first_bit(p) / 8,
        c->offsets,   block->chan_bits / 8, block->time_bits / 8,
        c->n_inputs,  p->n_chans,           (int)(p->samples.end - p->samples.first)};
}

static rv_samples centred(rv_channeliser *c, rv_channel_range range, patch p, int n_spectra)
{
    int n_chans = range.n_chans / c->axes->average;
    rv_transform_choose(c->centred, range.first_chan / c->axes->average, n_chans);
    for (int i = 0; i < c->n_inputs; i++) {
        c->offsets[i] = (size_t)i * c->size.input_bytes;
        p.input = &c->inputs[i];
        rv_transform_run(c->centred, (const int8_t *)p.block->data + first_bit(&p) / 8,
                         p.block->time_bits / 8, n_spectra, range.phases ? &range.phases[i] : NULL,
                         (float *)(void *)(c->piece + c->offsets[i]),
                         c->size.row_bytes / sizeof(float));
    }
    return (rv_samples){RV_F32,         0,
                        c->piece,       c->offsets,
                        p.sample_bytes, c->size.row_bytes,
                        c->n_inputs,    n_chans * rv_chan_terms(c->axes),
                        n_spectra};
}

rv_samples rv_channelise(rv_channeliser *c, rv_channel_range range, rv_span spectra)
{
    size_t sample_bytes = rv_sample_bytes(c->path.type);
    int band_start = (range.band - range.block->first_band) * c->axes->obs->n_chans;
    patch p = {range.block,   c->inputs,        band_start + range.first_chan,
               range.n_chans, spectra,          NULL,
               sample_bytes,  c->size.row_bytes};
    if (c->path.route == RV_IN_PLACE)
        return in_place(c, &p);

    int n_spectra = (int)RV_MIN(spectra.end - spectra.first, c->size.n_spectra);
    int length = c->axes->spectrum_samples;
    size_t skipped = 0;
    p.samples = (rv_span){spectra.first * length, (spectra.first + n_spectra) * length};
    if (length > 1) {
        p.first_chan = band_start;
        p.n_chans = 1;
        skipped = (size_t)range.first_chan * sample_bytes;
    }
    if (c->path.route == RV_CENTRED)
        return centred(c, range, p, n_spectra);
    for (int i = 0; i < c->n_inputs; i++) {
        c->offsets[i] = (size_t)i * c->size.input_bytes;
        p.input = &c->inputs[i];
        p.out = c->piece + c->offsets[i];
        if (c->path.route == RV_TRANSFORMED)
            transform(c, p);
        else
            decode_spectra(c, &p);
    }
    return (rv_samples){
        c->path.type,      0,           c->piece + skipped, c->offsets, sample_bytes,
        c->size.row_bytes, c->n_inputs, range.n_chans,      n_spectra};
}
