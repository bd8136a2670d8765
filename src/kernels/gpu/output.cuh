/* Adding sums, and putting them in the order and form of the output. A thread takes one value. */
#pragma once

#include "kernels/gpu/port.cuh"

KERNEL void add(const rv_gpu_add_args args)
{
    size_t i = thread_number();
    if (i >= args.count)
        return;
    double sum = args.to[i];
    for (int term = 0; term < args.n_terms; term++)
        sum += args.from[term * args.stride + i];
    args.to[i] = sum;
}

DEVICE uint32_t swapped(uint32_t word)
{
    return word << 24 | (word & 0xff00) << 8 | (word >> 8 & 0xff00) | word >> 24;
}

DEVICE void store_value(const rv_gpu_gather_args &args, size_t index, double re, double im)
{
    if (args.is_double) {
        uint64_t r = __double_as_longlong(re), i = __double_as_longlong(im);
        uint4 w = make_uint4((uint32_t)r, (uint32_t)(r >> 32), (uint32_t)i, (uint32_t)(i >> 32));
        ((uint4 *)args.out)[index] =
            args.big_endian ? make_uint4(swapped(w.y), swapped(w.x), swapped(w.w), swapped(w.z))
                            : w;
    } else {
        uint2 w = make_uint2(__float_as_uint((float)re), __float_as_uint((float)im));
        ((uint2 *)args.out)[index] = args.big_endian ? make_uint2(swapped(w.x), swapped(w.y)) : w;
    }
}

/* Rounds as rv_gather_c() does, operation for operation. */
KERNEL void gather(const rv_gpu_gather_args args)
{
    enum { PLAIN, CONJUGATE }; /* of RV_PICK_* */
    size_t integration = thread_number();
    int product = peel(integration, args.row_products), chan = peel(integration, args.n_chans);
    size_t place = (size_t)peel(integration, args.n_rows) * args.row_products + product;
    if (integration >= (size_t)args.n_integrations)
        return;

    uint32_t pick = args.picks[place];
    double2 v =
        ((const double2 *)args
             .sums)[integration * args.integration_stride + chan * args.chan_stride + (pick >> 2)];
    v.y = (pick & 3) == PLAIN ? v.y : (pick & 3) == CONJUGATE ? -v.y : 0;
    if (args.counts) {
        size_t cell = integration * args.n_chans + chan;
        rv_cell_count count = args.counts[cell];
        double lost = count.is_lossy ? args.lost[cell * args.n_pairs + args.pairs[place]] : 0;
        double divisor = (count.n_spectra - lost) * args.samples;
        v = divisor > 0 ? make_double2(v.x * args.scale / divisor, v.y * args.scale / divisor)
                        : make_double2(0, 0);
    }
    store_value(args, thread_number(), v.x + 0.0, v.y + 0.0);
}
