/* How the power of a burst or a pulsar varies with time and frequency. */
#ifndef RV_SIMULATE_PULSES_H
#define RV_SIMULATE_PULSES_H

#include "simulate/simulate.h"

/* The data that a source is seen in. Times count from their start, at their highest channel. */
typedef struct {
    double top_hz, width_hz; /* the second is of a channel */
    double sample_s, duration_s;
} rv_pulse_frame;

/* Adds its power, as a fraction of the peak, to `count` samples of one channel from `first_s`. A
 * pulse is a Gaussian, and is widened by its sweep through the channel and by the length of a
 * sample. */
void rv_add_pulses(const rv_pulses *pulses, const rv_pulse_frame *frame, double hz, double first_s,
                   int count, float scale, float *powers);

/* The same as amplitudes, in place of what was there; 1 for a steady source. */
void rv_pulse_amplitudes(const rv_pulses *pulses, const rv_pulse_frame *frame, double hz,
                         double first_s, int count, float *amplitudes);

/* A new object for truth.json, which is empty for a steady source. */
json_t *rv_pulses_json(const rv_pulses *pulses);

#endif
