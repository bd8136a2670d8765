/* What one VLBI station samples in one scan. */
#ifndef RV_SIMULATE_VOLTAGES_H
#define RV_SIMULATE_VOLTAGES_H

#include "obs/delay_track.h"
#include "simulate/network.h"

typedef struct rv_receiver rv_receiver;

/* `track` is towards where the source truly lies. Free the receiver even on failure. */
rv_status rv_receiver_new(rv_receiver **out, const rv_network *net, const rv_dish *dish, int scan,
                          const rv_delay_track *track, rv_error *err);

/* Adds `n_frames` frames of every thread to zeroed `frames`, which are [frame][thread] and have
 * room for headers. They count from the start of the scan, by the station's clock. `worker` is
 * below the scene's number of threads. */
void rv_receiver_sample(const rv_receiver *receiver, int worker, int64_t first_frame, int n_frames,
                        uint8_t *frames);

/* Accepts NULL. */
void rv_receiver_free(rv_receiver *receiver);

/* The phase of a feed's tones, but for their delay. */
static inline double rv_tone_phase_deg(char feed)
{
    return feed == 'R' || feed == 'X' ? 20 : -70;
}

/* The tones' power, as a part of that of the noise and the source. */
#define RV_TONE_POWER 0.02

#endif
