#include "correlate/finish.h"

#include "base/arith.h"
#include "base/robust.h"
#include "correlate/van_vleck.h"
#include "pipeline/delays.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MEDIAN_REACH = 2 };

struct rv_finisher {
    const rv_plan *plan;
    const rv_layout *layout;
    size_t n_inputs, n_chans, n_products; /* channels of a tile; products of a row */
    rv_delay_model model;
    size_t *autos;  /* where each input's autocorrelation lies in the first channel */
    bool *flags;    /* as in rv_tile */
    double *scales; /* by channel of the tile; then as much again for scratch */
    rv_quantised *quantised;
    double complex *turns;
    const double **jones; /* by antenna */
};

/* One integration of some channels of one band. */
typedef struct {
    int64_t integration;
    int band, first_chan; /* in that band */
    size_t n_chans;
    void *values;
    bool *flags;
} part;

size_t rv_finisher_bytes(const rv_plan *plan)
{
    return rv_tile_flag_count(&plan->output) + 2 * (size_t)plan->grid.tile_chans * sizeof(double) +
           (size_t)rv_axes_n_inputs(&plan->axes) * (sizeof(rv_quantised) + 32);
}

rv_finisher *rv_finisher_new(const rv_plan *plan)
{
    const rv_layout *layout = plan->layout;
    size_t n_inputs = (size_t)rv_axes_n_inputs(&plan->axes),
           n_chans = (size_t)plan->grid.tile_chans;
    rv_finisher *f = malloc(sizeof *f);
    if (!f)
        return NULL;
    *f = (rv_finisher){plan,
                       layout,
                       n_inputs,
                       n_chans,
                       (size_t)layout->row_products,
                       rv_delay_model_of(&plan->corrections),
                       calloc(n_inputs, sizeof *f->autos),
                       calloc(rv_tile_flag_count(&plan->output), sizeof *f->flags),
                       calloc(2 * n_chans, sizeof *f->scales),
                       calloc(n_inputs, sizeof *f->quantised),
                       calloc(n_inputs, sizeof *f->turns),
                       calloc(n_inputs, sizeof *f->jones)};
    if (!f->autos || !f->flags || !f->scales || !f->quantised || !f->turns || !f->jones) {
        rv_finisher_free(f);
        return NULL;
    }
    for (size_t i = 0; i < (size_t)layout->n_rows * f->n_products; i++)
        if (layout->products[i].a == layout->products[i].b)
            f->autos[layout->products[i].a] =
                i / f->n_products * n_chans * f->n_products + i % f->n_products;
    return f;
}

void rv_finisher_free(rv_finisher *f)
{
    if (!f)
        return;
    free(f->autos);
    free(f->flags);
    free(f->scales);
    free(f->quantised);
    free(f->turns);
    free(f->jones);
    free(f);
}

static double complex get(const rv_finisher *f, const part *p, size_t at)
{
    return f->layout->is_double ? ((double complex *)p->values)[at]
                                : ((float complex *)p->values)[at];
}

static void put(const rv_finisher *f, const part *p, size_t at, double complex value)
{
    if (f->layout->is_double)
        ((double complex *)p->values)[at] = value;
    else
        ((float complex *)p->values)[at] = (float complex)value;
}

static double power_of(const rv_finisher *f, const part *p, size_t input, size_t chan)
{
    return creal(get(f, p, f->autos[input] + chan * f->n_products));
}

/* The real and imaginary parts were quantised before they were phased, so they are turned back. */
static void undo_quantising(rv_finisher *f, const part *p, size_t chan)
{
    const rv_axes *axes = &f->plan->axes;
    double hz = rv_axes_chan_centre_hz(axes, p->band, p->first_chan + (int)chan);
    for (size_t i = 0; i < f->n_inputs; i++) {
        f->quantised[i] = rv_van_vleck_input(power_of(f, p, i, chan) / 2);
        f->turns[i] = cexp(2 * M_PI * I * hz * rv_delay_s(&f->model, (int)i));
    }
    const rv_product *product = f->layout->products;
    for (size_t row = 0; row < (size_t)f->layout->n_rows; row++) {
        for (size_t k = 0; k < f->n_products; k++, product++) {
            size_t at = (row * f->n_chans + chan) * f->n_products + k;
            const rv_quantised *a = &f->quantised[product->a], *b = &f->quantised[product->b];
            double complex turn = f->turns[product->a] * conj(f->turns[product->b]);
            double complex half = get(f, p, at) * conj(turn) / 2;
            if (a != b)
                put(f, p, at,
                    2 * turn *
                        (rv_van_vleck_product(a, b, creal(half)) +
                         rv_van_vleck_product(a, b, cimag(half)) * I));
            else if (a->sigma > 0)
                put(f, p, at, 2 * a->sigma * a->sigma);
        }
    }
}

