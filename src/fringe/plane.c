#include "fringe/plane.h"

#include "base/memory.h"
#include "base/phasor.h"

#include <fftw3.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LANES = RV_FRINGE_LANES, PADDING = 2, BAND_PADDING = 4, MAX_ORDER = 26 };

struct rv_transforms {
    fftwf_plan plans[MAX_ORDER + 1]; /* of length 2^i, out of place */
};

/* A power of two. */
static int padded(int n, int padding)
{
    int length = 1;
    while (n > 1 && length < padding * n)
        length *= 2;
    return length;
}

static int widest_band(const rv_survey *survey)
{
    int n_bins = 1;
    for (int b = 0; b < survey->n_bands; b++)
        n_bins = RV_MAX(n_bins, survey->bands[b].n_bins);
    return n_bins;
}

static int longest(const rv_survey *survey, int n_steps)
{
    int across = survey->n_bands > 1 ? BAND_PADDING * RV_MAX_BAND_STEPS : LANES;
    return RV_MAX(padded(RV_MAX(widest_band(survey), n_steps), PADDING), across);
}

rv_transforms *rv_transforms_new(const rv_survey *survey, int n_steps)
{
    int most = longest(survey, n_steps);
    rv_transforms *t = calloc(1, sizeof *t);
    float complex *room = rv_buffer_new(2 * (size_t)most * sizeof *room);
    bool good = t && room;
    for (int i = 0; good && 1 << i <= most; i++)
        good = (t->plans[i] =
                    fftwf_plan_dft_1d(1 << i, room, room + most, FFTW_FORWARD, FFTW_ESTIMATE));
    free(room);
    if (!good)
        rv_transforms_free(t);
    return good ? t : NULL;
}

void rv_transforms_free(rv_transforms *t)
{
    for (int i = 0; t && i <= MAX_ORDER && t->plans[i]; i++)
        fftwf_destroy_plan(t->plans[i]);
    free(t);
}

static void transform(const rv_transforms *t, int length, float complex *in, float complex *out)
{
    fftwf_execute_dft(t->plans[__builtin_ctz((unsigned)length)], in, out);
}

static double centre_of(const rv_field *f, int strip)
{
    return rv_band_centre_hz(f->strips[strip]->band);
}

/* The widest grid that holds the bands' centres gives the multiband delay's ambiguity. If none is
 * near a band's width, the search keeps close to the single-band delay, where a rough one does. */
static bool lay_bands(rv_field *f)
{
    enum { FINEST = 8 }; /* steps in a band's width */
    double low_hz = INFINITY, high_hz = -INFINITY, width_hz = 0;
    for (int i = 0; i < f->n_strips; i++) {
        low_hz = fmin(low_hz, centre_of(f, i));
        high_hz = fmax(high_hz, centre_of(f, i));
        width_hz = fmax(width_hz, f->strips[i]->band->n_bins * f->strips[i]->band->step_hz);
    }
    double span_hz = high_hz - low_hz;
    for (int n = 1; n < RV_MAX_BAND_STEPS && span_hz / n >= width_hz / FINEST; n++) {
        int i = 0;
        while (i < f->n_strips &&
               fabs(remainder((centre_of(f, i) - low_hz) * n / span_hz, 1)) < 1e-3)
            i++;
        f->band_step_hz = span_hz / n;
        f->n_band_steps = n + 1;
        f->limits[RV_MULTIBAND] = 0.5 / f->band_step_hz;
        if (i == f->n_strips)
            return true;
    }
    f->band_step_hz = width_hz / FINEST;
    f->n_band_steps = (int)fmin(span_hz / f->band_step_hz + 2, RV_MAX_BAND_STEPS + 1);
    f->limits[RV_MULTIBAND] = 1 / width_hz;
    f->is_narrowed[RV_MULTIBAND] = true;
    return span_hz >= f->band_step_hz && f->n_band_steps <= RV_MAX_BAND_STEPS;
}

static double greatest_rate_factor(const rv_field *f)
{
    double most = 1;
    for (int i = 0; i < f->n_strips; i++)
        most = fmax(most, rv_rate_factor((*f->strips)->survey, f->reference_hz, centre_of(f, i)));
    return most;
}

