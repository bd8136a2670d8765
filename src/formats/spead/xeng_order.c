#include "formats/spead/xeng_order.h"

#include <endian.h>
#include <string.h>

const char *const rv_xeng_kind_names[] = {"katgpucbf", "skarab", "prototype", NULL};

enum { BASELINE_BYTES = RV_VIS_PRODUCTS * RV_XENG_VALUE_BYTES };

typedef struct {
    rv_xeng_kind kind;
    const uint8_t *raw, *arrived;
    rv_vis *out;
} channel;

int64_t rv_xeng_chan_bytes(rv_xeng_kind kind, int n_antennas)
{
    if (kind != RV_XENG_PROTOTYPE)
        return rv_triangle(n_antennas) * BASELINE_BYTES;
    return n_antennas % 2 ? 0 : 4 * rv_triangle(n_antennas / 2) * BASELINE_BYTES;
}

static void decode_baseline(const channel *c, int64_t slot, int a, int b)
{
    static const int usual[][2] = {{0, 0}, {1, 0}, {0, 1}, {1, 1}},
                     skarab[][2] = {{0, 0}, {1, 1}, {0, 1}, {1, 0}};
    bool is_skarab = c->kind == RV_XENG_SKARAB;
    for (int64_t i = 0; i < RV_VIS_PRODUCTS; i++) {
        int64_t at = slot * BASELINE_BYTES + i * RV_XENG_VALUE_BYTES;
        if (memchr(c->arrived + at, 0, RV_XENG_VALUE_BYTES))
            continue;
        uint32_t words[2];
        memcpy(words, c->raw + at, sizeof words);
        int64_t re = (int32_t)(is_skarab ? be32toh(words[0]) : le32toh(words[0])),
                im = (int32_t)(is_skarab ? be32toh(words[1]) : le32toh(words[1]));
        bool is_marker = c->kind == RV_XENG_KATGPUCBF && re == INT32_MIN && im == 1;
        const int *pols = is_skarab ? skarab[i] : usual[i];
        c->out[rv_vis_index(a, b, pols[0], pols[1])] =
            (rv_vis){(double)re, (double)(c->kind == RV_XENG_PROTOTYPE ? -im : im), 1,
                     .state = is_marker ? RV_VIS_EMPTY : RV_VIS_GOOD};
    }
}

/* SKARAB's marker is zero, which is also a sum. It is taken as the marker only where every product
 * of an antenna is zero. */
static void mark_silent_antennas(int n, rv_vis *out)
{
    bool heard[RV_VIS_MAX_ANTENNAS] = {0};
    const rv_vis *value = out;
    for (int b = 0; b < n; b++)
        for (int a = 0; a <= b; a++)
            for (int i = 0; i < RV_VIS_PRODUCTS; i++, value++)
                if (value->re != 0 || value->im != 0)
                    heard[a] = heard[b] = true;
    for (int b = 0; b < n; b++)
        for (int a = 0; a <= b; a++)
            for (int i = 0; i < RV_VIS_PRODUCTS; i++, out++)
                if (out->state == RV_VIS_GOOD && !(heard[a] && heard[b]))
                    out->state = RV_VIS_EMPTY;
}

static void decode_skarab(const channel *c, int n)
{
    int64_t slot = 0;
    for (int b = 0; b < n; b++)
        for (int a = RV_MAX(0, b - n / 2); a <= b; a++)
            decode_baseline(c, slot++, a, b);
    for (int a = 0; a < n; a++)
        for (int b = a + n / 2 + 1; b < n; b++)
            decode_baseline(c, slot++, a, b);
    mark_silent_antennas(n, c->out);
}

/* The prototype has a triangle for each pairing of odd and even antennas. */
static int64_t prototype_slot(int n, int a, int b)
{
    return rv_triangle(n / 2) * (2 * (a & 1) + (b & 1)) + rv_triangle(b / 2) + a / 2;
}

void rv_xeng_decode(rv_xeng_kind kind, int n_antennas, const uint8_t *raw, const uint8_t *arrived,
                    rv_vis *out)
{
    const channel c = {kind, raw, arrived, out};
    if (kind == RV_XENG_SKARAB) {
        decode_skarab(&c, n_antennas);
        return;
    }
    for (int b = 0; b < n_antennas; b++)
        for (int a = 0; a <= b; a++)
            decode_baseline(&c,
                            kind == RV_XENG_PROTOTYPE ? prototype_slot(n_antennas, a, b)
                                                      : rv_triangle(b) + a,
                            a, b);
}
