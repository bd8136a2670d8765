/* Writing the header of a SIGPROC filterbank. Reading is in stretch.h. */
#ifndef RV_FORMATS_PULSAR_SIGPROC_H
#define RV_FORMATS_PULSAR_SIGPROC_H

#include "obs/spectra.h"

#include <stddef.h>

enum { RV_SIGPROC_HEADER_BYTES = 512 };

/* Gives its length. It does not say how many samples follow. */
size_t rv_sigproc_header(char out[RV_SIGPROC_HEADER_BYTES], const rv_spectra_facts *facts,
                         const rv_beam_axes *beams, int beam);

#endif
