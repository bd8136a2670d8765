/* What the targets for VLBI's text files share. */
#ifndef RV_TESTS_FUZZ_EXPERIMENT_H
#define RV_TESTS_FUZZ_EXPERIMENT_H

#include "base/notes.h"
#include "fuzz.h"
#include "obs/experiment.h"

/* Writes the input to a file, and gives that file's path. */
const char *fuzz_save(const uint8_t *data, size_t size);

/* These assert what obs/experiment.h promises. */
void fuzz_check_eop(const rv_eop_table *eop);
void fuzz_check_experiment(const rv_experiment *e);

/* Reads the input, checks the experiment, and frees it. */
void fuzz_experiment(rv_status (*read)(rv_experiment *, const char *, rv_notes *, rv_error *),
                     const uint8_t *data, size_t size);

#endif
