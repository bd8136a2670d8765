/* Cold-plasma dispersion. A DM is in pc cm^-3. */
#ifndef RV_SKY_DISPERSION_H
#define RV_SKY_DISPERSION_H

/* In s MHz^2 for a DM of 1. Pulsar catalogues, PRESTO and TEMPO2 all assume this value. */
#define RV_DISPERSION_CONSTANT (1 / 2.41e-4)
#define RV_MAX_DM 1e5

/* How much later a pulse arrives at `hz` than at `reference_hz`. */
static inline double rv_dispersion_s(double dm, double hz, double reference_hz)
{
    return RV_DISPERSION_CONSTANT * 1e12 * dm * (1 / (hz * hz) - 1 / (reference_hz * reference_hz));
}

#endif
