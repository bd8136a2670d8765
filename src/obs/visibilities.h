/* The interface of a reader of visibilities. It gives every format in one order and sign. */
#ifndef RV_OBS_VISIBILITIES_H
#define RV_OBS_VISIBILITIES_H

#include "base/arith.h"
#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

enum { RV_VIS_MAX_ANTENNAS = 4096, RV_VIS_MAX_CHANS = 1 << 24, RV_VIS_PRODUCTS = 4 };

typedef enum {
    RV_VIS_ABSENT, /* not in the file, or in a lost packet */
    RV_VIS_EMPTY,  /* there, but marked as having no input */
    RV_VIS_GOOD,
} rv_vis_state;

/* The sum, or mean, of x[a,p] conj(x[b,q]). All zeros is an absent value. */
typedef struct {
    double re, im;
    float weight;
    uint8_t state; /* an rv_vis_state */
    bool flagged;
} rv_vis;

/* The place in a channel of antennas a <= b, with polarisations p of a and q of b. */
static inline size_t rv_vis_index(int a, int b, int p, int q)
{
    return (size_t)((rv_triangle(b) + a) * RV_VIS_PRODUCTS) + (size_t)(2 * p + q);
}

static inline size_t rv_vis_per_chan(int n_antennas)
{
    return (size_t)rv_triangle(n_antennas) * RV_VIS_PRODUCTS;
}

/* One integration. */
typedef struct {
    int64_t index;     /* -1 before the first */
    int64_t timestamp; /* of its start, in ADC samples, or -1 */
    double jd;         /* of its middle, or NaN */
} rv_dump;

typedef enum { RV_SCALE_UNKNOWN, RV_SCALE_SUMS, RV_SCALE_MEANS } rv_vis_scale;

typedef struct rv_vis_reader rv_vis_reader;

typedef struct {
    /* Moves `dump` on, in order of time, or sets `ended`. */
    rv_status (*next)(rv_vis_reader *reader, rv_error *err);

    /* Fills in what the dump has of some channels. `out` is [channel][rv_vis_index], zeroed. */
    rv_status (*read)(rv_vis_reader *reader, int first_chan, int n_chans, rv_vis *out,
                      rv_error *err);

    /* A new object of counts, by cause, of what could not be used so far. May be NULL. */
    json_t *(*unused)(const rv_vis_reader *reader);

    void (*free)(rv_vis_reader *reader);
} rv_vis_ops;

struct rv_vis_reader {
    const rv_vis_ops *ops;
    const char *path, *format;

    int n_antennas, n_chans;
    int64_t *antennas; /* their numbers */
    int64_t *chans;    /* F-engine channel numbers, or NULL */
    double *freqs_hz;  /* or NULL */
    double width_hz;   /* of the narrowest channel, with freqs_hz */
    int64_t average;   /* F-engine channels in one of these */

    bool has_timestamps; /* and so `chans`, and antennas that are numbered by feng_id */
    int64_t step;        /* ADC samples in a dump, or 0 if not known */
    rv_vis_scale scale;
    bool has_weights, is_single;
    double ceiling; /* at which the parts of a value saturate, or infinity */

    rv_dump dump;
    bool ended;
};

#endif
