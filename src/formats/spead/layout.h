/* The heaps that an observation should have: their shape, F-engines, streams and times. */
#ifndef RV_FORMATS_SPEAD_LAYOUT_H
#define RV_FORMATS_SPEAD_LAYOUT_H

#include "formats/spead/survey.h"
#include "obs/source.h"

typedef struct {
    uint32_t heap_bytes;
    int heap_chans, heap_samples, decimation;

    /* Heap time t has the time stamp first_ticks + t * step_ticks, and starts at the sample
     * first_sample + t * heap_samples. */
    int64_t first_ticks, step_ticks, first_sample;

    int n_streams, frequencies[RV_MAX_STREAMS]; /* ascending */

    /* The selected antennas are the columns of a block. */
    int n_columns;
    int column_of[RV_MAX_FENGINES];  /* by feng_id: RV_UNSELECTED, or RV_UNKNOWN_FENGINE */
    int antenna_of[RV_MAX_FENGINES]; /* by column */

    char remedy[200];
} rv_heap_layout;

enum { RV_UNSELECTED = -1, RV_UNKNOWN_FENGINE = -2 };

typedef struct {
    int64_t time;
    int stream, column;
} rv_heap_place;

/* Finds what is wrong with the options before any time is spent on packets. */
rv_status rv_heap_layout_check(const rv_source_options *options, rv_error *err);

/* Works out the layout and the observation of `source`, from the survey and from what the user
 * said. Settles the survey. Every antenna starts selected. */
rv_status rv_heap_layout_make(rv_heap_layout *layout, rv_source *source, rv_survey *survey,
                              const rv_source_options *options, rv_notes *notes, rv_error *err);

void rv_heap_layout_select(rv_heap_layout *layout, rv_obs *obs, const bool *used);

/* Gives RV_PACKET_USED, or why the piece has no place. An unselected one is RV_PACKET_OTHER. */
rv_packet_fate rv_heap_layout_place(const rv_heap_layout *layout, const rv_piece *piece,
                                    rv_heap_place *place);

/* The heap times that hold these samples. */
rv_span rv_heap_layout_times(const rv_heap_layout *layout, rv_span samples);

/* The keys of "spead" in revis-inspect(1) that tell the shape, in a new object. */
json_t *rv_heap_layout_json(const rv_heap_layout *layout, const rv_obs *obs);

#endif
