/* Complex numbers in double precision. */
#ifndef RV_BASE_PHASOR_H
#define RV_BASE_PHASOR_H

#include <complex.h>
#include <math.h>

static inline double complex rv_complex(double re, double im)
{
    union {
        double parts[2];
        double complex whole;
    } value = {{re, im}};
    return value.whole;
}

/* exp(2 pi i turns) */
static inline double complex rv_phasor(double turns)
{
    double angle = 2 * M_PI * (turns - rint(turns));
    return rv_complex(cos(angle), sin(angle));
}

/* Without the checks for infinity that C's own product makes. */
static inline double complex rv_times(double complex a, double complex b)
{
    return rv_complex(creal(a) * creal(b) - cimag(a) * cimag(b),
                      creal(a) * cimag(b) + cimag(a) * creal(b));
}

#endif
