/* A source is white noise s(t) in geocentric time, on a lattice twice as fine as its band needs,
 * any part of which can be made at will. The sample stamped T belongs to the t that solves
 * T = t - D(t), and is s(t) exp(2 pi i (centre D(t) + (centre - zero) T)), where `zero` is the sky
 * frequency that the station's sampler has at zero. It is cut to the band as the station sees it.
 *
 * Overlapping transforms interpolate s. Each takes the delay at its middle and, through the slope
 * of s, the drift from that, so that they leave no seams. */
#include "simulate/voltages.h"

#include "base/memory.h"
#include "base/random.h"
#include "simulate/frames.h"

#include <complex.h>
#include <erfam.h>
#include <fftw3.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LENGTH = 4096, /* of a transform, in points of the lattice */
    GUARD = 384,   /* at each end, spoilt by wrapping around */
    KEPT = LENGTH - 2 * GUARD,
    N_BINS = LENGTH / 2, /* that the band fills */
    RUN = 64,            /* points that share a random stream, or a call of cexp() */
};

typedef float complex cfloat;

typedef struct {
    cfloat input[LENGTH], slope_input[LENGTH];
    cfloat skies[2][LENGTH]; /* spectra of two independent noises, which each feed mixes */
    cfloat wave[LENGTH], slope[LENGTH];
    cfloat ramp[N_BINS], fringe[KEPT], carrier[KEPT];
    float noise[KEPT];
    uint8_t codes[KEPT];
} workspace;

struct rv_receiver {
    const rv_network *net;
    const rv_dish *dish;
    const rv_delay_track *track;
    int scan;
    int step; /* points of the lattice for each sample */
    cfloat mixes[2][2];
    float noise_sigmas[2];
    cfloat *combs; /* [band][tone_period]: the tones, moved down by the first; or NULL */
    int64_t tone_period;
    fftwf_plan forward, backward;
    workspace *spaces;
};

/* The samples that one transform gives. */
typedef struct {
    int64_t first; /* from the start of the scan */
    int count;
    double delay_s, drift; /* at point KEPT / 2, and its change in a second of the station's */
    uint8_t *frames;
    int64_t frames_first; /* their first sample */
} piece;

static inline cfloat of_parts(float real, float imaginary)
{
    return (union {
               float parts[2];
               cfloat value;
           }){{real, imaginary}}
        .value;
}

/* Without the care for infinities that keeps the operator from being vectorised. */
static inline cfloat times(cfloat a, cfloat b)
{
    return of_parts(crealf(a) * crealf(b) - cimagf(a) * cimagf(b),
                    crealf(a) * cimagf(b) + cimagf(a) * crealf(b));
}

static double complex phasor(double turns)
{
    return cexp(2 * M_PI * I * (turns - floor(turns)));
}

/* `count` is a multiple of RUN. */
static void fill_phasors(cfloat *out, int count, double turns, double step_turns)
{
    cfloat fine[RUN];
    double complex value = 1, step = phasor(step_turns);
    for (int i = 0; i < RUN; i++, value *= step)
        fine[i] = (cfloat)value;
    double complex coarse = phasor(turns);
    for (int at = 0; at < count; at += RUN, coarse *= value)
        for (int i = 0; i < RUN; i++)
            out[at + i] = times((cfloat)coarse, fine[i]);
}

/* How far the middle of a band lies above the sampler's zero, in half bandwidths. */
static int centre_above_zero(const rv_dish *dish)
{
    return dish->type >= RV_CENTRED_UPPER ? 0 : dish->type % 2 ? -1 : 1;
}

static int64_t first_tone_hz(const rv_network *net, int band)
{
    return (net->lows_hz[band] / net->tone_spacing_hz + 1) * net->tone_spacing_hz;
}

