/* Where the samples of a station's dump lie in its files.
 *
 * A file is a table of bytes [time][antenna][polarisation][real, imaginary], for the whole station
 * or for one tile. HDF5 is asked only where the rows lie, so that reading needs no lock. */
#ifndef RV_FORMATS_EDA2_DUMP_H
#define RV_FORMATS_EDA2_DUMP_H

#include "base/inputs.h"
#include "base/notes.h"
#include "obs/obs.h"

enum {
    RV_EDA2_MAX_ANTENNAS = RV_MAX_INPUTS / 2,
    RV_EDA2_SAMPLE_BYTES = 2,
    RV_EDA2_RATE_SAMPLES = 25000000,
    RV_EDA2_RATE_SECONDS = 27
};

/* Rows that are adjacent both in time and in their file. */
typedef struct {
    const char *path;
    int tile;
    rv_span samples;
    int64_t first_row;
    int64_t offset; /* of that row, or -1 if only HDF5 can read it */
} rv_eda2_run;

typedef struct {
    rv_eda2_run *runs; /* in order of tile, then time; none overlap */
    size_t n_runs, n_files;
    const char *name;  /* of the first file */
    int file_antennas; /* tile t starts at the station's antenna t * file_antennas */
    int n_pols;
    int channel; /* 0 if the files do not say */
    bool is_bare;
    double start_unix_s; /* of sample 0, which is the first; NaN if the files do not say */
    const char *cut_file;
} rv_eda2_dump;

/* By its name, or for HDF5 by its content. */
bool rv_eda2_claims(const rv_input_file *file);

/* Named files that are not HDF5 are taken as bare. The caller frees `runs`, even on failure. */
rv_status rv_eda2_index(rv_eda2_dump *dump, const rv_inputs *inputs, rv_notes *notes,
                        rv_error *err);

/* Reads the rows of `samples`, which lie in the run. Any thread may call it. */
rv_status rv_eda2_read(const rv_eda2_dump *dump, const rv_eda2_run *run, rv_span samples,
                       uint8_t *rows, rv_error *err);

#endif
