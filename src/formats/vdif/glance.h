/* Sorts files into recordings, and says what each holds, from a little of each end. */
#ifndef RV_FORMATS_VDIF_GLANCE_H
#define RV_FORMATS_VDIF_GLANCE_H

#include "formats/vdif/header.h"

/* A file, a Mark6 set, or a FlexBuff recording. */
typedef struct {
    rv_input_file **files; /* among the inputs */
    size_t n_files;
    char *problem; /* NULL, or the message that says why it is unusable; the rest is then unset */

    rv_vdif_layout layout;
    int station;                     /* the id in its headers */
    bool threads[RV_VDIF_THREADS];   /* those that were seen */
    int64_t first_stamp, last_stamp; /* of those threads' frames, before any --time-shift */
} rv_vdif_glance;

typedef struct {
    rv_vdif_glance *recordings;
    size_t n_recordings;
} rv_vdif_glances;

/* Files that were found in a directory and hold no frames are marked as passed over, and left out.
 * Free `out` even on failure. */
rv_status rv_vdif_glance_at(rv_vdif_glances *out, const rv_inputs *inputs,
                            const rv_source_options *options, rv_error *err);

void rv_vdif_glances_free(rv_vdif_glances *glances);

#endif
