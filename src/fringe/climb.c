/* Newton's method on the power. Parameters are in units of 1 / (2 pi spread), in which a perfect
 * fringe curves alike along every axis. */
#include "fringe/climb.h"

#include "fringe/algebra.h"

#include <math.h>

enum { N = RV_N_PARAMETERS, LANES = RV_FRINGE_LANES, MAX_STEPS = 20 };

/* The sum, and the same with each value times the slopes of its phase along one or two axes. */
typedef struct {
    double complex sum, first[N], second[N][N];
} moments;

/* Of the turned row, times powers of the distance from the band's centre in bins. */
static void add_up_row(const rv_strip *s, double complex out[3])
{
    const float *re = s->turned, *im = re + s->n_padded;
    float sums[6][LANES] = {{0}}, x[LANES];
    for (int l = 0; l < LANES; l++)
        x[l] = (float)l - (float)(s->band->n_bins - 1) / 2;
    for (int k = 0; k < s->n_padded; k += LANES) {
        for (int l = 0; l < LANES; l++) {
            float a = re[k + l] * s->gains[k + l], b = im[k + l] * s->gains[k + l];
            sums[0][l] += a;
            sums[1][l] += b;
            sums[2][l] += a * x[l];
            sums[3][l] += b * x[l];
            sums[4][l] += a * x[l] * x[l];
            sums[5][l] += b * x[l] * x[l];
            x[l] += LANES;
        }
    }
    for (ptrdiff_t i = 0; i < 3; i++) {
        out[i] = 0;
        for (int l = 0; l < LANES; l++)
            out[i] += sums[2 * i][l] + sums[2 * i + 1][l] * I;
        out[i] *= s->share;
    }
}

static void add_strip(const rv_strip *s, const rv_fringe_model *model, const double per_spread[N],
                      moments *m)
{
    double centre_hz = rv_band_centre_hz(s->band), step_hz = s->band->step_hz;
    double factor = rv_rate_factor(s->survey, model->reference_hz, centre_hz);
    double growth = rv_rate_factor(s->survey, model->reference_hz, centre_hz + step_hz) - factor;
    for (int row = 0; row < s->baseline->n_rows; row++) {
        double complex sums[3];
        rv_strip_turn(s, model, row);
        add_up_row(s, sums);

        /* Each slope is a + b * bins. */
        double t = s->baseline->moments[row].time_s * per_spread[RV_RATE];
        const double a[N] = {0, t * factor,
                             (centre_hz - model->reference_hz) * per_spread[RV_MULTIBAND]};
        const double b[N] = {step_hz * per_spread[RV_DELAY], t * growth, 0};
        m->sum += sums[0];
        for (int i = 0; i < N; i++) {
            m->first[i] += a[i] * sums[0] + b[i] * sums[1];
            for (int j = 0; j <= i; j++)
                m->second[i][j] += a[i] * a[j] * sums[0] + (a[i] * b[j] + a[j] * b[i]) * sums[1] +
                                   b[i] * b[j] * sums[2];
        }
    }
}

/* Of half the logarithm of the power: the gradient, and the factor of minus the curvature. */
static double measure(const rv_field *f, const rv_fringe_model *model, const bool is_free[N],
                      double gradient[N], double factor[N * N])
{
    double per_spread[N];
    for (int i = 0; i < N; i++)
        per_spread[i] = is_free[i] ? 1 / f->spreads[i] : 0;
    moments m = {0};
    for (int b = 0; b < f->n_strips; b++)
        add_strip(f->strips[b], model, per_spread, &m);
    double power = rv_power(m.sum), per_power = power > 0 ? 1 / power : 0;
    for (int i = 0; i < N; i++) {
        gradient[i] = cimag(conj(m.sum) * m.first[i]) * per_power;
        for (int j = 0; j <= i; j++)
            factor[i * N + j] =
                creal(conj(m.sum) * m.second[i][j] - m.first[i] * conj(m.first[j])) * per_power +
                (i == j && !is_free[i]);
    }
    if (!rv_factorise(factor, N))
        for (int i = 0; i < N * N; i++)
            factor[i] = i % (N + 1) == 0;
    return power;
}

void rv_climb(const rv_field *f, rv_peak *peak, double widths[N])
{
    const double longest = 0.6, settled = 0.01;
    double *at = peak->model.at, step[N], factor[N * N], moved = INFINITY;
    bool is_free[N];
    for (int i = 0; i < N; i++)
        is_free[i] = f->spreads[i] > 0;
    for (int n = 0; n < MAX_STEPS && moved > settled; n++) {
        peak->power = measure(f, &peak->model, is_free, step, factor);
        rv_solve(factor, N, step);
        double size = fmax(fmax(fabs(step[0]), fabs(step[1])), fabs(step[2]));
        moved = 0;
        for (int i = 0; i < N; i++) {
            if (!is_free[i])
                continue;
            double unit = 1 / (2 * M_PI * f->spreads[i]), before = at[i];
            at[i] += step[i] * unit * (size > longest ? longest / size : 1);
            if (i != RV_MULTIBAND && f->is_narrowed[i])
                at[i] = fmax(fmin(at[i], f->limits[i]), -f->limits[i]);
            moved = fmax(moved, fabs(at[i] - before) / unit);
        }
    }
    for (int i = 0; i < N; i++)
        widths[i] = is_free[i]
                        ? sqrt(rv_inverse_diagonal(factor, N, i, step)) / (2 * M_PI * f->spreads[i])
                        : NAN;
}

/* Counting only the independent cells would be too hopeful, since the top of a peak lies between
 * them. This is the expected Euler characteristic of the region above the threshold, for a Rayleigh
 * field in a box (Worsley 1994), which tends to the number of peaks there. */
double rv_false_probability(const rv_field *f, double sigmas, double freedom)
{
    if (!(sigmas > 0 && freedom > 0))
        return 1;
    double square =
        isinf(freedom) ? sigmas * sigmas : 2 * freedom * log1p(sigmas * sigmas / (2 * freedom));
    double sides[N], s = sqrt(fmax(square, 3));
    for (int i = 0; i < N; i++)
        sides[i] = 2 * f->limits[i] * f->spreads[i] * sqrt(2 * M_PI);
    double n_peaks =
        1 + (sides[0] + sides[1] + sides[2]) * s +
        (sides[0] * sides[1] + sides[1] * sides[2] + sides[2] * sides[0]) * (s * s - 1) +
        sides[0] * sides[1] * sides[2] * s * (s * s - 3);
    return -expm1(-n_peaks * exp(-square / 2));
}
