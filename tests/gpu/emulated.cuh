/* The GPU language, for an ordinary C++ compiler. RV_EMULATED_GPU is the number of lanes of the
 * matrix instruction to model: 32 (NVIDIA), 64 (AMD CDNA2), or 0 for none. */
#pragma once

#include "gpu/emulator.h"

#include <algorithm>
#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BACKEND_NAME (RV_EMULATED_GPU == 64 ? "hip" : "cuda")
#define GPU(name) emu##name
#define UNROLL
#define UNROLL_FOUR
#define ROLLED

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads emu_barrier

/* Aligned as on a GPU, so that UBSan sees a load that would fault there. */
#define VECTOR_OF_TWO(name, type)                                                                  \
    struct alignas(2 * sizeof(type)) name {                                                        \
        type x, y;                                                                                 \
    };                                                                                             \
    static inline name make_##name(type x, type y)                                                 \
    {                                                                                              \
        return {x, y};                                                                             \
    }

VECTOR_OF_TWO(int2, int)
VECTOR_OF_TWO(uint2, uint32_t)
VECTOR_OF_TWO(float2, float)
VECTOR_OF_TWO(double2, double)

struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

static inline uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w)
{
    return {x, y, z, w};
}

#define __cosf cosf
#define __sinf sinf
#define atomicAdd(address, value) (*(address) += (value))
#define atomicMax(address, value) (*(address) = std::max(*(address), value))
#define atomicOr(address, value) (*(address) |= (value))
#define __double_as_longlong(value) __builtin_bit_cast(long long, value)
#define __float_as_uint(value) __builtin_bit_cast(uint32_t, value)

static inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t choices)
{
    uint32_t out = 0;
    for (int i = 0; i < 4; i++)
        out |=
            (uint8_t)(((uint64_t)high << 32 | low) >> (choices >> 4 * i & 7) * 8) * (1u << 8 * i);
    return out;
}

static inline void *shared_memory()
{
    return emu_shared;
}

template <class Args>
static void queue(void (*kernel)(Args), unsigned n_blocks, void *stream, const Args &args,
                  int shared_bytes = 0)
{
    struct call {
        void (*kernel)(Args);
        Args args;
    } packed = {kernel, args};
    auto run = [](const void *c) { ((const call *)c)->kernel(((const call *)c)->args); };
    assert(shared_bytes <= 64 << 10); /* all that AMD's cards and Turing have */
    emu_launch((emuStream_t)stream,
               {run, n_blocks, 256, RV_EMULATED_GPU == 64 ? 64 : 32, (size_t)shared_bytes}, &packed,
               sizeof packed);
}

/* One lane's registers. The models below follow the vendors' tables of fragment layouts, and
 * share nothing with the kernels' own index functions. */
struct lane_registers {
    uint32_t a[4], b[2];
    int d[4];
};

template <int K> static inline int dot(const int8_t (&a)[K], const int8_t (&b)[K])
{
    static const int miscount = getenv("REVIS_EMULATED_MISCOUNT") != nullptr;
    int sum = miscount;
    for (int k = 0; k < K; k++)
        sum += a[k] * b[k];
    return sum;
}

static inline void model_m16n8k32(void *const *lanes)
{
    int8_t a[16][32], b[8][32];
    for (int l = 0; l < 32; l++) {
        const lane_registers *in = (const lane_registers *)lanes[l];
        for (int r = 0; r < 4; r++)
            memcpy(&a[l / 4 + 8 * (r % 2)][4 * (l % 4) + 16 * (r / 2)], &in->a[r], 4);
        for (int r = 0; r < 2; r++)
            memcpy(&b[l / 4][4 * (l % 4) + 16 * r], &in->b[r], 4);
    }
    for (int l = 0; l < 32; l++)
        for (int r = 0; r < 4; r++)
            ((lane_registers *)lanes[l])->d[r] +=
                dot(a[l / 4 + 8 * (r / 2)], b[2 * (l % 4) + r % 2]);
}

static inline void mma_m16n8k32(int *d, uint4 a, uint2 b)
{
    lane_registers mine = {{a.x, a.y, a.z, a.w}, {b.x, b.y}, {d[0], d[1], d[2], d[3]}};
    emu_warp_operation(model_m16n8k32, &mine);
    memcpy(d, mine.d, sizeof mine.d);
}

static inline void model_16x16x16(void *const *lanes)
{
    int8_t a[16][16], b[16][16];
    for (int l = 0; l < 64; l++) {
        memcpy(&a[l % 16][4 * (l / 16)], ((const lane_registers *)lanes[l])->a, 4);
        memcpy(&b[l % 16][4 * (l / 16)], ((const lane_registers *)lanes[l])->b, 4);
    }
    for (int l = 0; l < 64; l++)
        for (int r = 0; r < 4; r++)
            ((lane_registers *)lanes[l])->d[r] += dot(a[4 * (l / 16) + r], b[l % 16]);
}

template <class Sums>
static inline Sums __builtin_amdgcn_mfma_i32_16x16x16i8(uint32_t a, uint32_t b, Sums d, int, int,
                                                        int)
{
    lane_registers mine = {{a}, {b}, {d[0], d[1], d[2], d[3]}};
    emu_warp_operation(model_16x16x16, &mine);
    return Sums{mine.d[0], mine.d[1], mine.d[2], mine.d[3]};
}