bool rv_field_settle(rv_field *f, const rv_fringe_options *options)
{
    const rv_strip *first = *f->strips;
    *f = (rv_field){.strips = f->strips, .n_strips = f->n_strips};
    for (int i = 0; i < f->n_strips; i++)
        f->reference_hz += centre_of(f, i) / f->n_strips;

    double total = 0, offset_hz = 0;
    for (int i = 0; i < f->n_strips; i++) {
        const rv_strip *s = f->strips[i];
        double weight = s->share * s->full_sum, off_hz = centre_of(f, i) - f->reference_hz;
        const double sizes[] = {s->spreads[RV_DELAY],
                                s->spreads[RV_RATE] *
                                    rv_rate_factor(s->survey, f->reference_hz, centre_of(f, i)),
                                off_hz};
        for (int p = 0; p < RV_N_PARAMETERS; p++)
            f->spreads[p] += weight * sizes[p] * sizes[p];
        offset_hz += weight * off_hz;
        total += weight;
    }
    f->spreads[RV_MULTIBAND] -= offset_hz * offset_hz / total;
    const double whole[] = {0.5 / first->band->step_hz,
                            0.5 / first->baseline->step_s / greatest_rate_factor(f)};
    const double asked[] = {options->max_delay_s, options->max_rate_hz};
    for (int p = 0; p < RV_N_PARAMETERS; p++)
        f->spreads[p] = sqrt(fmax(f->spreads[p] / total, 0));
    for (int p = RV_DELAY; p <= RV_RATE; p++) {
        f->is_narrowed[p] = asked[p] > 0 && asked[p] < whole[p];
        f->limits[p] = f->spreads[p] == 0 ? 0 : f->is_narrowed[p] ? asked[p] : whole[p];
    }
    return f->n_strips == 1 || lay_bands(f);
}

double rv_plane_worst_loss(const rv_field *f)
{
    const double each = 0.81; /* a quarter of a cell from the top of a sinc */
    return (f->spreads[RV_DELAY] > 0 ? each : 1) * (f->spreads[RV_RATE] > 0 ? each : 1) *
           (f->n_strips > 1 ? 0.95 : 1);
}

/* Steps [first, end) of a transform, of which the negative ones wrap round. */
typedef struct {
    int length, first, end;
    double step;
} axis;

static axis axis_of(int length, double step, double limit)
{
    int reach = (int)fmin(limit / step + 1e-6, length / 2.0);
    return (axis){length, -reach, RV_MIN(reach + 1, length - reach), step};
}

typedef struct {
    float complex turn; /* to the present delay, at the band's centre */
    double complex step, now;
    int place; /* on the grid of bands */
} band_state;

typedef struct {
    const rv_field *field;
    const rv_transforms *transforms;
    axis delays, rates, multiband;
    ptrdiff_t stride; /* from one strip's lags to the next, which keeps them aligned */
    float complex *in, *out;
    float complex *lags;    /* [strip][delay] */
    float complex *spectra; /* [rate][bin] */
    band_state *bands;

    rv_peak *peaks;
    int n_peaks;
    double least_power; /* of a peak that is worth keeping */
    rv_plane_picture *picture;
} search;

static size_t lag_values(const rv_survey *survey)
{
    return (size_t)survey->n_bands * (size_t)RV_MAX(padded(widest_band(survey), PADDING), LANES);
}

/* Of a transform's input or output. */
static size_t room_values(const rv_survey *survey, int n_steps)
{
    return RV_MAX((size_t)longest(survey, n_steps),
                  LANES * (size_t)(RV_MAX(padded(n_steps, PADDING), LANES) + LANES));
}

size_t rv_plane_scratch_bytes(const rv_survey *survey, int n_steps)
{
    size_t n_values = 2 * room_values(survey, n_steps) + lag_values(survey) +
                      (size_t)padded(n_steps, PADDING) * (size_t)survey->n_bins;
    return n_values * sizeof(float complex) + (size_t)survey->n_bands * sizeof(band_state);
}

/* A few bins at a time, so that whole lines of the cache are used. */
static void transform_times(const search *s, const rv_strip *strip)
{
    ptrdiff_t n_bins = strip->survey->n_bins, n = s->rates.length,
              stride = RV_MAX(n, LANES) + LANES;
    for (int k = 0; k < strip->n_padded; k += LANES) {
        memset(s->in, 0, (size_t)(LANES * stride) * sizeof *s->in);
        for (int row = 0; row < strip->baseline->n_rows; row++) {
            float complex *in = s->in + (strip->baseline->moments[row].step & (n - 1));
            ptrdiff_t at = row * n_bins + k;
            for (int l = 0; l < LANES; l++)
                in[l * stride] += strip->gains[k + l] * (strip->re[at + l] + strip->im[at + l] * I);
        }
        for (int l = 0; n > 1 && l < LANES; l++)
            transform(s->transforms, (int)n, s->in + l * stride, s->out + l * stride);
        const float complex *out = n > 1 ? s->out : s->in;
        for (ptrdiff_t j = 0; j < n; j++)
            for (int l = 0; l < LANES; l++)
                s->spectra[j * n_bins + strip->band->first + k + l] = out[l * stride + j];
    }
}

