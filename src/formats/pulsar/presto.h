/* Writing PRESTO's description of a time series. Reading is in stretch.h. */
#ifndef RV_FORMATS_PULSAR_PRESTO_H
#define RV_FORMATS_PULSAR_PRESTO_H

#include "obs/spectra.h"

/* A new text, or NULL: the .inf of these spectra at a DM, whose files are called `stem`. */
char *rv_presto_inf(const rv_spectra_facts *facts, const char *stem, double dm);

#endif
