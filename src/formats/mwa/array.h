/* What both generations of voltages take from the metafits, or do without. */
#ifndef RV_FORMATS_MWA_ARRAY_H
#define RV_FORMATS_MWA_ARRAY_H

#include "formats/mwa/metafits.h"

typedef struct {
    char *path; /* of the metafits; NULL if there is none */
    rv_metafits meta;
    char remedy[128];
} rv_mwa_array;

/* Reads the metafits `named`. If that is NULL, reads any that lies near `data_path`, unless that
 * is NULL too. Start from a zeroed `array`, and free it even on failure. */
rv_status rv_mwa_array_load(rv_mwa_array *array, const char *named, const char *data_path,
                            int64_t obsid, rv_error *err);

void rv_mwa_array_free(rv_mwa_array *array);

/* Fails if there is a metafits, and the file `data_path` cannot be of its observation. */
rv_status rv_mwa_array_check(const rv_mwa_array *array, const char *data_path, int64_t obsid,
                             int channel, rv_error *err);

/* Warns if there is a metafits, and its schedule does not hold the second `gps_s`. */
bool rv_mwa_array_check_time(const rv_mwa_array *array, const char *data_path, int64_t gps_s,
                             rv_notes *notes);

/* Starts `obs` with the site, the tiles, their cables, the bands marked in `has_channel` and what
 * they need. Without a metafits there are `n_tiles`, which have no names. Positions, loss groups,
 * frequencies and all that concerns samples are left to the caller. `array` must outlive `obs`. */
rv_status rv_mwa_array_describe(rv_mwa_array *array, int64_t obsid, int n_tiles,
                                const bool has_channel[RV_MWA_CHANNELS], rv_obs *obs,
                                rv_error *err);

/* Adds "obsid" and "metafits" to the facts of `inspect`. */
void rv_mwa_array_add_facts(const rv_mwa_array *array, const rv_obs *obs, json_t *facts);

#endif
