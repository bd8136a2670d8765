/* Makes the power of a spectrum's noise exponential, with a mean of 1 at every frequency. */
#ifndef RV_SEARCH_WHITEN_H
#define RV_SEARCH_WHITEN_H

#include <stdint.h>

/* `bins` are complex. `re` and `im` get them whitened, with their phases moved to the middle of the
 * series, and with bin 0 as zero. */
void rv_whiten(const float *bins, int64_t n_bins, float *re, float *im);

#endif
