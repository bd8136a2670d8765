#include "obs/obs.h"

#include "base/arith.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

rv_status rv_obs_init(rv_obs *obs, int n_antennas, int n_pols, int n_bands, rv_error *err)
{
    obs->antennas = calloc((size_t)n_antennas, sizeof *obs->antennas);
    obs->inputs = calloc((size_t)n_antennas * (size_t)n_pols, sizeof *obs->inputs);
    obs->bands = calloc((size_t)n_bands, sizeof *obs->bands);
    if (!obs->antennas || !obs->inputs || !obs->bands)
        return rv_out_of_memory(err);

    obs->n_antennas = n_antennas;
    obs->n_pols = n_pols;
    obs->n_bands = n_bands;
    obs->telescope = "unknown";
    obs->mount = "other";
    memcpy(obs->feeds, "XY", (size_t)n_pols);
    obs->feed_angle_rad[1] = M_PI / 2;
    obs->site = (rv_site){NAN, NAN, NAN};
    obs->needs = (rv_needs){.centre = {NAN, NAN}, .n_scheduled_bands = n_bands};
    obs->dut1_s = obs->chan_width_hz = NAN;
    for (int a = 0; a < n_antennas; a++)
        obs->antennas[a] = (rv_antenna){.number = a, .enu_m = {NAN, NAN, NAN}};
    for (int b = 0; b < n_bands; b++)
        obs->bands[b] = (rv_band){b, NAN, b};
    return RV_OK;
}

rv_status rv_obs_add_span(rv_obs *obs, rv_span span, rv_error *err)
{
    rv_span *last = obs->n_spans ? &obs->spans[obs->n_spans - 1] : NULL;
    if (last && (double)(span.first - last->end) <= RV_MAX_GAP_S * rv_clock_rate_hz(&obs->clock)) {
        last->end = RV_MAX(last->end, span.end);
        return RV_OK;
    }
    if (!rv_grow(&obs->spans, (size_t)obs->n_spans, sizeof *obs->spans))
        return rv_out_of_memory(err);
    obs->spans[obs->n_spans++] = span;
    return RV_OK;
}

static int by_start(const void *a, const void *b)
{
    return RV_ORDER(((const rv_span *)a)->first, ((const rv_span *)b)->first);
}

rv_status rv_obs_add_spans(rv_obs *obs, rv_span *spans, size_t count, rv_error *err)
{
    if (count > 0)
        qsort(spans, count, sizeof *spans, by_start);
    for (size_t i = 0; i < count; i++)
        RV_TRY(rv_obs_add_span(obs, spans[i], err));
    return RV_OK;
}

rv_span rv_obs_extent(const rv_obs *obs)
{
    if (obs->n_spans == 0)
        return (rv_span){0, 0};
    return (rv_span){obs->spans[0].first, obs->spans[obs->n_spans - 1].end};
}

void rv_obs_free(rv_obs *obs)
{
    free(obs->antennas);
    free(obs->inputs);
    free(obs->bands);
    free(obs->spans);
    free(obs->needs.digital_gains);
}

static float twos_complement(int code, int bits)
{
    int sign = 1 << (bits - 1);
    return (float)((code ^ sign) - sign);
}

int rv_coding_flip(const rv_coding *coding)
{
    int n_codes = 1 << coding->bits, flip = 0;
    while (flip < n_codes && coding->levels[flip] != 0)
        flip++;
    for (int code = 0; code < n_codes; code++)
        if (flip == n_codes || coding->levels[code] != twos_complement(code ^ flip, coding->bits))
            return -1;
    int repeated = 0;
    for (int shift = 0; shift < 8; shift += coding->bits)
        repeated |= flip << shift;
    return repeated;
}

bool rv_coding_is_integer(const rv_coding *coding)
{
    for (int code = 0; code < 1 << coding->bits; code++)
        if (coding->levels[code] != rintf(coding->levels[code]))
            return false;
    return true;
}

void rv_coding_set_twos_complement(rv_coding *coding)
{
    for (int code = 0; code < 1 << coding->bits; code++)
        coding->levels[code] = twos_complement(code, coding->bits);
}
