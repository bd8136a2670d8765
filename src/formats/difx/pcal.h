/* DiFX's phase-cal text: a file for each station, and a line for each integration and datastream.
 */
#ifndef RV_FORMATS_DIFX_PCAL_H
#define RV_FORMATS_DIFX_PCAL_H

#include "obs/sink.h"

#include <stdio.h>

/* A new name, in the folder of `beside`; or NULL without memory. */
char *rv_pcal_path(const char *beside, rv_instant start, const char *station);

void rv_pcal_put_header(FILE *text, rv_instant start, const char *station);

/* A line is this, then each of its bands, then a newline. */
void rv_pcal_start_line(FILE *text, const char *station, rv_instant middle, double length_s,
                        int stream, int n_bands, int n_slots);

/* `tones` ascend. They are written away from the band's edge, and the unused slots after them. */
void rv_pcal_put_band(FILE *text, const rv_tone *tones, int n_tones, int n_slots, char pol,
                      bool is_lower);

#endif
