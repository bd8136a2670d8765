/* The kernel checks of `revis selftest`, without the libraries that the rest of revis needs, so
 * that they can be cross-compiled. Prints "SET: CASE: ok" for each that passes. */
#include "kernels/check.h"
#include "kernels/check_fx.h"
#include "kernels/check_gridding.h"
#include "kernels/check_pulsar.h"

#include <stdio.h>

enum { SEED = 1, N_TRIALS = 16 };

static int report(const rv_kernels *set, const char *name, rv_status st, const rv_error *err)
{
    printf("%s: %s: %s\n", set->name, name, st == RV_OK ? "ok" : err->text);
    return st != RV_OK;
}

int main(void)
{
    int n_failed = 0;
    rv_error err;
    for (const rv_kernels *const *set = rv_kernel_sets; *set != &rv_kernels_c; set++) {
        if (!(*set)->runs_here())
            continue;
        for (int i = 0; i < RV_N_KERNEL_CASES; i++)
            n_failed +=
                report(*set, rv_kernel_cases[i].name,
                       rv_check_multiply(*set, &rv_kernel_cases[i], SEED, N_TRIALS, &err), &err);
        n_failed += report(*set, "output", rv_check_gather(*set, SEED, N_TRIALS, &err), &err);
        n_failed += report(*set, "gridding", rv_check_gridding(*set, SEED, N_TRIALS, &err), &err);
        n_failed += report(*set, "VLBI", rv_check_fx(*set, SEED, N_TRIALS, &err), &err);
        for (int i = 0; i < RV_N_PULSAR_CHECKS; i++)
            n_failed += report(*set, rv_pulsar_check_names[i],
                               rv_check_pulsar(*set, RV_ON_CPU, i, SEED, N_TRIALS, &err), &err);
    }
    return n_failed > 0;
}