/* Adds up the autocorrelations of the sound inputs, each divided by its own mean. */
static void add_spectra(const rv_finisher *f, const part *p, double *sums)
{
    const rv_axes *axes = &f->plan->axes;
    memset(sums, 0, p->n_chans * sizeof *sums);
    for (size_t input = 0; input < f->n_inputs; input++) {
        double total = 0, least = INFINITY;
        for (size_t chan = 0; chan < p->n_chans; chan++) {
            total += power_of(f, p, input, chan);
            least = fmin(least, power_of(f, p, input, chan));
        }
        bool sound = least > 0 && !rv_axes_antenna(axes, (int)input / axes->obs->n_pols)->flagged;
        for (size_t chan = 0; sound && chan < p->n_chans; chan++)
            sums[chan] += power_of(f, p, input, chan) / total;
    }
}

/* A running median keeps the band's rising and falling edges, and drops narrow lines. The middle
 * half of the band keeps its level. */
static void estimate_passband(const rv_finisher *f, const part *p, double *powers)
{
    double *sums = f->scales + f->n_chans, level = 0;
    size_t n = p->n_chans, quarter = n / 4;
    add_spectra(f, p, sums);
    for (size_t chan = 0; chan < n; chan++) {
        size_t reach = RV_MIN(RV_MIN(chan, n - 1 - chan), RV_MIN(MEDIAN_REACH, n / 8));
        double near[2 * MEDIAN_REACH + 1];
        memcpy(near, sums + chan - reach, (2 * reach + 1) * sizeof *near);
        powers[chan] = rv_median(near, 2 * (int)reach + 1);
        if (chan >= quarter && chan < n - quarter)
            level += powers[chan] / (double)(n - 2 * quarter);
    }
    for (size_t chan = 0; chan < n; chan++)
        powers[chan] = level > 0 ? powers[chan] / level : 1;
}

/* The usual layout, in a form that the compiler vectorises. */
static void scale_four_floats(float *values, const double *gains, const double *scales, size_t n)
{
    float parts[8];
    for (size_t i = 0; i < 8; i++)
        parts[i] = (float)gains[i / 2];
    for (size_t chan = 0; chan < n; chan++, values += 8) {
        float scale = (float)scales[chan];
        for (size_t i = 0; i < 8; i++)
            values[i] *= parts[i] * scale;
    }
}

static double product_gain(const rv_finisher *f, const float *gains, size_t index)
{
    const rv_axes *axes = &f->plan->axes;
    rv_product product = f->layout->products[index];
    return gains ? 1 / ((double)gains[rv_axes_input(axes, product.a) - axes->obs->inputs] *
                        gains[rv_axes_input(axes, product.b) - axes->obs->inputs])
                 : 1;
}

/* Divides by the digital gains and the passband. */
static void scale(const rv_finisher *f, const part *p)
{
    const rv_corrections *c = &f->plan->corrections;
    const rv_obs *obs = c->axes->obs;
    const float *gains = NULL;
    if (c->on[RV_DIGITAL_GAINS])
        gains = obs->needs.digital_gains +
                (size_t)c->axes->bands[p->band] * (size_t)(obs->n_antennas * obs->n_pols);
    if (c->on[RV_PASSBAND] && !c->passband)
        estimate_passband(f, p, f->scales);
    for (size_t chan = 0; chan < p->n_chans; chan++)
        f->scales[chan] = !c->on[RV_PASSBAND] ? 1
                          : c->passband       ? 1 / c->passband[(size_t)p->first_chan + chan]
                                              : 1 / f->scales[chan];

    bool is_usual = f->n_products == 4 && !f->layout->is_double;
    for (size_t row = 0; row < (size_t)f->layout->n_rows; row++) {
        size_t first = row * f->n_chans * f->n_products;
        double four[4];
        for (size_t k = 0; k < f->n_products; k++) {
            double gain = product_gain(f, gains, row * f->n_products + k);
            four[k % 4] = isfinite(gain) ? gain : 0;
            for (size_t chan = 0; !is_usual && chan < p->n_chans; chan++) {
                size_t at = first + chan * f->n_products + k;
                put(f, p, at, get(f, p, at) * (four[k % 4] * f->scales[chan]));
            }
        }
        if (is_usual)
            scale_four_floats((float *)p->values + 2 * first, four, f->scales, p->n_chans);
    }
}

