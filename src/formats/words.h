/* The words and limits that schedules, set-up files and DiFX's files share. Any letter case goes.
 */
#ifndef RV_FORMATS_WORDS_H
#define RV_FORMATS_WORDS_H

#include "obs/experiment.h"

enum { RV_LAST_THREAD = 1023, RV_MAX_AXIS_OFFSET_M = 100 };
#define RV_MAX_SKY_HZ 1e13

/* The index of the row, such as " u usb upper ", that has the word, or -1. Hyphens, colons and
 * spaces in `text` do not count. */
int rv_word_row(const char *text, const char *const *rows, int n_rows);

/* DiFX's names, VEX's two axes run together, and plain English. */
bool rv_parse_mount(const char *text, rv_mount *mount);

/* R, L, X or Y. H is X, and V is Y. */
bool rv_parse_polarisation(const char *text, char *pol);

bool rv_parse_sideband(const char *text, bool *is_lower);

/* Adds a list of distinct ids and ranges to the stream's threads. Fails with RV_USAGE. */
rv_status rv_parse_threads(rv_stream *stream, const char *text, rv_error *err);

/* Whether the channel is at least 1 Hz wide, and lies between 0 and RV_MAX_SKY_HZ. */
bool rv_is_sky_band(const rv_recorded_band *channel);

/* Whether the last channel has the same stream, thread and index as an earlier one. */
bool rv_last_place_is_taken(const rv_setup *setup);

#endif
