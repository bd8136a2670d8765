/* What `search` and `fold` share. */
#ifndef RV_CLI_SPECTRA_H
#define RV_CLI_SPECTRA_H

#include "cli/options.h"
#include "pipeline/observed.h"

typedef struct {
    rv_spectra_options *options;
    cli_source source; /* only its names */
    bool json, overwrite;
} cli_spectra;

/* Its input is a cli_spectra. */
extern const struct argp cli_spectra_argp;

#endif
