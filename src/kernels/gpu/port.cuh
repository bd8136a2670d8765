/* What differs between CUDA, HIP and the emulator of the tests, apart from matrix instructions. */
#pragma once

#include "kernels/gpu/backend.h"

#if defined(RV_EMULATED_GPU)
#include "gpu/emulated.cuh"
#elif defined(__HIP__)
#include <hip/hip_runtime.h>
#define BACKEND_NAME "hip"
#define GPU(name) hip##name
typedef hipDeviceProp_t device_properties;
#else
#include <cuda_runtime.h>
#define BACKEND_NAME "cuda"
#define GPU(name) cuda##name
typedef cudaDeviceProp device_properties;
#endif

constexpr int THREADS = 256; /* in every block */

#define KERNEL static __global__ __launch_bounds__(THREADS)
/* Three blocks' points fit in a large card's shared memory, so their registers should too. */
#ifdef __CUDACC__
#define FFT_KERNEL static __global__ __launch_bounds__(THREADS, IS_SHARED ? 3 : 1)
#else
#define FFT_KERNEL KERNEL
#endif
#define DEVICE static __device__ __forceinline__
#define BOTH static __host__ __device__ __forceinline__

#ifndef RV_EMULATED_GPU
#define UNROLL _Pragma("unroll")
#define UNROLL_FOUR _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1")

/* As much as the launch asked for. */
DEVICE void *shared_memory()
{
    extern __shared__ __attribute__((aligned(128))) uint4 dynamic[];
    return dynamic;
}

template <class Args>
static void queue(void (*kernel)(Args), unsigned n_blocks, void *stream, const Args &args,
                  int shared_bytes = 0)
{
#ifndef __HIP__
    if (shared_bytes > 48 << 10) /* a kernel has only one such size, so threads cannot disagree */
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
#endif
    kernel<<<n_blocks, THREADS, shared_bytes, (GPU(Stream_t))stream>>>(args);
}
#endif

template <class T> BOTH T smaller(T a, T b)
{
    return a < b ? a : b;
}

/* Keeps the compiler from working out what depends on `value` before a loop, and holding all that
 * in registers. */
DEVICE int afresh(int value)
{
#ifdef __CUDA_ARCH__
    asm volatile("" : "+r"(value));
#elif defined(__HIP_DEVICE_COMPILE__)
    asm volatile("" : "+v"(value));
#endif
    return value;
}

template <class T> BOTH T divide_up(T a, T b)
{
    return (a + b - 1) / b;
}

BOTH size_t triangle(size_t n)
{
    return n * (n + 1) / 2;
}

DEVICE size_t thread_number()
{
    return (size_t)blockIdx.x * THREADS + threadIdx.x;
}

/* Splits the fastest-running index off a flat one, which is below 2^32. */
DEVICE int peel(size_t &index, unsigned count)
{
    int part = (int)((unsigned)index % count);
    index = (unsigned)index / count;
    return part;
}

/* The row of element `index` of a lower triangle. */
DEVICE int triangle_row(int index)
{
    int row = (int)(sqrtf(8.0f * index + 1) - 1) / 2;
    row += (int)triangle(row + 1) <= index;
    return row - ((int)triangle(row) > index);
}
