/* How unlikely noise is to give something. Chances are natural logarithms, since they may be tiny.
 */
#ifndef RV_BASE_CHANCE_H
#define RV_BASE_CHANCE_H

/* That a Gaussian of unit variance lies above `sigma`; and the inverse, from -8 up. */
double rv_log_gaussian_tail(double sigma);
double rv_sigma_of(double log_chance);

/* That the sum of `n` exponential powers of unit mean lies above `power`. */
double rv_log_power_tail(double power, int n);

/* That it happens at least once in `n_trials`. */
double rv_log_any_of(double log_chance, double n_trials);

#endif
