/* Reading packed samples, and finding those of a cell. */
#pragma once

#include "kernels/gpu/port.cuh"

/* One channel of one input. */
struct series {
    size_t first_bit;
    const uint32_t *lost;
};

DEVICE series series_of(const rv_gpu_block &block, rv_gpu_input input, int chan)
{
    size_t row = (size_t)input.loss_group * block.n_chans + chan;
    return {block.first_bit + input.position * block.position_bits + chan * block.chan_bits,
            block.lost ? block.lost + row * block.lost_words : nullptr};
}

DEVICE float level_at(const rv_gpu_block &block, size_t bit)
{
    return block.levels[block.data[bit / 8] >> bit % 8 & ((1 << block.bits) - 1)];
}

/* A lost sample is zero, and so is the imaginary part of a real one. */
DEVICE float2 sample_at(const rv_gpu_block &block, series s, int time)
{
    if (s.lost && s.lost[time / 32] >> time % 32 & 1)
        return make_float2(0, 0);
    size_t bit = s.first_bit + time * (int64_t)block.time_bits;
    return make_float2(level_at(block, bit),
                       block.is_complex ? level_at(block, bit + block.bits) : 0);
}

/* The first channel of its band that goes into a channel of the tile. */
DEVICE int first_native_of(const rv_gpu_cells &cells, int chan)
{
    return cells.first_native + chan % cells.band_chans * cells.average;
}

DEVICE int band_start_of(const rv_gpu_cells &cells, int chan)
{
    return cells.band_starts[chan / cells.band_chans];
}

/* The block's spectra from x to y that an integration takes. */
DEVICE int2 spectra_of(const rv_gpu_block &block, const rv_gpu_cells &cells, int integration)
{
    int first = cells.first_spectrum + integration * cells.n_spectra;
    return make_int2(first < 0 ? 0 : first, smaller(first + cells.n_spectra, block.n_spectra));
}

DEVICE int integration_of(const rv_gpu_cells &cells, int spectrum)
{
    return (spectrum - cells.first_spectrum) / cells.n_spectra;
}

/* By input. */
DEVICE const double2 *gains_of(const rv_gpu_cells &cells, int n_inputs, size_t integration,
                               int chan, int averaged)
{
    return (const double2 *)cells.gains +
           ((integration * cells.tile_chans + chan) * cells.average + averaged) * n_inputs;
}

/* Sets the bits of `block.lost`. A block of threads takes one loss. */
KERNEL void mark_losses(const rv_gpu_mark_args args)
{
    rv_gpu_loss loss = args.losses[blockIdx.x];
    int first_word = loss.first_sample / 32, n_words = divide_up(loss.end_sample, 32) - first_word;
    size_t count = (size_t)n_words * (loss.end_chan - loss.first_chan);
    for (size_t i = threadIdx.x; i < count; i += THREADS) {
        size_t chan = i;
        int word = first_word + peel(chan, n_words);
        int low = loss.first_sample - 32 * word, high = loss.end_sample - 32 * word;
        uint32_t bits = (low > 0 ? ~0u << low : ~0u) & (high < 32 ? ~(~0u << high) : ~0u);
        size_t row = (size_t)loss.group * args.block.n_chans + loss.first_chan + chan;
        atomicOr(&args.block.lost[row * args.block.lost_words + word], bits);
    }
}
