#include "search/templates.h"

#include "base/phasor.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

/* A steady tone half-way between bins keeps 94% of its power within 3 on each side. */
int rv_template_reach(int index)
{
    int drift = RV_DRIFT_STEP * index;
    return drift / 2 + 3 + (int)sqrt(drift);
}

/* Tap q of kind h is the integral of exp(i pi drift u^2) cos(2 pi (q + h / 2) u), for |u| below
 * 1/2. `sums` has one for each half bin. */
static void make_template(int index, double complex *sums, float *taps)
{
    const int n = 2 * rv_template_reach(index), n_steps = 4 * n + 64;
    double norms[2] = {0};
    for (int i = 0; i < n; i++)
        sums[i] = 0;
    for (int step = 0; step < n_steps; step++) {
        double u = (step + 0.5) / (2 * n_steps), twice = 2 * cos(M_PI * u), before = twice / 2,
               now = 1;
        double complex chirp = rv_phasor(RV_DRIFT_STEP * index * u * u / 2);
        for (int i = 0; i < n; i++) {
            double next = twice * now - before;
            sums[i] += chirp * now;
            before = now;
            now = next;
        }
    }
    for (int i = 0; i < n; i++)
        norms[i % 2] += (i ? 2 : 1) * pow(cabs(sums[i]), 2);
    for (int i = 0; i < n; i++) {
        double complex tap =
            sums[i] / sqrt(norms[i % 2]) / (i ? 1 : 2); /* the middle bin comes twice */
        *taps++ = (float)creal(tap);
        *taps++ = (float)cimag(tap);
    }
}

rv_status rv_templates_make(rv_templates *t, int most_drift, rv_error *err)
{
    int n = rv_template_count(most_drift), reach = rv_template_reach(n - 1);
    *t = (rv_templates){n, reach, calloc((size_t)n * (size_t)reach * 4, sizeof *t->taps),
                        calloc((size_t)n, sizeof *t->reaches)};
    double complex *sums = calloc(2 * (size_t)reach, sizeof *sums);
    bool is_ready = t->taps && t->reaches && sums;
    for (int j = 0; is_ready && j < n; j++) {
        t->reaches[j] = rv_template_reach(j);
        make_template(j, sums, t->taps + (ptrdiff_t)j * reach * 4);
    }
    free(sums);
    return is_ready ? RV_OK : rv_out_of_memory(err);
}

void rv_templates_free(rv_templates *t)
{
    free(t->taps);
    free(t->reaches);
}
