/* A VLBI experiment: what a schedule or a set-up file says about stations, sources and scans.
 * A real number that it does not give is NaN. */
#ifndef RV_OBS_EXPERIMENT_H
#define RV_OBS_EXPERIMENT_H

#include "base/inputs.h"
#include "obs/obs.h"

enum { RV_MAX_VLBI_STATIONS = 255, RV_MAX_SETUP_CHANNELS = 4096, RV_MAX_SCANS = 1 << 20 };

/* VEX's clock_early: positive if the station's clock is ahead. */
typedef struct {
    rv_instant valid_from, epoch; /* an epoch of zero stands for the start of the job */
    double offset_s, rate;
} rv_station_clock;

typedef struct {
    char code[RV_MAX_CODE + 1];
    double itrf_m[3]; /* at the date of the first scan */
    rv_mount mount;
    double axis_offset_m;
    rv_station_clock *clocks; /* by ascending `valid_from` */
    int n_clocks;
} rv_station;

typedef struct {
    char name[48];
    rv_direction direction;
} rv_target;

/* One polarisation of one band, as one station recorded it. */
typedef struct {
    double edge_hz, width_hz; /* the band runs up from its edge, or down if it `is_lower` */
    bool is_lower;
    char pol;                             /* 'R', 'L', 'X' or 'Y'; 0 if it is not given */
    double tone_spacing_hz, tone_base_hz; /* phase-cal; a spacing of 0 for none */
    int stream;                           /* an index into the set-up's */
    int thread, index; /* its VDIF thread and its place in that; both -1 to fill in order */
} rv_recorded_band;

/* Threads that are recorded together. Frame sizes, depths and whether samples are complex are left
 * to the frames' headers. A real band has two samples for each hertz of its width, and a complex
 * band one. */
typedef struct {
    char label[RV_MAX_CODE + 1]; /* or "" */
    bool is_centred;             /* zero frequency lies in the middle of a complex band */
    bool ascends;                /* a complex spectrum does so even if its band `is_lower` */

    /* Channels without a thread fill these in the set-up's order, as many to each as a frame holds.
     * With none listed they fill the recording's threads, by ascending id. */
    int *threads, n_threads;
} rv_stream;

/* What one station records in one mode. It has no channels if the station takes no part. */
typedef struct {
    rv_recorded_band *channels;
    rv_stream *streams;
    int n_channels, n_streams;
    char *problem; /* NULL, or a sentence that says why the set-up cannot be used */
} rv_setup;

typedef struct {
    char name[48];
    rv_setup *setups; /* [station] */
} rv_mode;

typedef struct {
    int station;
    double first_s, end_s; /* when its data are good, from the start of the scan */
} rv_attendance;

typedef struct {
    char name[48];
    rv_instant start; /* zero for a scan that lasts as long as the data, whatever its attendance */
    int target, mode;
    rv_attendance *stations;
    int n_stations;
    char *problem; /* NULL, or a sentence that says why the scan cannot be correlated */
} rv_scan;

/* Earth orientation at one instant. */
typedef struct {
    double mjd, tai_utc_s, ut1_utc_s, x_pole_rad, y_pole_rad;
} rv_eop;

typedef struct {
    rv_eop *rows; /* by ascending and distinct `mjd` */
    int n_rows;
} rv_eop_table;

typedef struct {
    const char *path;
    char name[48];
    rv_station *stations;
    rv_target *targets;
    rv_mode *modes;
    rv_scan *scans; /* by ascending start; those of subarrays may overlap */
    int n_stations, n_targets, n_modes, n_scans;
    rv_eop_table eop;
} rv_experiment;

/* The index of the station with this code, in any letter case, or -1. */
int rv_experiment_station(const rv_experiment *experiment, const char *code);

/* The latest of the station's clocks that is valid at `t`, else its first; NULL if it has none. */
const rv_station_clock *rv_station_clock_at(const rv_station *station, rv_instant t);

/* When the last station stops, from the start of the scan. */
double rv_scan_length_s(const rv_scan *scan);

/* Accepts a zeroed or partly filled one. */
void rv_experiment_free(rv_experiment *experiment);

#endif
