/* Whose each recording is, and when. */
#ifndef RV_VLBI_RECORDINGS_H
#define RV_VLBI_RECORDINGS_H

#include "vlbi/plan.h"

typedef struct {
    const rv_vdif_glance *glance;
    int station;
    int64_t shift_s; /* from --time-shift */
    bool is_used;    /* by some scan, or reported */
} rv_recording;

typedef struct {
    rv_recording *list; /* of the selected stations, and usable; release with free() */
    size_t count;
    int n_stations; /* that were given, usable or not; at most 2 */
} rv_recordings;

rv_status rv_recordings_find(rv_recordings *out, rv_vlbi_plan *plan, const rv_inputs *inputs,
                             rv_error *err);

/* Whether it holds this stream of its station's set-up. */
bool rv_recording_holds(const rv_recording *recording, const char *code, const rv_setup *setup,
                        int stream);

/* Its first and last stamps as seconds from `from`. With a rate of 0, whole seconds around them. */
void rv_recording_span(const rv_recording *recording, int64_t rate, rv_instant from,
                       double span_s[2]);

#endif
