/* What the benchmarks are measured against. Each command prints its CPU seconds.
 *
 *   floors multiply KERNEL N   N multiply-adds of bytes, as independent instructions
 *   floors cherk               the MWA job's products by OpenBLAS, on floats already in memory
 *   floors write OUT BYTES     writes that much to the page cache
 *   floors fft POINTS N        N complex transforms in cache, by FFTW's best plan
 *   floors read IN BYTES       reads that much of IN
 *   floors pcap IN             reads every frame of IN through libpcap */
#include "base/arith.h"
#include "base/host.h"
#include "base/random.h"

#include <cblas.h>
#include <fcntl.h>
#include <fftw3.h>
#include <pcap/pcap.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    N_INPUTS = 256,
    CELL_SAMPLES = 500 * 4, /* 50 ms and 40 kHz */
    N_CELLS = 20 * 32,
    CELL_BYTES = 8256 * 4 * 8,
    N_CHAINS = 12, /* of sums, enough to hide any latency */
};

#define CHAINS(step)                                                                               \
    step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9) step(10)       \
        step(11)

#if defined(__x86_64__)
#define VNNI(i) "vpdpbusd %%zmm12, %%zmm13, %%zmm" #i "\n"
#define AVX512(i)                                                                                  \
    "vpmaddubsw %%zmm12, %%zmm13, %%zmm14\n vpaddw %%zmm14, %%zmm" #i ", %%zmm" #i "\n"
#define AVX2(i) "vpmaddubsw %%ymm12, %%ymm13, %%ymm14\n vpaddw %%ymm14, %%ymm" #i ", %%ymm" #i "\n"
#define REGISTER(i) "xmm" #i,
#define LOOP(step, n)                                                                              \
    __asm__ volatile(".p2align 6\n 1:" CHAINS(step) "dec %0\n jnz 1b\n vzeroupper"                 \
                     : "+r"(n)                                                                     \
                     :                                                                             \
                     : CHAINS(REGISTER) "xmm14", "cc")
#elif defined(__aarch64__)
#define NEON(i) "sdot v" #i ".4s, v12.16b, v13.16b\n"
#define REGISTER(i) "v" #i,
#define LOOP(step, n)                                                                              \
    __asm__ volatile(".arch armv8.2-a+dotprod\n 1:" CHAINS(step) "subs %0, %0, 1\n bne 1b"         \
                     : "+r"(n)                                                                     \
                     :                                                                             \
                     : CHAINS(REGISTER) "cc")
#endif

/* An instruction does one multiply-add for each byte. */
static int multiply(const char *kernel, int64_t n_multiply_adds)
{
    int64_t count = RV_MAX(n_multiply_adds / N_CHAINS, 64);
    count /= strcmp(kernel, "neon") == 0 ? 16 : strcmp(kernel, "avx2") == 0 ? 32 : 64;
#if defined(__x86_64__)
    if (strcmp(kernel, "vnni") == 0)
        LOOP(VNNI, count);
    else if (strcmp(kernel, "avx512") == 0)
        LOOP(AVX512, count);
    else if (strcmp(kernel, "avx2") == 0)
        LOOP(AVX2, count);
#elif defined(__aarch64__)
    if (strcmp(kernel, "neon") == 0)
        LOOP(NEON, count);
#endif
    return count != 0;
}

static int cherk(void)
{
    static float samples[2 * N_INPUTS * CELL_SAMPLES], sums[2 * N_INPUTS * N_INPUTS];
    uint64_t state = 1;
    for (int i = 0; i < RV_COUNT(samples); i++)
        samples[i] = (float)(rv_random_below(&state, 15) - 7);
    for (int cell = 0; cell < N_CELLS; cell++)
        cblas_cherk(CblasColMajor, CblasLower, CblasNoTrans, N_INPUTS, CELL_SAMPLES, 1, samples,
                    N_INPUTS, 0, sums, N_INPUTS);
    return !(sums[0] > 0);
}

static int write_new(const char *path, int64_t bytes)
{
    static char buffer[CELL_BYTES];
    int out = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    for (ssize_t n = 1; bytes > 0 && n > 0; bytes -= n)
        n = write(out, buffer, (size_t)RV_MIN(bytes, CELL_BYTES));
    return close(out) | (bytes > 0);
}

/* A short trial chooses between the best plans in place and out of place. */
static int transform(int length, int64_t count, double *start_s)
{
    fftwf_complex *in = fftwf_alloc_complex((size_t)length),
                  *out = fftwf_alloc_complex((size_t)length);
    fftwf_plan best = NULL;
    double best_s = 0;
    for (int in_place = 0; in && out && in_place < 2; in_place++) {
        fftwf_plan plan =
            fftwf_plan_dft_1d(length, in, in_place ? in : out, FFTW_FORWARD, FFTW_PATIENT);
        memset(in, 0, (size_t)length * sizeof *in);
        double cpu_s = -rv_host_cpu_s();
        for (int i = 0; plan && i < 1000; i++)
            fftwf_execute(plan);
        cpu_s += rv_host_cpu_s();
        if (plan && (!best || cpu_s < best_s)) {
            best = plan;
            best_s = cpu_s;
        }
    }
    *start_s = rv_host_cpu_s();
    for (int64_t i = 0; best && i < count; i++)
        fftwf_execute(best);
    return !best;
}

static int read_start(const char *path, int64_t bytes)
{
    static char buffer[CELL_BYTES];
    int in = open(path, O_RDONLY);
    for (ssize_t n = 1; bytes > 0 && n > 0; bytes -= n)
        n = read(in, buffer, sizeof buffer);
    return close(in) | (bytes > 0);
}

static int read_capture(const char *path)
{
    static char buffer[128 << 10];
    char why[PCAP_ERRBUF_SIZE];
    FILE *file = fopen(path, "re");
    if (!file)
        return 1;
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    __fsetlocking(file, FSETLOCKING_BYCALLER);
    pcap_t *pcap = pcap_fopen_offline(file, why);
    if (!pcap)
        return fclose(file) | 1;
    struct pcap_pkthdr *header;
    const u_char *frame;
    int result;
    while ((result = pcap_next_ex(pcap, &header, &frame)) == 1)
        continue;
    pcap_close(pcap);
    return result != PCAP_ERROR_BREAK;
}

int main(int argc, char **argv)
{
    double start_s = rv_host_cpu_s();
    int failed = 1;
    if (argc == 4 && strcmp(argv[1], "multiply") == 0)
        failed = multiply(argv[2], strtoll(argv[3], NULL, 10));
    else if (argc == 2 && strcmp(argv[1], "cherk") == 0)
        failed = cherk();
    else if (argc == 4 && strcmp(argv[1], "write") == 0)
        failed = write_new(argv[2], strtoll(argv[3], NULL, 10));
    else if (argc == 3 && strcmp(argv[1], "pcap") == 0)
        failed = read_capture(argv[2]);
    else if (argc == 4 && strcmp(argv[1], "fft") == 0)
        failed = transform((int)strtol(argv[2], NULL, 10), strtoll(argv[3], NULL, 10), &start_s);
    else if (argc == 4 && strcmp(argv[1], "read") == 0)
        failed = read_start(argv[2], strtoll(argv[3], NULL, 10));
    if (failed)
        fputs("floors: failed. Its source lists the commands.\n", stderr);
    else
        printf("%.4f\n", rv_host_cpu_s() - start_s);
    return failed != 0;
}
