#include "obs/delay_track.h"

static const rv_delay_poly *poly_at(const rv_delay_track *track, rv_instant t)
{
    static const rv_delay_poly zero;
    int low = 0, high = track->n_polys;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(rv_seconds_from(track->polys[middle].start, t) < 0 ? &high : &low) = middle;
    }
    return track->n_polys > 0 ? &track->polys[low] : &zero;
}

double rv_delay_track_at(const rv_delay_track *track, rv_poly_quantity quantity, rv_instant t)
{
    const rv_delay_poly *poly = poly_at(track, t);
    double since_s = rv_seconds_from(poly->start, t), value = 0;
    for (int i = RV_MAX_POLY_TERMS - 1; i >= 0; i--)
        value = value * since_s + poly->terms[quantity][i];
    return value;
}

double rv_delay_track_rate(const rv_delay_track *track, rv_poly_quantity quantity, rv_instant t)
{
    const rv_delay_poly *poly = poly_at(track, t);
    double since_s = rv_seconds_from(poly->start, t), rate = 0;
    for (int i = RV_MAX_POLY_TERMS - 1; i >= 1; i--)
        rate = rate * since_s + i * poly->terms[quantity][i];
    return rate;
}
