/* Transforms and multiplies one band of a unit, a batch of segments at a time. */
#ifndef RV_VLBI_ON_CPU_H
#define RV_VLBI_ON_CPU_H

#include "vlbi/tones.h"

typedef struct rv_fx_cpu rv_fx_cpu;

/* One that does not multiply can only fold tones. */
size_t rv_fx_cpu_bytes(int n_inputs, int n_chans, bool multiplies);

/* Each thread needs its own. NULL without memory. Not thread-safe, as FFTW's planner is not. */
rv_fx_cpu *rv_fx_cpu_new(const rv_fx *kernels, int n_inputs, int n_chans, bool multiplies);

/* Replaces `sums`. `folders` is NULL, or has one for each of the band's inputs. */
void rv_fx_cpu_run(rv_fx_cpu *c, const rv_fx_band *band, rv_folder *folders, float *sums);

/* Only transforms: some segments of one input, at most RV_FX_LEAST_BATCH. Gives their spectra, in
 * groups and `*stride` floats apart, until the next call. */
enum { RV_FX_LEAST_BATCH = 4 };
const float *rv_fx_cpu_spectra(rv_fx_cpu *c, const rv_fx_band *band, int input, rv_span segments,
                               size_t *stride);

/* Accepts NULL. */
void rv_fx_cpu_free(rv_fx_cpu *c);

#endif
