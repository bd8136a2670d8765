/* Checks the kernels of beams, searches and folds against plain C. */
#ifndef RV_KERNELS_CHECK_PULSAR_H
#define RV_KERNELS_CHECK_PULSAR_H

#include "kernels/gpu/devices.h"
#include "kernels/runner.h"

enum { RV_N_PULSAR_CHECKS = 5 };
extern const char *const rv_pulsar_check_names[RV_N_PULSAR_CHECKS];

/* Gives RV_DIFFERENT and says where if they disagree on any of `n_trials` seeded inputs. `device`
 * is as for a runner. */
rv_status rv_check_pulsar(const rv_kernels *set, int device, int which, uint64_t seed, int n_trials,
                          rv_error *err);

/* A quick check of each GPU, for the start of a job. A wrong answer is a failure of the device. */
rv_status rv_check_pulsar_devices(const rv_devices *devices, rv_error *err);

#endif
