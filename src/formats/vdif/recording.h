/* The source's state, shared by the files of this folder: open.c, stations.c, read.c, report.c. */
#ifndef RV_FORMATS_VDIF_RECORDING_H
#define RV_FORMATS_VDIF_RECORDING_H

#include "formats/vdif/scan.h"

typedef struct {
    rv_vdif_file scanned;
    const rv_input_file *input; /* its first file */
    int station;
    int *antennas; /* for each of its threads, or -1 for one with no frames */
} rv_vdif_part;

/* One thread of one station. */
typedef struct {
    int station, thread;
    int frame_samples;
    int64_t shift_s;      /* added to its time stamps */
    rv_vdif_range extent; /* before that shift */
    bool used;
} rv_vdif_antenna;

typedef struct {
    rv_source base;
    rv_vdif_volumes volumes;
    rv_vdif_part *parts; /* those that hold frames */
    size_t n_parts;
    rv_vdif_antenna *antennas;
    int n_antennas, n_used;

    rv_vdif_layout layout; /* common to all, except for n_samples */
    int min_frame_samples;
    size_t walk_bytes;
    bool skims;

    /* Samples in a second. If the data do not say, any number that keeps their seconds apart. */
    int64_t rate;
    const char *rate_origin; /* NULL if they do not */
} rv_vdif_recording;

/* The sample at which the antenna's frame with this stamp starts. */
static inline int64_t rv_vdif_sample_of(const rv_vdif_recording *rec,
                                        const rv_vdif_antenna *antenna, int64_t stamp)
{
    int64_t second =
        rv_vdif_stamp_second(stamp) + antenna->shift_s - rec->base.obs.clock.epoch_gps_s;
    return second * rec->rate + (int64_t)rv_vdif_stamp_frame(stamp) * antenna->frame_samples;
}

static inline rv_span rv_vdif_span_of(const rv_vdif_recording *rec, const rv_vdif_antenna *antenna,
                                      rv_vdif_range range)
{
    return (rv_span){rv_vdif_sample_of(rec, antenna, range.first),
                     rv_vdif_sample_of(rec, antenna, range.last) + antenna->frame_samples};
}

/* stations.c: groups the files into stations, and starts the observation with their threads as
 * its antennas and `n_bands` bands. */
rv_status rv_vdif_find_antennas(rv_vdif_recording *rec, const rv_source_options *options,
                                int n_bands, rv_notes *notes, rv_error *err);

/* read.c */
size_t rv_vdif_block_bytes(const rv_source *source, int64_t n_samples);
rv_status rv_vdif_read(const rv_source *source, int band, rv_span samples, rv_block *block,
                       rv_error *err);

/* report.c */
void rv_vdif_describe(const rv_source *source, json_t *facts, rv_gap_list *gaps);
void rv_vdif_warn_of_faults(const rv_vdif_file *file, const rv_source_options *options,
                            rv_notes *notes);

/* Fails, naming the odd ones, if the antennas in use fall into groups that share no time. */
rv_status rv_vdif_check_clocks(const rv_vdif_recording *rec, rv_error *err);

#endif
