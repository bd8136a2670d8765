#include "formats/vdif/header.h"

#include "base/arith.h"

#include <pthread.h>
#include <string.h>

enum { N_EPOCHS = 64, RATE_BITS = 23 };
static const uint32_t SYNC_WORD = 0xacabfeed;

/* The outer level of a 2-bit sampler that loses the least signal. */
static const float TWO_BIT_HIGH = 3.3359f;

static int64_t epochs_gps_s[N_EPOCHS];

static void find_epochs(void)
{
    for (int epoch = 0; epoch < N_EPOCHS; epoch++)
        rv_gps_of_date(2000 + epoch / 2, epoch % 2 ? 7 : 1, 1, &epochs_gps_s[epoch]);
}

static int64_t epoch_gps_s(unsigned epoch)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_epochs);
    return epochs_gps_s[epoch];
}

rv_vdif_header rv_vdif_header_at(const uint8_t *bytes, size_t size)
{
    rv_vdif_header h = {{0}};
    memcpy(h.words, bytes, RV_VDIF_LEGACY_HEADER_BYTES);
    if (size >= RV_VDIF_HEADER_BYTES && rv_vdif_header_bytes(&h) == RV_VDIF_HEADER_BYTES)
        memcpy(h.words, bytes, RV_VDIF_HEADER_BYTES);
    return h;
}

/* Recorders leave counters in the extended words, so an unknown version counts as none. */
static int known_edv(const rv_vdif_header *h)
{
    int edv = rv_vdif_edv(h);
    return edv <= RV_VDIF_EDV_MASKED || edv == RV_VDIF_EDV_MARK5B ? edv : 0;
}

bool rv_vdif_same_signature(const rv_vdif_header *a, const rv_vdif_header *b)
{
    return a->words[2] == b->words[2] && rv_vdif_header_bytes(a) == rv_vdif_header_bytes(b) &&
           rv_vdif_field(a, 3, 26, 6) == rv_vdif_field(b, 3, 26, 6) && known_edv(a) == known_edv(b);
}

int64_t rv_vdif_stamp(const rv_vdif_header *h)
{
    return rv_vdif_stamp_of(epoch_gps_s(rv_vdif_field(h, 1, 24, 6)) + rv_vdif_field(h, 0, 0, 30),
                            rv_vdif_field(h, 1, 0, RV_VDIF_FRAME_BITS));
}

int rv_vdif_leap_seconds(const rv_vdif_header *h)
{
    int64_t epoch = epoch_gps_s(rv_vdif_field(h, 1, 24, 6)), elapsed = rv_vdif_field(h, 0, 0, 30);
    return (int)(elapsed - (rv_unix_of_gps(epoch + elapsed) - rv_unix_of_gps(epoch)));
}

int64_t rv_vdif_stated_bandwidth_hz(const rv_vdif_header *h)
{
    if ((rv_vdif_edv(h) != 1 && rv_vdif_edv(h) != 3) || h->words[5] != SYNC_WORD)
        return 0;
    return (int64_t)rv_vdif_field(h, 4, 0, RATE_BITS) *
           (rv_vdif_field(h, 4, RATE_BITS, 1) ? 1000000 : 1000);
}

uint64_t rv_vdif_valid_mask(const rv_vdif_header *h, int n_chans, int *n_parts)
{
    int length = (int)rv_vdif_field(h, 4, 16, 8);
    if (rv_vdif_edv(h) != RV_VDIF_EDV_MASKED || length == 0 || length > 64 || n_chans % length) {
        *n_parts = 1;
        return 1;
    }
    *n_parts = length;
    return ((uint64_t)h->words[7] << 32 | h->words[6]) & UINT64_MAX >> (64 - length);
}

