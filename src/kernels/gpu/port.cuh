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
#define DEVICE static __device__ __forceinline__
#define BOTH static __host__ __device__ __forceinline__

#ifndef RV_EMULATED_GPU
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

template <class Args>
static void queue(void (*kernel)(Args), unsigned n_blocks, void *stream, const Args &args)
{
    kernel<<<n_blocks, THREADS, 0, (GPU(Stream_t))stream>>>(args);
}
#endif

template <class T> BOTH T smaller(T a, T b)
{
    return a < b ? a : b;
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
