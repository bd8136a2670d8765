/* Plain C, which defines the answers of kernels/pulsar.h. */
#include "kernels/sets.h"

#include "base/arith.h"

#include <complex.h>
#include <math.h>
#include <string.h>

static float complex sample_at(const rv_beam_job *job, const uint8_t *at)
{
    float parts[2] = {0};
    if (job->sample_bytes == sizeof parts)
        memcpy(parts, at, sizeof parts);
    for (int i = 0; job->sample_bytes == 2 && i < 2; i++)
        parts[i] = (int8_t)(at[i] ^ job->flip);
    for (int i = 0; job->sample_bytes == 1 && i < 2; i++)
        parts[i] = (float)((((*at ^ job->flip) >> 4 * i & 15) ^ 8) - 8);
    return parts[0] + parts[1] * I;
}

static void correct_voltages(const rv_beam_job *job, size_t term, size_t t, float complex *out)
{
    size_t n = (size_t)job->n_antennas;
    const uint8_t *row = job->data + term * job->chan_stride + t * job->time_stride;
    const float *f = job->factors + term * n * (job->mixes ? 8 : 4);
    for (size_t i = 0; i < 2 * n; i++) {
        const float *own = f + i % 2 * 2 * n + i / 2;
        out[i] = (own[0] + own[n] * I) * sample_at(job, row + job->offsets[i]);
        if (job->mixes)
            out[i] += (own[4 * n] + own[5 * n] * I) * sample_at(job, row + job->offsets[i ^ 1]);
    }
}

static void add_stokes(float stokes[4], float complex x, float complex y)
{
    float xx = crealf(x * conjf(x)), yy = crealf(y * conjf(y));
    stokes[0] += xx + yy;
    stokes[1] += xx - yy;
    stokes[2] += 2 * crealf(x * conjf(y));
    stokes[3] += 2 * cimagf(x * conjf(y));
}

static void one_beam(const rv_beam_job *job, size_t term, int beam, const float complex *v,
                     float stokes[4])
{
    size_t n = (size_t)job->n_antennas, n_turns = (size_t)RV_MAX(job->n_tied - 1, 0) * n;
    float complex x = 0, y = 0;
    for (size_t a = 0; a < n; a++) {
        size_t at = 2 * term * n_turns + (size_t)(beam - 1) * n + a;
        float complex turn =
            beam > 0 && beam < job->n_tied ? job->turns[at] + job->turns[at + n_turns] * I : 1;
        x += turn * v[2 * a];
        y += turn * v[2 * a + 1];
        if (beam >= job->n_tied)
            add_stokes(stokes, v[2 * a], v[2 * a + 1]);
    }
    if (beam < job->n_tied)
        add_stokes(stokes, x, y);
}

static void beams(const rv_beam_job *job)
{
    size_t average = (size_t)job->average, n_chans = (size_t)job->n_terms / average;
    for (size_t term = 0; term < (size_t)job->n_terms; term++) {
        for (size_t t = 0; t < (size_t)job->n_times; t++) {
            float *out = job->powers + term / average * job->power_stride + t;
            correct_voltages(job, term, t, job->scratch);
            for (int beam = 0; beam < job->n_beams; beam++) {
                float stokes[4] = {0};
                one_beam(job, term, beam, job->scratch, stokes);
                for (int s = 0; s < job->n_stokes; s++, out += n_chans * job->power_stride)
                    *out = (term % average ? *out : 0) + stokes[s];
            }
        }
    }
}

static int16_t held(float value)
{
    return (int16_t)lrintf(fmaxf(fminf(value, INT16_MAX), INT16_MIN));
}

static void add_rows(const rv_add_job *job)
{
    for (const rv_row_sum *s = job->sums; s < job->sums + job->n_sums; s++) {
        for (int t = 0; t < job->n_times + s->extra; t++) {
            int64_t sum = 0;
            for (int i = 0; i < s->n_from; i++)
                sum = rv_clamp(sum + job->from[s->from[i] + t], INT16_MIN, INT16_MAX);
            job->to[s->to + t] = (int16_t)sum;
        }
    }
}

