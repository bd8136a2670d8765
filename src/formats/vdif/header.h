/* The header of one VDIF frame, and the coding of its samples. */
#ifndef RV_FORMATS_VDIF_HEADER_H
#define RV_FORMATS_VDIF_HEADER_H

#include "obs/source.h"

enum {
    RV_VDIF_LEGACY_HEADER_BYTES = 16,
    RV_VDIF_HEADER_BYTES = 32,
    RV_VDIF_MAX_FRAME_BYTES = 1 << 20,
    RV_VDIF_THREADS = 1024,
    RV_VDIF_FRAME_BITS = 24, /* of the frame number */
    RV_VDIF_EDV_MASKED = 4,
    RV_VDIF_EDV_MARK5B = 0xab,
};

typedef struct {
    uint32_t words[8]; /* the last four are zero in a legacy header */
} rv_vdif_header;

/* `bytes` holds `size` bytes, at least 16. A header that they cut short ends in zeros. */
rv_vdif_header rv_vdif_header_at(const uint8_t *bytes, size_t size);

static inline unsigned rv_vdif_field(const rv_vdif_header *h, int word, int first_bit, int n_bits)
{
    return h->words[word] >> first_bit & ((1u << n_bits) - 1);
}

static inline bool rv_vdif_is_invalid(const rv_vdif_header *h)
{
    return rv_vdif_field(h, 0, 31, 1);
}

static inline int rv_vdif_header_bytes(const rv_vdif_header *h)
{
    return rv_vdif_field(h, 0, 30, 1) ? RV_VDIF_LEGACY_HEADER_BYTES : RV_VDIF_HEADER_BYTES;
}

/* Header included. */
static inline int rv_vdif_frame_bytes(const rv_vdif_header *h)
{
    return 8 * (int)rv_vdif_field(h, 2, 0, 24);
}

static inline int rv_vdif_thread(const rv_vdif_header *h)
{
    return (int)rv_vdif_field(h, 3, 16, 10);
}

static inline int rv_vdif_station(const rv_vdif_header *h)
{
    return (int)rv_vdif_field(h, 3, 0, 16);
}

static inline int rv_vdif_edv(const rv_vdif_header *h)
{
    return (int)rv_vdif_field(h, 4, 24, 8);
}

/* Whether two frames have the same length, layout and kind of header. */
bool rv_vdif_same_signature(const rv_vdif_header *a, const rv_vdif_header *b);

/* A stamp orders frames in time: the GPS second, shifted left, plus the frame number. */
int64_t rv_vdif_stamp(const rv_vdif_header *h);

static inline int64_t rv_vdif_stamp_second(int64_t stamp)
{
    return stamp >> RV_VDIF_FRAME_BITS;
}

static inline int rv_vdif_stamp_frame(int64_t stamp)
{
    return (int)(stamp & ((1 << RV_VDIF_FRAME_BITS) - 1));
}

static inline int64_t rv_vdif_stamp_of(int64_t gps_s, int64_t frame)
{
    return gps_s * (1 << RV_VDIF_FRAME_BITS) + frame;
}

/* Leap seconds between the header's reference epoch and its frame. */
int rv_vdif_leap_seconds(const rv_vdif_header *h);

/* The bandwidth that an EDV 1 or 3 header states, or 0. */
int64_t rv_vdif_stated_bandwidth_hz(const rv_vdif_header *h);

/* A bit for each of `*n_parts` equal runs of channels, set where they are valid. */
uint64_t rv_vdif_valid_mask(const rv_vdif_header *h, int n_chans, int *n_parts);

/* How a payload is divided. */
typedef struct {
    int bits, n_chans;
    bool is_complex;
    int n_samples; /* of each channel */
} rv_vdif_layout;

/* The layout that the header states, with the user's corrections. Fails if it cannot be read. */
rv_status rv_vdif_layout_of(rv_vdif_layout *layout, const rv_vdif_header *h,
                            const rv_source_options *options, const char *path, rv_error *err);

rv_coding rv_vdif_coding(int bits, bool is_complex, rv_levels levels);

/* An EDV 1 header. The rate is left unstated unless the bandwidth is whole kilohertz. */
rv_vdif_header rv_vdif_header_make(const rv_vdif_layout *layout, int64_t stamp, int station,
                                   int thread, int64_t sample_rate_hz);

#endif
