/* Recordings of point sources and noise, with true geometry. A seed fixes every byte. */
#ifndef RV_SIMULATE_SIMULATE_H
#define RV_SIMULATE_SIMULATE_H

#include "base/notes.h"
#include "obs/source.h"
#include "pipeline/scheduler.h"
#include "sky/geometry.h"

enum { RV_MAX_SOURCES = 64, RV_MAX_STATIONS = 26 * 26 };

typedef struct {
    rv_direction direction;
    double power; /* relative to each input's own noise */
} rv_point_source;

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

    const char *receiver; /* for SPEAD */
    int total_chans, heap_chans, first_chan, n_streams, heap_samples, payload_bytes;
} rv_simulate_options;

/* Each writes its files and truth.json, which says what is in them, and makes `*truth` a new
 * object with the same content. */
rv_status rv_simulate_mwa(const rv_simulate_options *options, rv_progress *progress, json_t **truth,
                          rv_error *err);
rv_status rv_simulate_mwax(const rv_simulate_options *options, rv_progress *progress,
                           json_t **truth, rv_error *err);
rv_status rv_simulate_vdif(const rv_simulate_options *options, rv_progress *progress,
                           json_t **truth, rv_error *err);
rv_status rv_simulate_spead(const rv_simulate_options *options, rv_progress *progress,
                            json_t **truth, rv_error *err);

#endif
