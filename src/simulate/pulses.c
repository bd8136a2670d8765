#include "simulate/pulses.h"

#include "sky/dispersion.h"

#include <math.h>

static const double WIDTH_SIGMAS = 2.35482, REACH_SIGMAS = 4;

/* A pulsar has a pulse at the middle of the data. These two are each other's inverse. */
static double turns_at(const rv_pulses *p, double from_middle_s)
{
    return from_middle_s * (1 - p->accel_m_s2 / RV_LIGHT_M_S * from_middle_s / 2) / p->period_s;
}

static double time_of(const rv_pulses *p, double turns)
{
    double steady_s = turns * p->period_s;
    return 2 * steady_s / (1 + sqrt(fmax(1 - 2 * p->accel_m_s2 / RV_LIGHT_M_S * steady_s, 0)));
}

/* In samples. */
static void add_gaussian(float *powers, int count, double centre, double sigma, float peak)
{
    int first = (int)fmin(fmax(ceil(centre - REACH_SIGMAS * sigma), 0), count);
    int end = (int)fmin(fmax(floor(centre + REACH_SIGMAS * sigma) + 1, 0), count);
    for (int t = first; t < end; t++) {
        float x = (float)((t - centre) / sigma);
        powers[t] += peak * expf(-x * x / 2);
    }
}

void rv_add_pulses(const rv_pulses *p, const rv_pulse_frame *frame, double hz, double first_s,
                   int count, float scale, float *powers)
{
    double smear_s = rv_dispersion_s(p->dm, hz - frame->width_hz / 2, hz + frame->width_hz / 2);
    double own_s = p->width_s / WIDTH_SIGMAS;
    double sigma_s =
        sqrt(own_s * own_s + (smear_s * smear_s + frame->sample_s * frame->sample_s) / 12);
    double start_s = first_s + frame->sample_s / 2 - rv_dispersion_s(p->dm, hz, frame->top_hz);
    float peak = scale * (float)(own_s / sigma_s);
    if (p->period_s == 0) {
        add_gaussian(powers, count, (p->time_s - start_s) / frame->sample_s,
                     sigma_s / frame->sample_s, peak);
        return;
    }
    if (sigma_s > p->period_s) { /* smeared out altogether */
        for (int t = 0; t < count; t++)
            powers[t] += scale * (float)(own_s * sqrt(2 * M_PI) / p->period_s);
        return;
    }
    start_s -= frame->duration_s / 2;
    int64_t last =
        (int64_t)floor(turns_at(p, start_s + count * frame->sample_s + REACH_SIGMAS * sigma_s));
    for (int64_t turn = (int64_t)ceil(turns_at(p, start_s - REACH_SIGMAS * sigma_s)); turn <= last;
         turn++)
        add_gaussian(powers, count, (time_of(p, (double)turn) - start_s) / frame->sample_s,
                     sigma_s / frame->sample_s, peak);
}

void rv_pulse_amplitudes(const rv_pulses *p, const rv_pulse_frame *frame, double hz, double first_s,
                         int count, float *amplitudes)
{
    for (int t = 0; t < count; t++)
        amplitudes[t] = p->width_s == 0 ? 1 : 0;
    if (p->width_s == 0)
        return;
    rv_add_pulses(p, frame, hz, first_s, count, 1, amplitudes);
    for (int t = 0; t < count; t++)
        amplitudes[t] = sqrtf(amplitudes[t]);
}

json_t *rv_pulses_json(const rv_pulses *p)
{
    if (p->width_s == 0)
        return json_object();
    return p->period_s > 0
               ? json_pack("{sf sf sf sf}", "dm", p->dm, "width_s", p->width_s, "period_s",
                           p->period_s, "accel_m_s2", p->accel_m_s2)
               : json_pack("{sf sf sf}", "dm", p->dm, "width_s", p->width_s, "time_s", p->time_s);
}