static bool are_near(int a, int b, int length)
{
    return RV_MIN(abs(a - b), length - abs(a - b)) <= PADDING;
}

static void offer(search *s, int delay, int rate, double power, double multiband_s,
                  double runner_up)
{
    int at = 0;
    while (at < s->n_peaks && !(are_near(delay, s->peaks[at].delay_step, s->delays.length) &&
                                are_near(rate, s->peaks[at].rate_step, s->rates.length)))
        at++;
    at = RV_MIN(at, RV_MAX_PEAKS - 1);
    if (at < s->n_peaks && s->peaks[at].power >= power)
        return;
    s->n_peaks = RV_MAX(s->n_peaks, at + 1);
    for (; at > 0 && s->peaks[at - 1].power < power; at--)
        s->peaks[at] = s->peaks[at - 1];
    double delay_s = delay * s->delays.step;
    s->peaks[at] = (rv_peak){
        {{delay_s, rate * s->rates.step, s->field->n_strips > 1 ? delay_s + multiband_s : 0},
         s->field->reference_hz},
        power,
        runner_up,
        delay,
        rate};
    s->least_power = fmax(s->peaks->power * rv_plane_worst_loss(s->field),
                          s->n_peaks == RV_MAX_PEAKS ? s->peaks[RV_MAX_PEAKS - 1].power : 0);
}

static void paint(const search *s, int delay, int rate, float power)
{
    rv_plane_picture *p = s->picture;
    int64_t x =
        (int64_t)(delay - s->delays.first) * p->n_delays / (s->delays.end - s->delays.first);
    int64_t y = (int64_t)(rate - s->rates.first) * p->n_rates / (s->rates.end - s->rates.first);
    p->pixels[y * p->n_delays + x] = fmaxf(p->pixels[y * p->n_delays + x], sqrtf(power));
}

static float power_of(float complex z)
{
    return crealf(z) * crealf(z) + cimagf(z) * cimagf(z);
}

/* The two highest lobes in multiband delay, each from a parabola through three amplitudes. */
static void offer_lobes(search *s, int delay, int rate)
{
    int mask = s->multiband.length - 1;
    double best = 0, second = 0, place = 0;
    for (int i = s->multiband.first; i < s->multiband.end; i++) {
        float powers[3];
        for (int j = 0; j < 3; j++)
            powers[j] = power_of(s->out[(i + j - 1) & mask]);
        if (powers[1] < powers[0] || powers[1] <= powers[2])
            continue;
        double left = sqrtf(powers[0]), middle = sqrtf(powers[1]), right = sqrtf(powers[2]);
        double shift = (right - left) / (2 * (2 * middle - left - right) + 1e-300);
        double height = middle + (right - left) * shift / 4;
        second = fmax(second, fmin(best, height));
        place = height > best ? i + shift : place;
        best = fmax(best, height);
    }
    if (best * best > s->least_power)
        offer(s, delay, rate, best * best, place * s->multiband.step, second / best);
}

static void search_bands(search *s, int delay, int rate)
{
    const float between_steps = 0.85f; /* the least of a lobe's power that its best step has */
    int n = s->field->n_strips, mask = s->multiband.length - 1;
    const float complex *lags = s->lags + (delay & (s->delays.length - 1));
    float bound = 0, most = 0;
    for (int b = 0; b < n; b++) {
        band_state *band = &s->bands[b];
        band->turn = (float complex)band->now;
        band->now *= band->step;
        bound += sqrtf(power_of(lags[b * s->stride]) * power_of(band->turn));
    }
    if (bound * bound <= s->least_power && !s->picture)
        return;
    for (int b = 0; b < n; b++)
        s->in[s->bands[b].place] += lags[b * s->stride] * s->bands[b].turn;
    transform(s->transforms, s->multiband.length, s->in, s->out);
    for (int b = 0; b < n; b++)
        s->in[s->bands[b].place] = 0;
    for (int i = s->multiband.first; i < s->multiband.end; i++) {
        float power = power_of(s->out[i & mask]);
        most = RV_MAX(most, power);
    }
    if (s->picture)
        paint(s, delay, rate, most);
    if (most > between_steps * s->least_power)
        offer_lobes(s, delay, rate);
}

/* Each band takes its own rate for the one delay rate. The transforms count from its first channel
 * and first time, and that phase is taken off with the band's own. */
