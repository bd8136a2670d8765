/* A 16 x 16 product of 32 signed bytes, by the matrix instruction of each kind of GPU.
 *
 * A fragment is 32 bytes of each of 16 inputs, placed by RV_GPU_VECTOR. The order of the bytes in
 * a sum does not matter as long as both sides agree. Each kind defines:
 *
 *   LANES                          threads that work together
 *   fragment, load(), inverted()   one lane's share; inverted() gives -1 - x for each byte x
 *   multiply_add(sums, a, b)       sums[LANE_SUMS] += a . b'
 *   sum_row(), sum_column()        where each of a lane's sums belongs
 */
#pragma once

#include "kernels/gpu/port.cuh"

#if defined(RV_EMULATED_GPU)
#define MATRIX_LANES RV_EMULATED_GPU
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define MATRIX_LANES 32
#elif defined(__gfx908__) || defined(__gfx90a__)
#define MATRIX_LANES 64
#elif defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
#define MATRIX_LANES 64
#define MATRIX_CDNA3
#else
#define MATRIX_LANES 0
#endif

constexpr int LANES = MATRIX_LANES ? MATRIX_LANES : 32;
constexpr int LANE_SUMS = RV_GPU_GROUP * RV_GPU_GROUP / LANES;

constexpr int GROUP_VECTORS = RV_GPU_GROUP_BYTES / sizeof(uint4),
              IMAGINARY_VECTORS = GROUP_VECTORS / 4;

BOTH constexpr int vector_of(int input, int half)
{
    return RV_GPU_VECTOR(input, half);
}

DEVICE int dot_bytes(uint32_t a, uint32_t b, int sum)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
    return __dp4a((int)a, (int)b, sum);
#else
    for (int shift = 0; shift < 32; shift += 8)
        sum += (int8_t)(a >> shift) * (int8_t)(b >> shift);
    return sum;
#endif
}

DEVICE int lane()
{
    return threadIdx.x % LANES;
}

#if MATRIX_LANES == 32 /* NVIDIA, from Ampere on */

struct fragment {
    uint2 upper, lower; /* inputs lane / 4, and eight further on */
};

DEVICE fragment load(const void *bytes)
{
    const uint32_t *words = (const uint32_t *)bytes + lane();
    return {make_uint2(words[0], words[4 * vector_of(0, 1)]),
            make_uint2(words[4 * vector_of(8, 0)], words[4 * vector_of(8, 1)])};
}

DEVICE fragment inverted(fragment f)
{
    return {make_uint2(~f.upper.x, ~f.upper.y), make_uint2(~f.lower.x, ~f.lower.y)};
}

#ifndef RV_EMULATED_GPU
DEVICE void mma_m16n8k32(int *d, uint4 a, uint2 b)
{
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}
#endif

DEVICE void multiply_add(int *sums, fragment a, fragment b)
{
    uint4 rows = make_uint4(a.upper.x, a.lower.x, a.upper.y, a.lower.y);
    mma_m16n8k32(sums, rows, b.upper);
    mma_m16n8k32(sums + 4, rows, b.lower);
}

DEVICE int sum_row(int i)
{
    return lane() / 4 + 8 * (i / 2 % 2);
}

DEVICE int sum_column(int i)
{
    return 2 * (lane() % 4) + i % 2 + 8 * (i / 4);
}

#elif MATRIX_LANES == 64 /* AMD CDNA */

typedef uint2 fragment;

DEVICE fragment load(const void *bytes)
{
    return ((const uint2 *)bytes)[2 * vector_of(lane() % 16, lane() / 32) + lane() / 16 % 2];
}

DEVICE fragment inverted(fragment f)
{
    return make_uint2(~f.x, ~f.y);
}

DEVICE void multiply_add(int *sums, fragment a, fragment b)
{
    typedef int four_ints __attribute__((vector_size(16)));
    four_ints d = {sums[0], sums[1], sums[2], sums[3]};
#ifdef MATRIX_CDNA3
    d = __builtin_amdgcn_mfma_i32_16x16x32_i8((long)a.y << 32 | a.x, (long)b.y << 32 | b.x, d, 0, 0,
                                              0);
#else
    d = __builtin_amdgcn_mfma_i32_16x16x16i8(a.x, b.x, d, 0, 0, 0);
    d = __builtin_amdgcn_mfma_i32_16x16x16i8(a.y, b.y, d, 0, 0, 0);
#endif
    UNROLL
    for (int i = 0; i < LANE_SUMS; i++)
        sums[i] = d[i];
}

DEVICE int sum_row(int i)
{
    return 4 * (lane() / 16) + i;
}

DEVICE int sum_column(int)
{
    return lane() % 16;
}

#else /* no matrix instruction: each thread reads shared memory for itself */

struct fragment {
    const uint32_t *words;
    uint32_t flip;
};

DEVICE fragment load(const void *bytes)
{
    return {(const uint32_t *)bytes, 0};
}

DEVICE fragment inverted(fragment f)
{
    return {f.words, ~f.flip};
}

DEVICE int sum_row(int i)
{
    return afresh(lane()) / 16 * LANE_SUMS + i;
}

DEVICE int sum_column(int)
{
    return lane() % 16;
}

DEVICE void multiply_add(int *sums, fragment a, fragment b)
{
    ROLLED
    for (int word = 0; word < RV_GPU_STEP / 4; word++) {
        const uint32_t *rows = a.words + 4 * vector_of(sum_row(0), word / 4) + word % 4;
        uint32_t column = b.words[4 * vector_of(sum_column(0), word / 4) + word % 4] ^ b.flip;
        UNROLL
        for (int i = 0; i < LANE_SUMS; i++)
            sums[i] = dot_bytes(rows[4 * vector_of(i, 0)] ^ a.flip, column, sums[i]);
    }
}

#endif

KERNEL void probe(const rv_gpu_probe_args args)
{
    int sums[LANE_SUMS] = {};
    multiply_add(sums, load(args.fragments),
                 load((const uint4 *)args.fragments + IMAGINARY_VECTORS));
    UNROLL
    for (int i = 0; i < LANE_SUMS; i++)
        if (threadIdx.x < LANES)
            args.out[sum_row(i) * RV_GPU_GROUP + sum_column(i)] = sums[i];
    if (threadIdx.x == 0)
        *args.has_matrix_instruction = MATRIX_LANES != 0;
}
