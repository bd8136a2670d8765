/* What the two simulators of VDIF share. */
#ifndef RV_SIMULATE_FRAMES_H
#define RV_SIMULATE_FRAMES_H

#include "base/arith.h"
#include "formats/vdif/header.h"

/* Two letters: Aa, Ab and so on. */
static inline int rv_station_id(int station)
{
    return ('A' + station / 26) << 8 | ('a' + station % 26);
}

/* Gives `layout` the longest frame that is whole words and divides a second. Returns its bytes,
 * header included, or 0 if there is none. */
static inline int rv_fit_frame(rv_vdif_layout *layout, int64_t rate, int max_payload_bytes)
{
    int time_bits = layout->n_chans * layout->bits * (layout->is_complex ? 2 : 1);
    int n = 8 * max_payload_bytes / time_bits;
    while (n > 0 && (rate % n || n * time_bits % 64))
        n--;
    layout->n_samples = n;
    return n > 0 && rate / n <= 1 << RV_VDIF_FRAME_BITS ? RV_VDIF_HEADER_BYTES + n * time_bits / 8
                                                        : 0;
}

static inline unsigned rv_quantise(float sigmas, int bits)
{
    /* Steps that waste the least of a Gaussian, or for 8 bits leave the usual headroom. */
    float steps = sigmas * (bits == 8 ? 35.5f : bits == 4 ? 2.95f : 1 / 0.9816f);
    steps += bits == 4 ? 0.5f : 0; /* 4 bits have a zero level */
    int middle = 1 << (bits - 1), whole = (int)steps;
    int code = whole - (steps < (float)whole) + middle;
    return (unsigned)RV_MIN(RV_MAX(code, bits == 4), 2 * middle - 1);
}

#endif