static void find_delay(const rv_receiver *r, piece *p)
{
    const rv_station_clock *clock = &r->dish->clock;
    rv_instant start = {rv_network_scan_gps_s(r->net, r->scan), 0};
    double stamp_s = ((double)(p->first * r->step) + KEPT / 2.0) / (2 * (double)r->net->width_hz);
    rv_instant t = start;
    p->delay_s = 0;
    for (int i = 0; i < 5; i++) {
        t = rv_instant_plus(start, stamp_s + p->delay_s);
        p->delay_s = rv_delay_track_at(r->track, RV_POLY_DELAY_S, t) - clock->offset_s -
                     clock->rate * rv_seconds_from(clock->epoch, t);
    }
    double rate = rv_delay_track_rate(r->track, RV_POLY_DELAY_S, t) - clock->rate;
    p->drift = rate / (1 - rate);
}

/* Transforms the lattice from the run numbered `first_run`. */
static void make_skies(const rv_receiver *r, workspace *w, int band, int64_t first_run)
{
    const rv_scene *scene = &r->net->scene;
    for (int k = 0; k < 2; k++) {
        uint64_t seed = rv_random_stream(scene->options->seed,
                                         (uint64_t)r->scan << 32 | (uint64_t)(2 * band + k));
        for (int64_t run = 0; run < LENGTH / RUN; run++) {
            uint64_t state = rv_random_stream(seed, (uint64_t)(first_run + run));
            rv_scene_noise(scene, &state, 1, (float *)(w->input + run * RUN), (size_t)2 * RUN);
        }
        fftwf_execute_dft(r->forward, w->input, w->skies[k]);
    }
}

/* Leaves in `wave`, from GUARD on, one feed's view of the source at every point. */
static void make_wave(const rv_receiver *r, workspace *w, int feed, int first_bin, float drift)
{
    cfloat a = r->mixes[feed][0], b = r->mixes[feed][1];
    memset(w->input, 0, sizeof w->input);
    memset(w->slope_input, 0, sizeof w->slope_input);
    for (int half = 0; half < 2; half++) {
        int shift = first_bin + (half ? 0 : LENGTH), end = half ? N_BINS : -first_bin;
        for (int i = half ? -first_bin : 0; i < end; i++) {
            cfloat value = times(
                times(a, w->skies[0][i + shift]) + times(b, w->skies[1][i + shift]), w->ramp[i]);
            float turn_rad = (float)(2 * M_PI / LENGTH) * (float)(first_bin + i);
            w->input[i + shift] = value;
            w->slope_input[i + shift] =
                of_parts(-turn_rad * cimagf(value), turn_rad * crealf(value));
        }
    }
    fftwf_execute_dft(r->backward, w->input, w->wave);
    fftwf_execute_dft(r->backward, w->slope_input, w->slope);
    for (int i = 0; i < KEPT; i++) {
        float lead = drift * ((float)i - KEPT / 2.0f);
        w->wave[GUARD + i] = times(w->wave[GUARD + i] + lead * w->slope[GUARD + i], w->fringe[i]);
    }
}

static void add_tones(const rv_receiver *r, workspace *w, const piece *p, int band, int feed)
{
    const rv_network *net = r->net;
    int64_t rate = r->dish->rate, period = r->tone_period;
    int64_t zero_hz = net->lows_hz[band] + (1 - centre_above_zero(r->dish)) * net->width_hz / 2;
    double step_turns = (double)(first_tone_hz(net, band) - zero_hz) / (double)rate;
    int64_t within = p->first - rv_floor_div(p->first, rate) * rate; /* its second */
    fill_phasors(w->carrier, KEPT,
                 step_turns * (double)within + rv_tone_phase_deg(r->dish->feeds[feed]) / 360,
                 step_turns);
    const cfloat *comb = r->combs + band * period;
    for (int64_t i = 0, at = within % period; i < p->count; i++, at = at + 1 < period ? at + 1 : 0)
        w->wave[GUARD + i * r->step] += times(comb[at], w->carrier[i]);
}

/* Adds the station's own noise. A complex lower sideband is conjugated. */
static void quantise(const rv_receiver *r, workspace *w, int feed, uint64_t *state)
{
    const cfloat *wave = w->wave + GUARD;
    int bits = r->dish->layout.bits;
    rv_scene_noise(&r->net->scene, state, r->noise_sigmas[feed], w->noise, KEPT);
    if (r->dish->layout.is_complex) {
        float sign = r->dish->type % 2 ? -1 : 1;
        for (int i = 0; i < KEPT; i += 2) {
            w->noise[i] += crealf(wave[i]);
            w->noise[i + 1] += sign * cimagf(wave[i]);
        }
    } else {
        for (int i = 0; i < KEPT; i++)
            w->noise[i] += crealf(wave[i]);
    }
    for (int i = 0; i < KEPT; i++)
        w->codes[i] = (uint8_t)rv_quantise(w->noise[i], bits);
}

