/* DiFX's delay models. */
#ifndef RV_FORMATS_DIFX_IM_H
#define RV_FORMATS_DIFX_IM_H

#include "obs/delay_track.h"

typedef struct rv_im rv_im;

/* `path` must outlive the model. Free `*out` even on failure. */
rv_status rv_im_read(rv_im **out, const char *path, rv_error *err);

/* Copies the polynomials that touch `first` to `last`, for the station and source of these names,
 * in any letter case. If no source has the name, and the model has only one at those times, that
 * one serves. Fails with RV_INPUT, saying what the model lacks, unless they cover it all. */
rv_status rv_im_track(const rv_im *im, const char *station, const char *source, rv_instant first,
                      rv_instant last, rv_delay_track *track, rv_error *err);

/* Accepts NULL. */
void rv_im_free(rv_im *im);

#endif