static float with_place(float value, int place)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits & ~(uint32_t)RV_PLACE_MASK) | (uint32_t)place;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

/* `x` has its tail before it. */
static float search_level(const rv_boxcar_job *job, const float *x, int level, float scale,
                          float *peaks)
{
    float power = 0;
    for (int p = 0; p < job->n_times >> level; p++) {
        float sum = 0, *peak = &peaks[p / RV_BOXCAR_CELL];
        *peak = p % RV_BOXCAR_CELL ? *peak : 0;
        for (int w = 1; w <= RV_MIN(RV_BOXCAR_WIDEST, job->widest >> level); w++) {
            sum += x[p + 1 - w];
            if (level == 0 || w >= RV_BOXCAR_NARROWEST)
                *peak = fmaxf(*peak, with_place(sum * scale / sqrtf((float)w),
                                                RV_BOXCAR_CELL * w + p % RV_BOXCAR_CELL));
        }
        power += fminf(x[p] * scale * x[p] * scale, RV_BOXCAR_CLIP);
    }
    return power;
}

static void boxcars(const rv_boxcar_job *job)
{
    float *x = job->scratch + RV_BOXCAR_TAIL, *peaks = job->peaks;
    for (int r = 0; r < job->n_rows; r++) {
        const rv_boxcar_row *row = &job->rows[r];
        const int16_t *series = job->series + (size_t)r * job->stride;
        for (int t = 0; t < job->n_times; t++)
            x[t] = t >= row->first && t < row->end ? (float)series[t] - row->mean : 0;
        for (int level = 0, n = job->n_times; level < job->n_levels; level++, n /= 2) {
            memcpy(job->scratch, row->tails[level], sizeof *row->tails);
            job->outcomes[r].powers[level] = search_level(job, x, level, row->scales[level], peaks);
            memcpy(job->outcomes[r].tails[level], job->scratch + n, sizeof *row->tails);
            peaks += rv_boxcar_cells(n, 1);
            for (size_t p = 0; p < (size_t)n / 2; p++)
                x[p] = x[2 * p] + x[2 * p + 1];
        }
    }
}

static void drifts(const rv_drift_job *job)
{
    for (int j = 1 - job->n_templates; j < job->n_templates; j++) {
        int index = j < 0 ? -j : j;
        for (int column = 0; column < 2 * job->n_bins; column++) {
            int64_t k = job->first_bin + column / 2, h = column % 2;
            const float *tap = job->taps + (int64_t)index * job->reach * 4 + 2 * h;
            float complex sum = 0;
            for (int q = 0; q < job->reaches[index]; q++, tap += 4)
                sum += (tap[0] + (j < 0 ? tap[1] : -tap[1]) * I) *
                       (job->re[k + h + q] + job->re[k - q] +
                        (job->im[k + h + q] + job->im[k - q]) * I);
            job->powers[j * job->stride + column] = crealf(sum * conjf(sum));
        }
    }
}

static float harmonic_sum(const rv_harmonic_job *job, int row, int64_t column, int stage)
{
    float sum = 0;
    for (int m = RV_MAX_HARMONICS; m > 0; m -= RV_MAX_HARMONICS >> stage)
        sum += job->planes[m - 1][rv_sixteenths(row, m) * job->strides[m - 1] +
                                  rv_sixteenths(column, m) - job->first_columns[m - 1]];
    return sum;
}

static void harmonics(const rv_harmonic_job *job)
{
    float *peak = job->peaks;
    for (int row = 1 - job->n_templates; row < job->n_templates; row++) {
        for (int64_t cell = job->first_cell; cell < job->first_cell + job->n_cells; cell++) {
            for (int stage = 0; stage < job->n_stages; stage++, peak++) {
                *peak = 0;
                for (int i = 0; i < RV_HARMONIC_CELL; i++) {
                    int64_t column = cell * RV_HARMONIC_CELL + i;
                    if (column >= job->least * (1 << stage))
                        *peak = fmaxf(*peak, with_place(harmonic_sum(job, row, column, stage), i));
                }
            }
        }
    }
}

