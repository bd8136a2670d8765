/* A scan's recordings, open, and where each input of each band lies in them. */
#ifndef RV_VLBI_FEEDS_H
#define RV_VLBI_FEEDS_H

#include "vlbi/efficiency.h"
#include "vlbi/tones.h"

typedef struct {
    const rv_feed *feed;
    rv_source *source;
    rv_efficiency efficiency;
    int n_points;        /* samples in a segment */
    int64_t max_samples; /* of a unit */
    size_t offset;       /* of its block in a unit's buffer */
} rv_open_feed;

/* One input of one band. */
typedef struct {
    const rv_recorded_band *channel; /* NULL if the scan lacks it */
    int feed;
    int position, loss_group, chan; /* in the feed's blocks */
    double zero_hz;
    rv_fx_input coding; /* all but its place */
    rv_comb comb;
} rv_signal;

typedef struct {
    const rv_vlbi_plan *plan;
    const rv_vlbi_scan *scan;
    rv_open_feed *feeds; /* those that could be opened */
    int n_feeds;
    rv_signal *signals; /* [band][input] */
    size_t buffer_bytes;
} rv_open_scan;

/* Opens and closes every feed, so that the saved plan gets their indexes. */
rv_status rv_vlbi_index_feeds(const rv_vlbi_plan *plan, rv_error *err);

/* A station that cannot be opened is left out. Close `s` even on failure. */
rv_status rv_scan_open(rv_open_scan *s, const rv_vlbi_plan *plan, const rv_vlbi_scan *scan,
                       rv_error *err);

static inline rv_signal *rv_band_signals(const rv_open_scan *s, int band)
{
    return s->signals + (size_t)band * (size_t)rv_axes_n_inputs(&s->plan->axes);
}

void rv_scan_close(rv_open_scan *s);

#endif
