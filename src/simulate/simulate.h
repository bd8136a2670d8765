/* Recordings of point sources and noise, with true geometry. A seed fixes every byte. */
#ifndef RV_SIMULATE_SIMULATE_H
#define RV_SIMULATE_SIMULATE_H

#include "base/notes.h"
#include "formats/clocks.h"
#include "obs/source.h"
#include "pipeline/scheduler.h"
#include "sky/geometry.h"

enum { RV_MAX_SOURCES = 64, RV_MAX_STATIONS = 26 * 26 };

/* All zero for a steady source. A burst has no period. */
typedef struct {
    double dm, width_s; /* at half the peak */
    double time_s, period_s, accel_m_s2;
} rv_pulses;

typedef struct {
    rv_direction direction; /* NaN for the usual place */
    double
        power; /* relative to each input's own noise; in a filterbank, to its standard deviation */
    rv_pulses pulses;
} rv_point_source;

enum { RV_MAX_TUNINGS = 64, RV_MAX_SIMULATED_CHANNELS = 256, RV_MAX_SIMULATED_SCANS = 1000 };

/* An odd type is a lower sideband. */
typedef enum {
    RV_REAL_UPPER,
    RV_REAL_LOWER,
    RV_COMPLEX_UPPER,
    RV_COMPLEX_LOWER,
    RV_CENTRED_UPPER,
    RV_CENTRED_LOWER
} rv_band_type;

/* Each ends with NULL. */
extern const char *const rv_band_type_names[], *const rv_feed_names[];

typedef enum {
    RV_SET_BITS,
    RV_SET_FRAME_CHANS,
    RV_SET_BAND_TYPE,
    RV_SET_FEEDS, /* an index into their names */
    RV_SET_TONE_DELAY_S,
    RV_N_SETTINGS
} rv_setting_kind;

/* Something that may differ between VLBI stations. */
typedef struct {
    char code[RV_MAX_CODE + 1]; /* "" for those that have none of their own */
    rv_setting_kind kind;
    double value;
} rv_setting;

typedef struct {
    bool is_wanted;
    double tunings_hz[RV_MAX_TUNINGS]; /* the lower edge of each run of adjacent bands */
    int n_tunings, n_subbands, n_scans;
    double bandwidth_hz, tone_spacing_hz;
    double offset_rad[2]; /* of each source from its place in the schedule, east and north */
    rv_clock_list clocks;
    rv_setting *settings;
    size_t n_settings;
} rv_vlbi_choices;

/* Zero or NULL means that the user said nothing. */
typedef struct {
    const char *directory;
    bool overwrite;
    uint64_t seed;
    int n_threads;
    const char *metafits;
    rv_when start;
    double duration_s;
    rv_point_source sources[RV_MAX_SOURCES];
    int n_sources;

    const char *bands; /* for the MWA */
    bool no_cables;

    bool oversampled, track_delays; /* for MWAX */
    double lost_fraction;

    int n_antennas; /* for MWAX, VDIF and SPEAD */

    int bits, frame_chans; /* for VDIF */
    rv_sampling sampling;
    double sample_rate_hz, frequency_hz;
    rv_vlbi_choices vlbi;

    const char *receiver; /* for SPEAD */
    int total_chans, heap_chans, first_chan, n_streams, heap_samples, payload_bytes;

    double sample_s; /* for a filterbank */
} rv_simulate_options;

/* Each writes its files and truth.json, which says what is in them, and makes `*truth` a new
 * object with the same content. */
rv_status rv_simulate_mwa(const rv_simulate_options *options, rv_progress *progress, json_t **truth,
                          rv_error *err);
rv_status rv_simulate_mwax(const rv_simulate_options *options, rv_progress *progress,
                           json_t **truth, rv_error *err);
rv_status rv_simulate_vdif(const rv_simulate_options *options, rv_progress *progress,
                           json_t **truth, rv_error *err);
rv_status rv_simulate_vlbi(const rv_simulate_options *options, rv_progress *progress,
                           json_t **truth, rv_error *err);
rv_status rv_simulate_spead(const rv_simulate_options *options, rv_progress *progress,
                            json_t **truth, rv_error *err);
rv_status rv_simulate_filterbank(const rv_simulate_options *options, rv_progress *progress,
                                 json_t **truth, rv_error *err);

#endif
