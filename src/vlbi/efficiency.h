/* How much of a weak correlation a sampler keeps, found from the power that it gives. */
#ifndef RV_VLBI_EFFICIENCY_H
#define RV_VLBI_EFFICIENCY_H

#include "obs/obs.h"

enum { RV_EFFICIENCY_STEPS = 192 };

/* For Gaussian noise of rising strength, and evenly spaced thresholds. */
typedef struct {
    double mean_squares[RV_EFFICIENCY_STEPS]; /* of a whole sample, real or complex */
    double factors[RV_EFFICIENCY_STEPS];
} rv_efficiency;

void rv_efficiency_init(rv_efficiency *table, const rv_coding *coding);

/* A measured coefficient is the true one times this factor of each input. */
double rv_efficiency_at(const rv_efficiency *table, double mean_square);

#endif
