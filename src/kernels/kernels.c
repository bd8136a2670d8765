#include "kernels/kernels.h"

#include "base/arith.h"
#include "base/text.h"
#include "kernels/across_channels.h"
#include "kernels/across_inputs.h"
#include "kernels/sets.h"

#include <strings.h>

/* These tests must stay in a file compiled without instruction-set flags. In the emulated test
 * build, every set is translated to what the machine has. */
#ifdef RV_EMULATED
#define HAS(feature) true
#elif defined(RV_HAVE_NEON)
#include <sys/auxv.h>
#define HAS(feature) ((getauxval(AT_HWCAP) & (feature)) != 0)
#else
#define HAS(feature) __builtin_cpu_supports(feature)
#endif

#ifdef RV_HAVE_AVX2
static bool has_avx2(void)
{
    return HAS("avx2") && HAS("fma");
}

static const rv_kernels avx2 = {
    "avx2",         has_avx2,          {rv_across_inputs_avx2, rv_across_channels_avx2},
    rv_gather_avx2, &rv_spectral_avx2, &rv_gridding_avx2,
    &rv_fx_avx2,    &rv_pulsar_avx2};
#endif

#ifdef RV_HAVE_AVX512
static bool has_avx512(void)
{
    return has_avx2() && HAS("avx512bw") && HAS("avx512dq");
}

static const rv_kernels avx512 = {
    "avx512",       has_avx512,        {rv_across_inputs_avx512, rv_across_channels_avx512},
    rv_gather_avx2, &rv_spectral_avx2, &rv_gridding_avx2,
    &rv_fx_avx512,  &rv_pulsar_avx512};
#endif

#ifdef RV_HAVE_VNNI
static bool has_vnni(void)
{
    return has_avx512() && HAS("avx512vnni");
}

static const rv_kernels vnni = {
    "vnni",         has_vnni,          {rv_across_inputs_vnni, rv_across_channels_vnni},
    rv_gather_avx2, &rv_spectral_avx2, &rv_gridding_avx2,
    &rv_fx_avx512,  &rv_pulsar_avx512};
#endif

#ifdef RV_HAVE_NEON
static bool has_dot_product(void)
{
    return HAS(HWCAP_ASIMDDP);
}

static const rv_kernels neon = {
    "neon",      has_dot_product, {rv_across_inputs_neon, rv_across_channels_neon},
    rv_gather_c, &rv_spectral_c,  &rv_gridding_neon,
    &rv_fx_neon, &rv_pulsar_neon};
#endif

static bool always(void)
{
    return true;
}

const rv_kernels rv_kernels_c = {"c",         always,         {rv_multiply_c, rv_multiply_c},
                                 rv_gather_c, &rv_spectral_c, &rv_gridding_c,
                                 &rv_fx_c,    &rv_pulsar_c};

const rv_kernels *const rv_kernel_sets[] = {
#ifdef RV_HAVE_VNNI
    &vnni,
#endif
#ifdef RV_HAVE_AVX512
    &avx512,
#endif
#ifdef RV_HAVE_AVX2
    &avx2,
#endif
#ifdef RV_HAVE_NEON
    &neon,
#endif
    &rv_kernels_c, NULL,
};

rv_status rv_kernels_choose(const rv_kernels **out, const char *name, rv_error *err)
{
    bool any = !name || strcasecmp(name, "auto") == 0, known = false;
    char usable[64] = "auto";
    for (const rv_kernels *const *set = rv_kernel_sets; *set; set++) {
        bool named = any || strcasecmp((*set)->name, name) == 0;
        known |= named;
        if (!(*set)->runs_here())
            continue;
        *out = *set;
        if (named)
            return RV_OK;
        rv_append(usable, sizeof usable, ", %s", (*set)->name);
    }
    return rv_fail(
        err, known ? RV_IO : RV_USAGE, "--kernel '%s': %s. Choose from %s.", name,
        known ? "this processor lacks its instructions" : "this build has no such kernel", usable);
}

size_t rv_sums_chan_stride(rv_sums_shape shape)
{
    if (shape.lanes == RV_ACROSS_CHANNELS)
        return 1;
    return (size_t)rv_triangle(rv_ceil_div(shape.n_inputs, RV_TILE)) * RV_TILE * RV_TILE;
}

size_t rv_sums_count(rv_sums_shape shape)
{
    size_t each = shape.lanes == RV_ACROSS_CHANNELS ? (size_t)rv_triangle(shape.n_inputs)
                                                    : rv_sums_chan_stride(shape);
    return each * (size_t)shape.n_chans;
}

size_t rv_sums_index(rv_sums_shape shape, int a, int b)
{
    if (shape.lanes == RV_ACROSS_CHANNELS)
        return (size_t)((rv_triangle(a) + b) * shape.n_chans);
    int64_t tile = rv_triangle(a / RV_TILE) + b / RV_TILE;
    return (size_t)((tile * RV_TILE + a % RV_TILE) * RV_TILE + b % RV_TILE);
}

size_t rv_scratch_bytes(rv_sums_shape shape)
{
    size_t vectors = shape.lanes == RV_ACROSS_CHANNELS
                         ? rv_across_channels_scratch_bytes(shape.n_inputs)
                         : rv_across_inputs_scratch_bytes(shape.n_inputs);
    return RV_MAX(vectors, rv_multiply_c_scratch_bytes(shape.n_inputs));
}