static void pack(const rv_receiver *r, const uint8_t *codes, const piece *p, int channel)
{
    const rv_dish *dish = r->dish;
    const rv_vdif_layout *layout = &dish->layout;
    size_t bits = (size_t)layout->bits, sample_bits = (size_t)r->step * bits;
    size_t time_bits = (size_t)layout->n_chans * sample_bits;
    for (int64_t at = p->first - p->frames_first, end = at + p->count; at < end;) {
        int64_t frame = at / layout->n_samples * dish->n_threads + channel / layout->n_chans;
        int64_t first = at % layout->n_samples, count = RV_MIN(end - at, layout->n_samples - first);
        uint8_t *payload = p->frames + frame * dish->frame_bytes + RV_VDIF_HEADER_BYTES;
        size_t bit = (size_t)first * time_bits + (size_t)(channel % layout->n_chans) * sample_bits;
        for (int64_t i = 0; i < count; i++, bit += time_bits) {
            payload[bit / 8] |= *codes++ << bit % 8;
            if (layout->is_complex)
                payload[(bit + bits) / 8] |= *codes++ << (bit + bits) % 8;
        }
        at += count;
    }
}

static void sample_band(const rv_receiver *r, workspace *w, const piece *p, int band,
                        uint64_t *state)
{
    const rv_network *net = r->net;
    double lattice_hz = 2 * (double)net->width_hz, lead = p->delay_s * lattice_hz;
    double centre_hz = (double)net->lows_hz[band] + (double)net->width_hz / 2;
    int64_t first_point = p->first * r->step;
    int64_t first_run = rv_floor_div(first_point - GUARD + llround(lead) + RUN / 2, RUN);
    make_skies(r, w, band, first_run);

    double doppler_turns = centre_hz * p->drift / lattice_hz; /* at each point */
    int first_bin = -N_BINS / 2 - (int)lround(doppler_turns * LENGTH);
    double rest = (double)(first_point - GUARD - first_run * RUN) + lead;
    fill_phasors(w->ramp, N_BINS, rest * first_bin / LENGTH, rest / LENGTH);
    double mixer_turns = centre_above_zero(r->dish) / 4.0;
    fill_phasors(w->fringe, KEPT,
                 centre_hz * p->delay_s - doppler_turns * KEPT / 2 +
                     mixer_turns * (double)(first_point % 4),
                 doppler_turns + mixer_turns);
    for (int feed = 0; feed < r->dish->n_feeds; feed++) {
        make_wave(r, w, feed, first_bin, (float)p->drift);
        if (r->combs)
            add_tones(r, w, p, band, feed);
        quantise(r, w, feed, state);
        pack(r, w->codes, p, band * r->dish->n_feeds + feed);
    }
}

void rv_receiver_sample(const rv_receiver *r, int worker, int64_t first_frame, int n_frames,
                        uint8_t *frames)
{
    uint64_t stream = (uint64_t)r->scan << 32 | (uint64_t)(r->dish - r->net->dishes + 1) << 16;
    uint64_t state = rv_random_stream(rv_random_stream(r->net->scene.options->seed, stream),
                                      (uint64_t)first_frame);
    int64_t first = first_frame * r->dish->layout.n_samples;
    int64_t end = first + (int64_t)n_frames * r->dish->layout.n_samples;
    for (piece p = {first, .frames = frames, first}; p.first < end; p.first += p.count) {
        p.count = (int)RV_MIN(KEPT / r->step, end - p.first);
        find_delay(r, &p);
        for (int band = 0; band < r->net->n_bands; band++)
            sample_band(r, &r->spaces[worker], &p, band, &state);
    }
}

/* R is the first noise, and L has a part of it. X = (R + L) / sqrt(2), Y = (R - L) / sqrt(-2). Each
 * component of a sample then has unit variance, tones included. */