static void search_rate(search *s, int rate)
{
    const rv_field *f = s->field;
    memset(s->in, 0, (size_t)s->delays.length * sizeof *s->in);
    for (int b = 0; b < f->n_strips; b++) {
        const rv_strip *strip = f->strips[b];
        const rv_baseline *baseline = strip->baseline;
        double factor = rv_rate_factor(strip->survey, f->reference_hz, centre_of(f, b));
        long own = lround(rate * s->rates.step * factor * baseline->step_s * s->rates.length);
        size_t n = (size_t)RV_MIN(strip->band->n_bins, s->delays.length);
        memcpy(s->in,
               s->spectra + (own & (s->rates.length - 1)) * strip->survey->n_bins +
                   strip->band->first,
               n * sizeof *s->in);
        transform(s->transforms, s->delays.length, s->in, s->lags + b * s->stride);
        if (f->n_strips == 1)
            break;
        memset(s->in, 0, n * sizeof *s->in);
        double per_delay = (strip->band->low_hz - f->reference_hz) * s->delays.step;
        double turns = per_delay * s->delays.first +
                       rate * s->rates.step * factor * baseline->middle_s -
                       (double)own / s->rates.length * (baseline->n_steps - 1) / 2;
        s->bands[b].now = strip->share * rv_phasor(-turns);
        s->bands[b].step = rv_phasor(-per_delay);
    }
    memset(s->in, 0, (size_t)s->multiband.length * sizeof *s->in);
    for (int delay = s->delays.first; delay < s->delays.end; delay++) {
        if (f->n_strips > 1) {
            search_bands(s, delay, rate);
            continue;
        }
        float power = power_of(s->lags[delay & (s->delays.length - 1)]);
        if (s->picture)
            paint(s, delay, rate, power);
        if (power > s->least_power)
            offer(s, delay, rate, power, 0, 0);
    }
}

static void begin_picture(const search *s)
{
    const axis *x = &s->delays, *y = &s->rates;
    *s->picture = (rv_plane_picture){RV_MIN(x->end - x->first, RV_PICTURE_DELAYS),
                                     RV_MIN(y->end - y->first, RV_PICTURE_RATES),
                                     {(x->first - 0.5) * x->step, (x->end - 0.5) * x->step},
                                     {(y->first - 0.5) * y->step, (y->end - 0.5) * y->step},
                                     {0}};
}

static void lay_out(search *s, void *scratch)
{
    const rv_field *f = s->field;
    const rv_survey *survey = (*f->strips)->survey;
    const rv_baseline *baseline = (*f->strips)->baseline;
    int n_bins = 1, n_rates = padded(baseline->n_steps, PADDING);
    double low_hz = INFINITY;
    for (int b = 0; b < f->n_strips; b++) {
        n_bins = RV_MAX(n_bins, f->strips[b]->band->n_bins);
        low_hz = fmin(low_hz, centre_of(f, b));
    }
    int n_delays = padded(n_bins, PADDING), n_lobes = padded(f->n_band_steps, BAND_PADDING);
    s->delays =
        axis_of(n_delays, 1 / (n_delays * (*f->strips)->band->step_hz), f->limits[RV_DELAY]);
    s->rates = axis_of(n_rates, 1 / (n_rates * baseline->step_s * greatest_rate_factor(f)),
                       f->limits[RV_RATE]);
    if (f->n_strips > 1)
        s->multiband = axis_of(n_lobes, 1 / (n_lobes * f->band_step_hz), f->limits[RV_MULTIBAND]);

    size_t room = room_values(survey, baseline->n_steps);
    s->stride = RV_MAX(n_delays, LANES);
    s->in = scratch;
    s->out = s->in + room;
    s->lags = s->out + room;
    s->spectra = s->lags + lag_values(survey);
    s->bands = (band_state *)(void *)(s->spectra + (ptrdiff_t)n_rates * survey->n_bins);
    for (int b = 0; f->n_strips > 1 && b < f->n_strips; b++)
        s->bands[b].place = (int)lround((centre_of(f, b) - low_hz) / f->band_step_hz);
}

int rv_plane_search(const rv_field *field, const rv_transforms *transforms, void *scratch,
                    rv_peak peaks[RV_MAX_PEAKS], rv_plane_picture *picture)
{
    search s = {.field = field, .transforms = transforms, .peaks = peaks, .picture = picture};
    lay_out(&s, scratch);
    if (picture)
        begin_picture(&s);
    for (int b = 0; b < field->n_strips; b++)
        transform_times(&s, field->strips[b]);

    /* Outwards from zero: the sooner a fringe is met, the more it lets be passed over. */
    *peaks = (rv_peak){.model.reference_hz = field->reference_hz};
    for (int i = 0; i < s.rates.end - s.rates.first; i++)
        search_rate(&s, i % 2 ? -(i + 1) / 2 : i / 2);
    return RV_MAX(s.n_peaks, 1);
}
