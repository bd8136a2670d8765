/* What the simulators share: an array, a sky, noise, and the files they make. */
#ifndef RV_SIMULATE_SCENE_H
#define RV_SIMULATE_SCENE_H

#include "base/outfile.h"
#include "formats/mwa/metafits.h"
#include "simulate/simulate.h"

enum { RV_NORMAL_BITS = 12 };
#define RV_GOLDEN_ANGLE_RAD 2.39996322972865332

typedef struct {
    const rv_simulate_options *options;
    rv_site site;
    rv_metafits array; /* the one given, or one of our own */
    int64_t start_gps_s;
    rv_point_source sources[RV_MAX_SOURCES];
    int n_sources;
    double total_power; /* of the noise and all sources */
    int n_threads;

    float normal[1 << RV_NORMAL_BITS]; /* equally likely values, of unit variance */
    json_t *paths;                     /* of the files claimed so far */
} rv_scene;

/* An array of our own has `n_tiles` and lasts `duration_s`. Free the scene even on failure. */
rv_status rv_scene_init(rv_scene *scene, const rv_simulate_options *options, rv_site site,
                        int n_tiles, double duration_s, rv_error *err);

/* The same without an array or sources. */
rv_status rv_scene_init_bare(rv_scene *scene, const rv_simulate_options *options, double duration_s,
                             rv_error *err);

void rv_scene_free(rv_scene *scene);

/* Fails if the user gave any of the options for SPEAD. */
rv_status rv_scene_refuse_heaps(const rv_simulate_options *options, rv_error *err);

/* The unit vector towards each source, `offset_s` after the start. */
void rv_scene_directions(const rv_scene *scene, double offset_s, double (*enu)[3]);

/* How much later a source's wave reaches a tile than the array's centre. */
double rv_scene_delay_s(const double direction[3], const rv_mwa_tile *tile);

/* Gaussian noise of standard deviation `sigma`. `count` is a multiple of four. */
void rv_scene_noise(const rv_scene *scene, uint64_t *state, float sigma, float *out, size_t count);

/* Checks that a file of this name may be made in the directory, and appends it to `paths`. */
rv_status rv_scene_claim(rv_scene *scene, rv_error *err, const char *format, ...) RV_PRINTF(3, 4);

const char *rv_scene_path(const rv_scene *scene, size_t index);

/* Claims truth.json, makes the directory, and checks that `bytes` fit in it. */
rv_status rv_scene_begin(rv_scene *scene, double bytes, rv_error *err);

/* Makes the claimed file whose number is the schedule's `part`. It is `*file` meanwhile. */
rv_status rv_scene_write(const rv_scene *scene, const rv_schedule *schedule, rv_outfile **file,
                         rv_error *err);

/* A new object with `name` under `key`, the tile's position, and its delays at the start. */
json_t *rv_scene_describe_tile(const rv_scene *scene, int index, const char *key, const char *name);

/* Adds what all simulations record to `truth`, and writes that. */
rv_status rv_scene_end(const rv_scene *scene, json_t *truth, rv_error *err);

#endif
