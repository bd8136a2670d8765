/* The entries of the kernel table, and what their sources share. */
#ifndef RV_KERNELS_SETS_H
#define RV_KERNELS_SETS_H

#include "kernels/kernels.h"

#define RV_INLINE static inline __attribute__((always_inline))
#define RV_UNROLL _Pragma("GCC unroll 16")

/* Loops that the compiler is to vectorise, which it does not if it unrolls them first. */
#define RV_VECTORISE _Pragma("GCC unroll 1")

size_t rv_multiply_c_scratch_bytes(int n_inputs);
void rv_multiply_c(const rv_multiply *job);
void rv_gather_c(const rv_gather *job);

void rv_across_inputs_avx2(const rv_multiply *job);
void rv_across_channels_avx2(const rv_multiply *job);
void rv_gather_avx2(const rv_gather *shared);

extern const rv_spectral_steps rv_spectral_c, rv_spectral_avx2;

void rv_across_inputs_avx512(const rv_multiply *job);
void rv_across_channels_avx512(const rv_multiply *job);

void rv_across_inputs_vnni(const rv_multiply *job);
void rv_across_channels_vnni(const rv_multiply *job);

void rv_across_inputs_neon(const rv_multiply *job);
void rv_across_channels_neon(const rv_multiply *job);

extern const rv_gridding rv_gridding_c, rv_gridding_avx2, rv_gridding_neon;
extern const rv_fx rv_fx_c, rv_fx_avx2, rv_fx_avx512, rv_fx_neon;
extern const rv_pulsar_steps rv_pulsar_c, rv_pulsar_avx2, rv_pulsar_avx512, rv_pulsar_neon;

/* Multiplies re + i im by a * conj(b). */
RV_INLINE void rv_apply_gains(double *re, double *im, const double *a, const double *b)
{
    double g_re = a[0] * b[0] + a[1] * b[1], g_im = a[1] * b[0] - a[0] * b[1];
    double turned = *re * g_re - *im * g_im;
    *im = *re * g_im + *im * g_re;
    *re = turned;
}

#endif
