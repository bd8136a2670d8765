/* NVIDIA's libraries on the shapes of `revis selftest --bench`, with input already unpacked and
 * turned on the device. Build: nvcc -O2 gpu_baselines.cu -lcublas -lcufft */
#include <cublas_v2.h>
#include <cufft.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (int code = (call)) {                                                                   \
            fprintf(stderr, "gpu_baselines: %s failed with code %d\n", #call, code);               \
            exit(4);                                                                               \
        }                                                                                          \
    } while (0)

/* Small values that vary: on zeros a GPU draws less power, and runs faster. */
static __global__ void fill(unsigned *words, size_t count, unsigned keep, unsigned set)
{
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        words[i] = ((unsigned)(i * 0x9e3779b97f4a7c15u >> 32) & keep) | set;
}

static void *noise(size_t bytes, bool floats)
{
    unsigned *words;
    CHECK(cudaMalloc(&words, bytes));
    fill<<<bytes / 1024 + 1, 256>>>(words, bytes / 4, floats ? 0x807fffff : ~0u,
                                    floats ? 0x3f800000 : 0);
    return words;
}

template <class Work> static double best_ms(int n_units, Work work)
{
    double best = 1e9;
    for (int run = 0; run < 6; run++) {
        CHECK(cudaDeviceSynchronize());
        auto start = std::chrono::steady_clock::now();
        for (int unit = 0; unit < n_units; unit++)
            work();
        CHECK(cudaDeviceSynchronize());
        std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
        best = taken.count() < best ? taken.count() : best;
    }
    return best;
}

/* With real and imaginary parts as rows of their own, one real product holds all four. */
static void time_gemm(cublasHandle_t blas, int n_inputs, int n_chans, int n_times, int n_units)
{
    int n = 2 * n_inputs, one = 1, zero = 0;
    long long in = (long long)n * n_times, out = (long long)n * n;
    void *samples = noise(in * n_chans, false), *sums = noise(4 * out * n_chans, false);
    double ms = best_ms(n_units, [&] {
        CHECK(cublasGemmStridedBatchedEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, n, n, n_times, &one,
                                         samples, CUDA_R_8I, n_times, in, samples, CUDA_R_8I,
                                         n_times, in, &zero, sums, CUDA_R_32I, n, out, n_chans,
                                         CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT));
    });
    double operations = 4.0 * n_inputs * (n_inputs + 1) * n_chans * n_times * n_units;
    printf("cuBLAS  %d inputs, 8+8-bit: %.3f ms, %.1f TOPS as revis counts them\n", n_inputs, ms,
           operations / ms / 1e9);
    CHECK(cudaFree(samples));
    CHECK(cudaFree(sums));
}

static void time_fft(bool is_real, int length, int count, int n_units)
{
    cufftHandle plan;
    size_t bytes = sizeof(cufftComplex) * length * count;
    cufftComplex *in = (cufftComplex *)noise(bytes, true),
                 *out = (cufftComplex *)noise(bytes, true);
    CHECK(cufftPlan1d(&plan, length, is_real ? CUFFT_R2C : CUFFT_C2C, count));
    double ms = best_ms(n_units, [&] {
        CHECK(is_real ? cufftExecR2C(plan, (cufftReal *)in, out)
                      : cufftExecC2C(plan, in, out, CUFFT_FORWARD));
    });
    printf("cuFFT   %s FFTs of %d samples, alone: %.3f ms\n", is_real ? "real" : "complex", length,
           ms);
    CHECK(cufftDestroy(plan));
    CHECK(cudaFree(in));
    CHECK(cudaFree(out));
}

int main()
{
    cublasHandle_t blas;
    CHECK(cublasCreate(&blas));
    time_gemm(blas, 512, 16, 8192, 16);
    time_gemm(blas, 1024, 8, 8192, 16);
    time_fft(true, 2048, 12 * 640, 32);
    time_fft(false, 6400, 256 * 10, 20);
}
