/* Unpacking and the corner turn, into the panels that the matrix kernel reads. */
#pragma once

#include "kernels/gpu/matrix.cuh"
#include "kernels/gpu/samples.cuh"

constexpr int STEP_WORDS = RV_GPU_STEP / 4;
constexpr uint32_t EACH_BYTE = 0x01010101;

BOTH int group_count(const rv_gpu_block &block)
{
    return divide_up<int>(block.n_inputs, RV_GPU_GROUP);
}

/* The rows of one step of one input: the mixed channels of a time, and then the next time. */
struct step_rows {
    rv_gpu_input place;
    int first_chan, n_present, n_mixed;
    int time, end_time, mixed;
};

/* Any coding, through its table of levels. */
DEVICE void look_up(const rv_gpu_block &block, step_rows r, uint32_t *re, uint32_t *im)
{
    UNROLL
    for (int k = 0; k < RV_GPU_STEP; k++) {
        float2 value = make_float2(0, 0);
        if (r.time < r.end_time && r.mixed < r.n_present)
            value = sample_at(block, series_of(block, r.place, r.first_chan + r.mixed), r.time);
        re[k / 4] |= (uint32_t)(uint8_t)(int)value.x << k % 4 * 8;
        im[k / 4] |= (uint32_t)(uint8_t)(int)value.y << k % 4 * 8;
        r.mixed = r.mixed + 1 < r.n_mixed ? r.mixed + 1 : 0;
        r.time += r.mixed == 0;
    }
}

/* Two's complement samples, packed into words. No load waits for another. */
template <class Sample>
DEVICE void gather_words(const rv_gpu_block &block, step_rows r, uint32_t *w)
{
    constexpr int EACH = 4 / sizeof(Sample);
    const uint32_t flip = block.flip * EACH_BYTE;
    const int64_t onward = block.chan_bits / 8,
                  back = block.time_bits / 8 - (r.n_mixed - 1) * onward;
    const uint8_t *at = block.data + (series_of(block, r.place, r.first_chan + r.mixed).first_bit +
                                      r.time * block.time_bits) /
                                         8;
    const int n_rows = smaller(r.end_time - r.time, +RV_GPU_STEP) * r.n_mixed - r.mixed;
    uint32_t samples[RV_GPU_STEP];
    UNROLL
    for (int k = 0; k < RV_GPU_STEP; k++) {
        samples[k] = k < n_rows && r.mixed < r.n_present ? *(const Sample *)at : (Sample)flip;
        r.mixed = r.mixed + 1 < r.n_mixed ? r.mixed + 1 : 0;
        at += r.mixed ? onward : back;
    }
    UNROLL
    for (int i = 0; i < RV_GPU_STEP / EACH; i++) {
        w[i] = 0;
        UNROLL
        for (int k = 0; k < EACH; k++)
            w[i] += samples[i * EACH + k] << 32 / EACH * k;
        w[i] ^= flip;
    }
}

DEVICE uint32_t low_nibbles(uint32_t word)
{
    return (((word & 0x0f * EACH_BYTE) ^ 0x08 * EACH_BYTE) + 0x78 * EACH_BYTE) ^ 0x80 * EACH_BYTE;
}

template <int BITS>
DEVICE void unpack_step(const rv_gpu_block &block, step_rows r, uint32_t *re, uint32_t *im)
{
    uint32_t words[2 * STEP_WORDS];
    if (BITS == 0)
        return look_up(block, r, re, im);
    BITS == 4 ? gather_words<uint8_t>(block, r, words) : gather_words<uint16_t>(block, r, words);
    UNROLL
    for (int i = 0; i < STEP_WORDS; i++) {
        re[i] =
            BITS == 4 ? low_nibbles(words[i]) : __byte_perm(words[2 * i], words[2 * i + 1], 0x6420);
        im[i] = BITS == 4 ? low_nibbles(words[i] >> 4)
                          : __byte_perm(words[2 * i], words[2 * i + 1], 0x7531);
    }
}

/* The BITS of the kernel below: 0 unless whole samples can be loaded as they lie. */
BOTH int turn_bits(const rv_gpu_block &b)
{
    bool is_aligned =
        (b.first_bit | b.position_bits | b.chan_bits | b.time_bits) % (2 * b.bits) == 0;
    return b.flip >= 0 && is_aligned ? b.bits : 0;
}

/* A thread takes one step of one input, so that a warp reads inputs that lie side by side. */
template <int BITS> KERNEL void turn(const rv_gpu_matrix_args args)
{
    const rv_gpu_block &block = args.block;
    const rv_gpu_cells &cells = args.cells;
    int n_padded = group_count(block) * RV_GPU_GROUP;
    size_t index = thread_number();
    int input = peel(index, n_padded);
    uint4 *out =
        (uint4 *)args.panels + index * group_count(block) * GROUP_VECTORS + vector_of(input, 0);
    int step = peel(index, args.n_steps);
    int *total = args.totals + index * n_padded + input;
    int segment = peel(index, args.n_segments);
    int chan = cells.first_chan + peel(index, cells.n_chans);
    if (index >= (size_t)cells.n_integrations)
        return;

    int2 spectra = spectra_of(block, cells, (int)index);
    int row = (segment % args.run_segments * args.n_steps + step) * RV_GPU_STEP;
    int native = first_native_of(cells, chan) + segment / args.run_segments;
    int time = smaller(spectra.x + row / args.mixed, spectra.y);
    uint32_t re[STEP_WORDS] = {}, im[STEP_WORDS] = {};
    step_rows rows = {block.inputs[smaller(input, block.n_inputs - 1)],
                      band_start_of(cells, chan) + native,
                      input < block.n_inputs ? cells.native_chans - native : 0,
                      1,
                      time,
                      spectra.y,
                      0};
    if (args.mixed == 1) { /* apart, so that the compiler leaves out the counting of channels */
        unpack_step<BITS>(block, rows, re, im);
    } else {
        rows.n_mixed = args.mixed;
        rows.mixed = row % args.mixed;
        unpack_step<BITS>(block, rows, re, im);
    }
    int sum = 0;
    UNROLL
    for (int i = 0; i < STEP_WORDS; i++)
        sum = dot_bytes(im[i], EACH_BYTE, sum);
    UNROLL
    for (int half = 0; half < 2; half++) {
        const uint32_t *r = re + 4 * half, *i = im + 4 * half;
        out[vector_of(0, half)] = make_uint4(r[0], r[1], r[2], r[3]);
        out[IMAGINARY_VECTORS + vector_of(0, half)] = make_uint4(i[0], i[1], i[2], i[3]);
    }
    atomicAdd(total, sum);
}
