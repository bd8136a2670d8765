#include "compare/differences.h"

#include <math.h>
#include <stdlib.h>

/* One baseline of one channel. */
typedef struct {
    const rv_vis *sides[2];
    int chan, antennas[2];
    double ceiling;
    bool has_weights;
} place;

rv_status rv_differences_init(rv_differences *d, rv_vis_reader *const sides[2],
                              const rv_alignment *alignment, double tolerance, rv_error *err)
{
    *d = (rv_differences){sides, alignment, tolerance,
                          .by_antenna = calloc((size_t)alignment->antennas.count, sizeof(rv_score)),
                          .by_chan = calloc((size_t)alignment->chans.count, sizeof(rv_score))};
    return d->by_antenna && d->by_chan ? RV_OK : rv_out_of_memory(err);
}

/* The product of two common antennas, whichever way round this side holds them. */
static rv_vis value_at(const rv_differences *d, const place *at, int side, int first, int second,
                       int p, int q)
{
    int a = d->alignment->antennas.pairs[first][side],
        b = d->alignment->antennas.pairs[second][side];
    if (a <= b)
        return at->sides[side][rv_vis_index(a, b, p, q)];
    rv_vis value = at->sides[side][rv_vis_index(b, a, q, p)];
    value.im = -value.im;
    return value;
}

static bool same(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static bool saturates_to(double value, double other, double ceiling)
{
    return same(value, other) || (value >= ceiling && other >= ceiling) ||
           (value <= -ceiling && other <= -ceiling);
}

/* What the tolerance is a fraction of: the greatest that the product could be, given the powers of
 * its inputs. A weak correlation has the rounding errors of a strong one. */
static double scale_of(const rv_differences *d, const place *at, const rv_vis v[2], int p, int q)
{
    double scale = INFINITY;
    for (int side = 0; side < 2; side++) {
        rv_vis first = value_at(d, at, side, at->antennas[0], at->antennas[0], p, p),
               second = value_at(d, at, side, at->antennas[1], at->antennas[1], q, q);
        if (first.state == RV_VIS_GOOD && second.state == RV_VIS_GOOD)
            scale = fmin(scale, sqrt(fabs(first.re * second.re)));
    }
    return isfinite(scale) ? scale : fmin(hypot(v[0].re, v[0].im), hypot(v[1].re, v[1].im));
}

/* Counts a pair that cannot be compared. Between files with weights, an empty value must be empty
 * in both. Elsewhere, a marker that is zero still agrees with a true zero. */
static bool is_left_out(rv_differences *d, const place *at, const rv_vis v[2])
{
    if (v[0].state == RV_VIS_GOOD && v[1].state == RV_VIS_GOOD)
        return false;
    if (v[0].state == RV_VIS_ABSENT || v[1].state == RV_VIS_ABSENT) {
        if (v[0].state != v[1].state)
            d->n_absent[v[1].state == RV_VIS_ABSENT]++;
        return true;
    }
    bool are_zero = v[0].re == 0 && v[0].im == 0 && v[1].re == 0 && v[1].im == 0;
    if (v[0].state != v[1].state &&
        (at->has_weights || (are_zero && v[0].weight != 0 && v[1].weight != 0)))
        return false;
    for (int side = 0; side < 2; side++)
        d->n_empty[side] += v[side].state == RV_VIS_EMPTY;
    return true;
}

static bool differ(rv_differences *d, const place *at, const rv_vis v[2], int p, int q)
{
    bool same_weight =
        !at->has_weights || (same(v[0].weight, v[1].weight) && v[0].flagged == v[1].flagged);
    bool same_value = same(v[0].re, v[1].re) && same(v[0].im, v[1].im);
    if (same_value && same_weight)
        return false;
    if (same_weight && saturates_to(v[0].re, v[1].re, at->ceiling) &&
        saturates_to(v[0].im, v[1].im, at->ceiling)) {
        d->n_saturated++;
        return false;
    }
    double size = same_value ? 0 : hypot(v[0].re - v[1].re, v[0].im - v[1].im);
    size = isnan(size) ? INFINITY : size;
    if (same_weight && d->tolerance > 0 && size <= d->tolerance * scale_of(d, at, v, p, q) &&
        isfinite(size)) {
        d->n_tolerated++;
        return false;
    }
    d->n_weight_only += same_value;
    d->n_conjugate += !same_value && v[0].re == v[1].re && v[0].im == -v[1].im;
    d->n_incomplete += v[0].weight < 1 || v[1].weight < 1;
    bool is_first = !d->total.n_different++;
    if (is_first || size > d->worst.size)
        d->worst = (rv_difference){{d->sides[0]->dump, d->sides[1]->dump},
                                   at->chan,
                                   {at->antennas[0], at->antennas[1]},
                                   {p, q},
                                   {v[0], v[1]},
                                   size};
    if (is_first)
        d->first = d->worst;
    return true;
}

static void add_score(rv_score *sum, rv_score score)
{
    sum->n_compared += score.n_compared;
    sum->n_different += score.n_different;
}

static void add_baseline(rv_differences *d, const place *at)
{
    int first = at->antennas[0], second = at->antennas[1];
    rv_score score = {0};
    for (int i = 0; i < RV_VIS_PRODUCTS; i++) {
        const rv_vis v[] = {value_at(d, at, 0, first, second, i / 2, i % 2),
                            value_at(d, at, 1, first, second, i / 2, i % 2)};
        if (is_left_out(d, at, v))
            continue;
        score.n_compared++;
        score.n_different += differ(d, at, v, i / 2, i % 2);
    }
    d->total.n_compared += score.n_compared;
    add_score(&d->by_chan[at->chan], score);
    add_score(&d->by_antenna[first], score);
    if (second != first)
        add_score(&d->by_antenna[second], score);
}

void rv_differences_add(rv_differences *d, int chan, const rv_vis *a, const rv_vis *b)
{
    place at = {{a, b},
                chan,
                .ceiling = fmin(d->sides[0]->ceiling, d->sides[1]->ceiling),
                .has_weights = d->sides[0]->has_weights && d->sides[1]->has_weights};
    int n = d->alignment->antennas.count;
    for (at.antennas[1] = 0; at.antennas[1] < n; at.antennas[1]++)
        for (at.antennas[0] = 0; at.antennas[0] <= at.antennas[1]; at.antennas[0]++)
            add_baseline(d, &at);
}

void rv_differences_free(rv_differences *d)
{
    free(d->by_antenna);
    free(d->by_chan);
}