rv_status rv_vdif_layout_of(rv_vdif_layout *layout, const rv_vdif_header *h,
                            const rv_source_options *options, const char *path, rv_error *err)
{
    int bits = options->bits ? options->bits : (int)rv_vdif_field(h, 3, 26, 5) + 1;
    int64_t n_chans =
        options->frame_chans ? options->frame_chans : (int64_t)1 << rv_vdif_field(h, 2, 24, 5);
    bool is_complex =
        options->sampling ? options->sampling == RV_SAMPLING_COMPLEX : rv_vdif_field(h, 3, 31, 1);
    if (bits > 8 || (bits & (bits - 1)))
        return rv_fail(err, RV_INPUT,
                       "%s: its headers say %d bits a sample, and revis reads 1, 2, 4 or 8. If the "
                       "recorder mislabelled them, give the true depth, for example --bits %d.",
                       path, bits,
                       bits > 8   ? 8
                       : bits > 4 ? 4
                                  : 2);

    int64_t payload_bits = 8 * (int64_t)(rv_vdif_frame_bytes(h) - rv_vdif_header_bytes(h));
    int64_t time_bits = n_chans * bits * (is_complex ? 2 : 1);
    if (n_chans > RV_MAX_CHANS || payload_bits % time_bits)
        return rv_fail(err, RV_INPUT,
                       "%s: a payload of %lld bytes is no whole number of %s %d-bit samples in "
                       "%lld channels (at most %d). If the headers are wrong, correct them with "
                       "--bits, --frame-channels or --sampling.",
                       path, (long long)payload_bits / 8, is_complex ? "complex" : "real", bits,
                       (long long)n_chans, RV_MAX_CHANS);
    *layout = (rv_vdif_layout){bits, (int)n_chans, is_complex, (int)(payload_bits / time_bits)};
    return RV_OK;
}

rv_coding rv_vdif_coding(int bits, bool is_complex, rv_levels levels)
{
    if (levels == RV_LEVELS_DEFAULT && bits == 1)
        return (rv_coding){bits, is_complex, {-1, 1}};
    if (levels == RV_LEVELS_DEFAULT && bits == 2)
        return (rv_coding){bits, is_complex, {-TWO_BIT_HIGH, -1, 1, TWO_BIT_HIGH}};

    rv_coding coding = {.bits = bits, .is_complex = is_complex};
    bool half = levels == RV_LEVELS_HALF || (levels == RV_LEVELS_DEFAULT && bits == 8);
    for (int code = 0; code < 1 << bits; code++)
        coding.levels[code] = (float)(code - (1 << (bits - 1))) + (half ? 0.5f : 0);
    if (levels == RV_LEVELS_SIGNED)
        rv_coding_set_twos_complement(&coding);
    return coding;
}

rv_vdif_header rv_vdif_header_make(const rv_vdif_layout *layout, int64_t stamp, int station,
                                   int thread, int64_t sample_rate_hz)
{
    int64_t gps_s = rv_vdif_stamp_second(stamp);
    unsigned epoch = N_EPOCHS - 1;
    while (epoch > 0 && epoch_gps_s(epoch) > gps_s)
        epoch--;
    int time_bits = layout->n_chans * layout->bits * (layout->is_complex ? 2 : 1);
    uint32_t length = (uint32_t)(RV_VDIF_HEADER_BYTES / 8 + layout->n_samples * time_bits / 64);

    int64_t per_khz = layout->is_complex ? 1000 : 2000, khz = sample_rate_hz / per_khz;
    bool stated = sample_rate_hz % per_khz == 0 && khz < 1 << RATE_BITS;
    return (rv_vdif_header){{
        (uint32_t)(gps_s - epoch_gps_s(epoch)),
        epoch << 24 | (uint32_t)rv_vdif_stamp_frame(stamp),
        1u << 29 | (uint32_t)__builtin_ctz((unsigned)layout->n_chans) << 24 | length,
        (uint32_t)layout->is_complex << 31 | (uint32_t)(layout->bits - 1) << 26 |
            (uint32_t)thread << 16 | (uint32_t)station,
        1u << 24 | (stated ? (uint32_t)khz : 0),
        SYNC_WORD,
    }};
}