static void fold(const rv_fold_job *job)
{
    size_t n = (size_t)job->n_subbands;
    for (size_t t = 0; t < (size_t)job->n_times; t++) {
        for (size_t s = 0; s < n; s++) {
            float x = job->rows[s * job->stride + t], share = job->shares ? job->shares[t] : 0;
            job->sums[(size_t)job->bins[t] * n + s] += (1 - share) * x;
            if (job->shares)
                job->sums[(size_t)job->nexts[t] * n + s] += share * x;
        }
    }
}

static float offset_value(const rv_raw_spectra *in, int t, int chan)
{
    size_t at = (size_t)t * (size_t)in->n_chans + (size_t)chan;
    return (in->is_float ? ((const float *)in->data)[at] : (float)((const uint8_t *)in->data)[at]) -
           in->means[chan];
}

static void measure(const rv_measure_job *job)
{
    const rv_raw_spectra *in = &job->in;
    memset(job->sums, 0, (size_t)in->n_chans * sizeof *job->sums);
    memset(job->squares, 0, (size_t)in->n_chans * sizeof *job->squares);
    memset(job->pairs, 0, (size_t)in->n_chans * sizeof *job->pairs);
    for (int t = 0, kept[4], n_kept = 0; t < in->n_times; t++) {
        job->totals[t] = 0;
        if (in->keeps[t] <= 0)
            continue;
        kept[n_kept++ % 4] = t;
        for (int c = 0; c < in->n_chans; c++) {
            float x = offset_value(in, t, c);
            job->sums[c] += x;
            job->squares[c] += x * x;
            job->totals[t] += x * in->gains[c];
            for (int i = 0; i < 4 && n_kept % 4 == 0 && in->n_chans > 1; i += 2)
                job->pairs[c] += offset_value(in, kept[i], c) * offset_value(in, kept[i + 1], c);
        }
    }
}

static void normalise(const rv_normalise_job *job)
{
    const rv_raw_spectra *in = &job->in;
    for (int i = 0, c = job->first_chan; i < job->n_chans; i++, c++)
        for (int t = 0; t < in->n_times; t++)
            job->rows[(size_t)i * job->stride + (size_t)t] =
                held(in->gains[c] == 0
                         ? 0
                         : (offset_value(in, t, c) * in->gains[c] - job->common[t]) * in->keeps[t] +
                               job->dither[job->dither_from[i] + t]);
}

static void halve(const int16_t *in, size_t n_out, int16_t *out)
{
    for (size_t t = 0; t < n_out; t++)
        out[t] = held((float)(in[2 * t] + in[2 * t + 1]) * (float)M_SQRT1_2);
}

static rv_trimmed_sums moments(const int16_t *series, int count, float centre, float reach)
{
    rv_trimmed_sums m = {0};
    for (int t = 0; t < count; t++) {
        float x = (float)series[t] - centre;
        if (series[t] != 0 && fabsf(x) <= reach)
            m = (rv_trimmed_sums){m.count + 1, m.sum + x, m.squares + (double)x * x};
    }
    return m;
}

static void stack(const float *rows, const int *starts, int n_rows, int count, float *out)
{
    for (int i = 0; i < count; i++) {
        out[i] = 0;
        for (int r = 0; r < n_rows; r++)
            out[i] += rows[starts[r] + i];
    }
}

static float best_window(const float *totals, int n_bins, const int *widths, const float *scales,
                         int n_widths)
{
    float best = 0;
    for (int k = 0; k < n_widths; k++)
        for (int i = 0; i < n_bins; i++)
            best = fmaxf(best, (totals[i + widths[k]] - totals[i]) * scales[k]);
    return best;
}

const rv_pulsar_steps rv_pulsar_c = {beams,   add_rows,  boxcars, drifts,  harmonics, fold,
                                     measure, normalise, halve,   moments, stack,     best_window};
