#include "image/uv_plan.h"

#include "base/arith.h"

#include <math.h>
#include <stdbool.h>

enum { MIN_SUPPORT = 3, MIN_BATCH_POINTS = 1 << 19, MAX_BATCH_POINTS = 1 << 27 };

static const double least_oversampling = 1.2, most_oversampling = 2.5;
static const double rounding = 6e-8; /* of single precision, through the transforms */

static double bessel_i0(double x)
{
    double sum = 1, term = 1;
    for (int k = 1; term > 1e-17 * sum; k++)
        sum += term *= x * x / (4.0 * k * k);
    return sum;
}

/* The window is scaled by exp(-beta), which keeps it near 1 and its transform simple. */
static double window_at(const rv_uv_plan *plan, double cells)
{
    double z = 2 * cells / plan->window.support;
    return bessel_i0(plan->beta * sqrt(fmax(1 - z * z, 0))) * exp(-plan->beta);
}

double rv_uv_plan_taper(const rv_uv_plan *plan, double x)
{
    double angle = M_PI * plan->window.support * x;
    double q = sqrt(plan->beta * plan->beta - angle * angle), growth = exp(q);
    return plan->window.support * (growth - 1 / growth) / (2 * q) * exp(-plan->beta);
}

double rv_uv_plan_n_less_1(const rv_uv_plan *plan, int x, int y)
{
    double radius2 = ((double)x * x + (double)y * y) * plan->scale_rad * plan->scale_rad;
    return radius2 < 1 ? -radius2 / (1 + sqrt(1 - radius2)) : NAN;
}

/* From a point with this offset to the i-th cell that it reaches. */
static double distance(const rv_uv_plan *plan, int i, double offset)
{
    return i + (offset + 1 - plan->window.support) / 2;
}

/* Interpolates each cell's stretch of the window at Chebyshev's points, in Newton's form. */
static void fit_window(rv_uv_plan *plan)
{
    enum { N = RV_WINDOW_TERMS };
    for (int i = 0; i < plan->window.support; i++) {
        double nodes[N], terms[N];
        for (int k = 0; k < N; k++) {
            nodes[k] = cos(M_PI * (k + 0.5) / N);
            terms[k] = window_at(plan, distance(plan, i, nodes[k]));
        }
        for (int order = 1; order < N; order++)
            for (int k = N - 1; k >= order; k--)
                terms[k] = (terms[k] - terms[k - 1]) / (nodes[k] - nodes[k - order]);
        for (int order = N - 2; order >= 0; order--)
            for (int k = order; k < N - 1; k++)
                terms[k] -= nodes[order] * terms[k + 1];
        for (int k = 0; k < N; k++)
            plan->window.terms[k][i] = (float)terms[k];
    }
}

/* The rms error of a unit visibility at the worst pixel: aliasing on each of three axes, and
 * rounding, which dividing by the three tapers magnifies. */
static double worst_error(const rv_uv_plan *plan, double oversampling)
{
    enum { N_OFFSETS = 8, N_PLACES = 16 };
    double weights[N_OFFSETS][RV_MAX_SUPPORT] = {{0}}, power = 0, aliasing = 0;
    int support = plan->window.support;
    for (int k = 0; k < N_OFFSETS; k++) {
        for (int i = 0; i < support; i++) {
            weights[k][i] = window_at(plan, distance(plan, i, (2 * k + 1.0) / N_OFFSETS - 1));
            power += weights[k][i] * weights[k][i] / N_OFFSETS;
        }
    }
    for (int place = 0; place <= N_PLACES; place++) {
        double x = place / (2 * oversampling * N_PLACES), taper = rv_uv_plan_taper(plan, x);
        double square = 0;
        for (int k = 0; k < N_OFFSETS; k++) {
            double re = -1, im = 0;
            for (int i = 0; i < support; i++) {
                double angle = 2 * M_PI * x * distance(plan, i, (2 * k + 1.0) / N_OFFSETS - 1);
                re += weights[k][i] * cos(angle) / taper;
                im += weights[k][i] * sin(angle) / taper;
            }
            square += (re * re + im * im) / N_OFFSETS;
        }
        aliasing = fmax(aliasing, square);
    }
    double gain = sqrt(power) / rv_uv_plan_taper(plan, 0.5 / oversampling);
    return hypot(sqrt(3 * aliasing), rounding * gain * gain * gain);
}

/* Lengths that FFTW's unmeasured plans take quickly. */
static bool is_quick(int side)
{
    while (side % 2 == 0)
        side /= 2;
    return side <= 7 || side == 15 || side == 45;
}

/* Takes the smallest grid on which the plan's support is accurate enough. False if there is none.
 */
static bool choose_side(rv_uv_plan *plan, double *n_planes)
{
    double support = plan->window.support, oversampling = 0;
    int side = RV_UV_TILE * (int)ceil(least_oversampling * plan->size / RV_UV_TILE);
    for (side = RV_MAX(side, 2 * RV_UV_TILE); oversampling < most_oversampling;
         side += RV_UV_TILE) {
        if (!is_quick(side))
            continue;
        oversampling = fmin((double)side / plan->size, most_oversampling);
        /* Beatty, Nishimura and Pauly 2005, equation 5 */
        plan->beta = M_PI * sqrt(pow(support * (1 - 0.5 / oversampling), 2) - 0.8);
        if (worst_error(plan, oversampling) <= plan->accuracy) {
            plan->side = side;
            plan->planes_per_wavelength = -2 * oversampling * plan->middle;
            *n_planes = ceil(plan->max_w * plan->planes_per_wavelength) + support + 1;
            return true;
        }
    }
    return false;
}

/* Of one batch, as measured with AVX2. */
static double cost_ns(const rv_uv_plan *plan, double n_planes)
{
    double side = plan->side, support = plan->window.support;
    return n_planes * (plan->size + side / 2) * side * (0.2 * log2(side) + 1) +
           fmin(plan->n_values, (double)plan->batch_points) * support * (6 + support);
}

rv_status rv_uv_plan_settle(rv_uv_plan *plan, rv_error *err)
{
    double corner = rv_uv_plan_n_less_1(plan, plan->size / 2, plan->size / 2);
    plan->middle = (isnan(corner) ? -1 : corner) / 2;
    /* Every batch pays for all the transforms, so it is given as much memory as they take. */
    plan->batch_points =
        (size_t)rv_clamp((int64_t)plan->size * plan->size, MIN_BATCH_POINTS, MAX_BATCH_POINTS);

    const rv_uv_plan asked = *plan;
    double least_ns = INFINITY, n_planes;
    for (int support = MIN_SUPPORT; support <= RV_MAX_SUPPORT; support++) {
        rv_uv_plan trial = asked;
        trial.window = (rv_window){.support = support};
        if (!choose_side(&trial, &n_planes) || !(n_planes <= RV_MAX_W_PLANES) ||
            cost_ns(&trial, n_planes) >= least_ns)
            continue;
        least_ns = cost_ns(&trial, n_planes);
        trial.n_planes = (int)n_planes;
        *plan = trial;
    }
    if (isinf(least_ns))
        return rv_fail(err, RV_USAGE,
                       "with w up to %.3g wavelengths, so wide an image needs more than %d "
                       "w-planes. Narrow it with --size or --scale.",
                       plan->max_w, RV_MAX_W_PLANES);
    fit_window(plan);
    return RV_OK;
}