static void set_levels(rv_receiver *r, int feed)
{
    double complex left[2] = {RV_POLARISED_FRACTION * cexp(-I * RV_POLARISED_DEG * ERFA_DD2R),
                              sqrt(1 - RV_POLARISED_FRACTION * RV_POLARISED_FRACTION)};
    char name = r->dish->feeds[feed];
    double complex of_right = name == 'R'   ? 1
                              : name == 'L' ? 0
                              : name == 'X' ? M_SQRT1_2
                                            : -I * M_SQRT1_2;
    double complex of_left = name == 'R' ? 0 : name == 'L' ? 1 : conj(of_right);
    double complex mix[2] = {of_right + of_left * left[0], of_left * left[1]};

    double power = r->net->scene.sources[rv_network_scan_source(r->net, r->scan)].power;
    double total = (1 + power * creal(mix[0] * conj(mix[0]) + mix[1] * conj(mix[1]))) *
                   (r->combs ? 1 + RV_TONE_POWER : 1);
    r->noise_sigmas[feed] = (float)sqrt(1 / total);
    for (int k = 0; k < 2; k++) /* the band holds half of the lattice's power */
        r->mixes[feed][k] = (cfloat)(mix[k] * sqrt(2 * power / total) / LENGTH);
}

/* The tones that lie inside a band, and not on its edges. */
static void make_comb(const rv_receiver *r, int band, cfloat *comb)
{
    const rv_network *net = r->net;
    int64_t first_hz = first_tone_hz(net, band), spacing_hz = net->tone_spacing_hz;
    int64_t room_hz = RV_MAX(net->lows_hz[band] + net->width_hz - first_hz, 0);
    int64_t n_tones = rv_ceil_div(room_hz, spacing_hz);
    double amplitude = sqrt(2 * RV_TONE_POWER / (1 + RV_TONE_POWER) / (double)RV_MAX(n_tones, 1));
    for (int64_t j = 0; j < r->tone_period; j++) {
        double complex sum = 0,
                       tone = amplitude * phasor(-(double)first_hz * r->dish->tone_delay_s);
        double complex step = phasor((double)spacing_hz *
                                     ((double)j / (double)r->dish->rate - r->dish->tone_delay_s));
        for (int64_t k = 0; k < n_tones; k++, tone *= step)
            sum += tone;
        comb[j] = (cfloat)sum;
    }
}

rv_status rv_receiver_new(rv_receiver **out, const rv_network *net, const rv_dish *dish, int scan,
                          const rv_delay_track *track, rv_error *err)
{
    rv_receiver *r = *out = malloc(sizeof *r);
    if (!r)
        return rv_out_of_memory(err);
    *r = (rv_receiver){net,
                       dish,
                       track,
                       scan,
                       dish->layout.is_complex ? 2 : 1,
                       .tone_period = rv_network_tone_period(net, dish)};
    workspace *w = r->spaces = rv_buffer_new((size_t)net->scene.n_threads * sizeof *w);
    if (net->tone_spacing_hz)
        r->combs = malloc((size_t)(net->n_bands * r->tone_period) * sizeof *r->combs);
    if (!w || (net->tone_spacing_hz && !r->combs))
        return rv_out_of_memory(err);
    for (int band = 0; r->combs && band < net->n_bands; band++)
        make_comb(r, band, r->combs + band * r->tone_period);
    for (int feed = 0; feed < dish->n_feeds; feed++)
        set_levels(r, feed);
    r->forward = fftwf_plan_dft_1d(LENGTH, w->input, w->wave, FFTW_FORWARD, FFTW_ESTIMATE);
    r->backward = fftwf_plan_dft_1d(LENGTH, w->input, w->wave, FFTW_BACKWARD, FFTW_ESTIMATE);
    return r->forward && r->backward ? RV_OK : rv_out_of_memory(err);
}

void rv_receiver_free(rv_receiver *r)
{
    if (!r)
        return;
    if (r->forward)
        fftwf_destroy_plan(r->forward);
    if (r->backward)
        fftwf_destroy_plan(r->backward);
    free(r->spaces);
    free(r->combs);
    free(r);
}