/* V becomes A V B*, for one baseline. A row holds the products of one pair of antennas. */
static void calibrate_baseline(const rv_finisher *f, const part *p, size_t at,
                               const rv_product *products)
{
    const double complex *a = (const double complex *)f->jones[products->a / 2];
    const double complex *b = (const double complex *)f->jones[products->b / 2];
    if (!a || !b)
        return;
    double complex v[2][2] = {{0}};
    for (size_t k = 0; k < 4; k++)
        v[products[k].a % 2][products[k].b % 2] = get(f, p, at + k);
    for (size_t k = 0; k < 4; k++) {
        const double complex *x = a + 2 * (size_t)(products[k].a % 2),
                             *y = b + 2 * (size_t)(products[k].b % 2);
        double complex value = (x[0] * v[0][0] + x[1] * v[1][0]) * conj(y[0]) +
                               (x[0] * v[0][1] + x[1] * v[1][1]) * conj(y[1]);
        put(f, p, at + k, products[k].a == products[k].b ? creal(value) : value);
    }
}

static void calibrate(const rv_finisher *f, const part *p)
{
    const rv_axes *axes = &f->plan->axes;
    const rv_calibration *calibration = &f->plan->corrections.calibration;
    int block = rv_calibration_block(calibration, rv_axes_middle(axes, p->integration));
    for (size_t chan = 0; chan < p->n_chans; chan++) {
        int number = p->band * axes->n_chans + p->first_chan + (int)chan;
        for (int a = 0; a < axes->n_antennas; a++) {
            f->jones[a] = rv_calibration_jones(calibration, block, a, number);
            p->flags[chan * (size_t)axes->n_antennas + (size_t)a] |= !f->jones[a];
        }
        for (size_t row = 0; row < (size_t)f->layout->n_rows; row++)
            calibrate_baseline(f, p, (row * f->n_chans + chan) * 4, f->layout->products + 4 * row);
    }
}

static void flag(const rv_finisher *f, const part *p, rv_span spectra)
{
    const rv_corrections *c = &f->plan->corrections;
    bool *flags = p->flags;
    for (size_t chan = 0; chan < p->n_chans; chan++)
        for (int a = 0; a < c->axes->n_antennas; a++)
            *flags++ = spectra.end <= c->good_spectrum ||
                       c->flagged_chans[(size_t)p->first_chan + chan] ||
                       (c->on[RV_FLAG_TILES] && rv_axes_antenna(c->axes, a)->flagged);
}

static void finish_part(rv_finisher *f, const part *p)
{
    const rv_axes *axes = &f->plan->axes;
    const bool *on = f->plan->corrections.on;
    int64_t first =
        (rv_axes_samples(axes, p->integration).first - axes->origin) / axes->spectrum_samples;
    rv_span spectra = {first, first + axes->n_spectra};
    flag(f, p, spectra);
    if (on[RV_VAN_VLECK])
        rv_delay_model_at(&f->model, spectra);
    for (size_t chan = 0; on[RV_VAN_VLECK] && chan < p->n_chans; chan++)
        undo_quantising(f, p, chan);
    if (on[RV_DIGITAL_GAINS] || on[RV_PASSBAND])
        scale(f, p);
    if (on[RV_SOLUTIONS])
        calibrate(f, p);
}

static void swap_floats(uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = __builtin_bswap32(words[i]);
}

void rv_finish(rv_finisher *f, rv_tile *tile)
{
    const rv_plan *plan = f->plan;
    const rv_axes *axes = &plan->axes;
    if (plan->output.raw)
        return;
    bool swaps = f->layout->big_endian && plan->corrections.on[RV_PASSBAND];
    size_t n_values = rv_tile_values(&plan->output, f->layout);
    size_t band_chans = RV_MIN(f->n_chans, (size_t)axes->n_chans);
    memset(f->flags, 0, rv_tile_flag_count(&plan->output));
    swap_floats(tile->values, swaps ? 2 * n_values : 0);
    for (size_t i = 0; i < (size_t)tile->n_integrations; i++) {
        for (size_t chan = 0; chan < f->n_chans; chan += band_chans) {
            size_t at = (i * (size_t)f->layout->n_rows * f->n_chans + chan) * f->n_products;
            int first = tile->first_chan + (int)chan;
            finish_part(f, &(part){tile->first_integration + (int64_t)i, first / axes->n_chans,
                                   first % axes->n_chans, band_chans,
                                   (char *)tile->values + at * rv_layout_value_bytes(f->layout),
                                   f->flags + (i * f->n_chans + chan) * (size_t)axes->n_antennas});
        }
    }
    swap_floats(tile->values, swaps ? 2 * n_values : 0);
    tile->flags = memchr(f->flags, true, rv_tile_flag_count(&plan->output)) ? f->flags : NULL;
}
