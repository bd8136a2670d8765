/* A simulated VLBI experiment: stations across the Earth, what each records, and when. */
#ifndef RV_SIMULATE_NETWORK_H
#define RV_SIMULATE_NETWORK_H

#include "formats/vdif/header.h"
#include "simulate/scene.h"

#define RV_EXPERIMENT_NAME "sim"
#define RV_SCAN_NAME "No%04d"  /* from 1 */
#define RV_SOURCE_NAME "SIM%d" /* from 1 */

/* Every source's mean of R * conj(L), as a part of its power. */
#define RV_POLARISED_FRACTION 0.3
#define RV_POLARISED_DEG 40.0

enum { RV_NETWORK_EOP_DAYS = 6, RV_MAX_TONE_PERIOD = 1 << 14 };

/* Its channels go by band and then by feed, and fill its threads in order. */
typedef struct {
    rv_station station; /* without a clock, as in the schedule */
    rv_station_clock clock;
    double tone_delay_s;
    rv_band_type type;
    const char *feeds;
    int n_feeds, n_threads, frame_bytes;
    rv_vdif_layout layout;
    int64_t rate;
} rv_dish;

typedef struct {
    rv_scene scene; /* its sources are where they truly lie */
    rv_direction scheduled[RV_MAX_SOURCES];
    rv_dish *dishes;
    int n_dishes, n_bands, n_scans;
    int64_t lows_hz[RV_MAX_SIMULATED_CHANNELS], width_hz, tone_spacing_hz; /* 0 for no tones */
    double scan_s;
    rv_eop eop[RV_NETWORK_EOP_DAYS];
} rv_network;

/* Free it even on failure. */
rv_status rv_network_init(rv_network *net, const rv_simulate_options *options, rv_error *err);

void rv_network_free(rv_network *net);

int64_t rv_network_scan_gps_s(const rv_network *net, int scan);

static inline int rv_network_scan_source(const rv_network *net, int scan)
{
    return scan % net->scene.n_sources;
}

/* Samples after which the station's tones, moved down by the first, repeat. */
int64_t rv_network_tone_period(const rv_network *net, const rv_dish *dish);

/* schedule.c: a new text in VEX 2, or NULL without memory. */
char *rv_network_vex(const rv_network *net);

#endif
