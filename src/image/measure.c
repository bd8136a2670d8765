#include "image/measure.h"

#include "base/notes.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>

/* Near its peak the function is 1 - 2 pi^2 <(u l + v m)^2>, so the beam is longest where the
 * baselines are shortest. */
rv_beam rv_beam_of(const rv_moments *m)
{
    double mean = (m->uu + m->vv) / 2, spread = hypot((m->uu - m->vv) / 2, m->uv);
    if (!(mean - spread > 1e-9 * mean))
        return (rv_beam){0};
    double factor = sqrt(2 * M_LN2 * m->weight) / M_PI;
    return (rv_beam){factor / sqrt(mean - spread), factor / sqrt(mean + spread),
                     atan2(-2 * m->uv, m->uu - m->vv) / 2};
}

/* The top of the parabola through three values, in pixels from the middle one. */
static double summit(const float *middle, ptrdiff_t stride)
{
    double bend = 2.0 * *middle - middle[-stride] - middle[stride];
    return bend > 0 ? (middle[stride] - middle[-stride]) / (2 * bend) : 0;
}

static json_t *describe_peak(const rv_cube_shape *shape, const float *image, size_t place)
{
    int size = shape->size, x = (int)(place % (size_t)size), y = (int)(place / (size_t)size);
    double l = size / 2.0 - x - (x > 0 && x < size - 1 ? summit(image + place, 1) : 0);
    double m = y - size / 2.0 + (y > 0 && y < size - 1 ? summit(image + place, size) : 0);
    l *= shape->scale_rad;
    m *= shape->scale_rad;
    double n = sqrt(fmax(1 - l * l - m * m, 0)), dec0 = shape->centre.dec_rad;
    double ahead = n * cos(dec0) - m * sin(dec0), up = n * sin(dec0) + m * cos(dec0);
    return json_pack("{so si si sf sf}", "value", rv_json_real(image[place]), "x", x, "y", y,
                     "ra_deg", eraAnp(shape->centre.ra_rad + atan2(l, ahead)) * ERFA_DR2D,
                     "dec_deg", atan2(up, hypot(l, ahead)) * ERFA_DR2D);
}

json_t *rv_measure(const rv_cube_shape *shape, const float *image)
{
    size_t n_pixels = (size_t)shape->size * (size_t)shape->size, n_seen = 0, place = 0;
    double squares = 0;
    float peak = -INFINITY;
    for (size_t i = 0; i < n_pixels; i++) {
        if (isnan(image[i]))
            continue;
        n_seen++;
        squares += (double)image[i] * image[i];
        if (image[i] > peak)
            peak = image[place = i];
    }
    return json_pack("{so so}", "peak", describe_peak(shape, image, place), "rms",
                     rv_json_real(sqrt(squares / (double)n_seen)));
}
