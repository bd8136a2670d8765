/* From spectra to rows of 16-bit samples, and the sums of those rows that dedisperse them. */
#include "kernels/vector/lanes.h"

RV_INLINE floats spectrum_part(const void *data, size_t at, bool is_float)
{
    return is_float ? load((const float *)data + at)
                    : to_floats(widen_bytes((const uint8_t *)data + at));
}

/* Four spectra share each load and store of the sums. One that is not `kept` counts for nothing. */
RV_INLINE void measure_four(const rv_measure_job *job, const int times[4], int n_kept,
                            bool is_float)
{
    const rv_raw_spectra in = job->in;
    floats totals[4] = {{0}};
    for (int c = 0; c < in.n_chans; c += LANES) {
        floats mean = FLOATS(in.means + c), gain = FLOATS(in.gains + c);
        floats sum = FLOATS(job->sums + c), squares = FLOATS(job->squares + c);
        floats pairs = FLOATS(job->pairs + c), before = {0};
        words is_chan = lane_numbers < in.n_chans - c;
        RV_UNROLL
        for (int i = 0; i < n_kept; i++) {
            size_t at = (size_t)times[i] * (size_t)in.n_chans + (size_t)c;
            floats x = spectrum_part(in.data, at, is_float) - mean;
            sum += x;
            squares = fused(x, x, squares);
            pairs = i % 2 ? fused(x, before, pairs) : pairs;
            before = x;
            totals[i] = fused(x, where(is_chan, gain), totals[i]);
        }
        FLOATS(job->sums + c) = sum;
        FLOATS(job->squares + c) = squares;
        FLOATS(job->pairs + c) = pairs;
    }
    for (int i = 0; i < n_kept; i++)
        job->totals[times[i]] = total(totals[i]);
}

RV_INLINE void measure_spectra(const rv_measure_job *job, bool is_float)
{
    int times[4], n_kept = 0;
    memset(job->sums, 0, (size_t)job->in.n_chans * sizeof *job->sums);
    memset(job->squares, 0, (size_t)job->in.n_chans * sizeof *job->squares);
    memset(job->pairs, 0, (size_t)job->in.n_chans * sizeof *job->pairs);
    for (int t = 0; t < job->in.n_times; t++) {
        job->totals[t] = 0;
        times[n_kept] = t;
        n_kept += job->in.keeps[t] > 0;
        if (n_kept == 4) {
            measure_four(job, times, 4, is_float);
            n_kept = 0;
        }
    }
    for (int i = 0; i < n_kept; i++)
        measure_four(job, (int[4]){times[i]}, 1, is_float);
}

/* A lone channel has its times side by side. */
static void measure_series(const rv_measure_job *job)
{
    const rv_raw_spectra *in = &job->in;
    floats sum = {0}, squares = {0};
    for (int t = 0; t < in->n_times; t += LANES) {
        floats x = where((FLOATS(in->keeps + t) > 0) & (lane_numbers < in->n_times - t),
                         spectrum_part(in->data, (size_t)t, in->is_float) - *in->means);
        sum += x;
        squares = fused(x, x, squares);
        FLOATS(job->totals + t) = x * *in->gains;
    }
    *job->sums = total(sum);
    *job->squares = total(squares);
    *job->pairs = 0;
}

static void measure(const rv_measure_job *job)
{
    if (job->in.n_chans == 1)
        measure_series(job);
    else if (job->in.is_float)
        measure_spectra(job, true);
    else
        measure_spectra(job, false);
}

RV_INLINE void put_normalised(const rv_normalise_job *job, int i, int t, floats x, floats common,
                              floats keep, bool is_float)
{
    float gain = job->in.gains[job->first_chan + i];
    floats v = fused(x - job->in.means[job->first_chan + i], all(gain), common);
    v = fused(v, keep, FLOATS(job->dither + job->dither_from[i] + t));
    if (is_float)
        v = larger(smaller(v, all(INT16_MAX)), all(INT16_MIN));
    put_shorts(job->rows + (size_t)i * job->stride + t, nearest(v));
}

/* A cache line of each spectrum is turned at a time. */
RV_INLINE void normalise_spectra(const rv_normalise_job *shared, bool is_float)
{
    enum { LINE = 64, AHEAD = 48 };
    const rv_normalise_job job = *shared;
    const int each = is_float ? 1 : 4, line_chans = LINE / 4 * each;
    const size_t size = is_float ? sizeof(float) : 1, stride = (size_t)job.in.n_chans * size;
    for (int line = 0; line < job.n_chans; line += line_chans) {
        for (int t = 0; t < job.in.n_times; t += LANES) {
            const uint8_t *rows = (const uint8_t *)job.in.data + (size_t)t * stride +
                                  (size_t)(job.first_chan + line) * size;
            floats common = -FLOATS(job.common + t), keep = FLOATS(job.in.keeps + t);
            int n = RV_MIN(line_chans, job.n_chans - line);
            words v[LINE / 4];
            for (size_t i = 0; i < LANES; i++)
                __builtin_prefetch(rows + (i + AHEAD) * stride, 0, 2);
            for (int word = 0; word * each < n; word += LANES)
                turn(rows + 4 * (size_t)word, stride, v + word);
            for (int i = 0; is_float && i < n; i++)
                put_normalised(&job, line + i, t, (floats)v[i], common, keep, true);
            for (int i = 0; !is_float && i < n; i += 4) {
                RV_UNROLL
                for (int k = 0; k < 4; k++)
                    if (i + k < n)
                        put_normalised(&job, line + i + k, t, to_floats(v[i / 4] >> 8 * k & 255),
                                       common, keep, false);
            }
        }
    }
}

static void normalise(const rv_normalise_job *job)
{
    const rv_raw_spectra *in = &job->in;
    for (int t = 0; in->n_chans == 1 && t < in->n_times; t += LANES)
        put_normalised(job, 0, t, spectrum_part(in->data, (size_t)t, in->is_float),
                       -FLOATS(job->common + t), FLOATS(in->keeps + t), true);
    if (in->n_chans > 1 && in->is_float)
        normalise_spectra(job, true);
    else if (in->n_chans > 1)
        normalise_spectra(job, false);
    for (int i = 0; i < job->n_chans; i++)
        if (in->gains[job->first_chan + i] == 0)
            memset(job->rows + (size_t)i * job->stride, 0, (size_t)in->n_times * sizeof *job->rows);
}

static void halve(const int16_t *in, size_t n_out, int16_t *out)
{
    for (size_t t = 0; t < n_out; t += LANES) {
        words pairs = WORDS(in + 2 * t);
        words sums = ((words)((naturals)pairs << 16) >> 16) + (pairs >> 16);
        put_shorts(out + t, nearest(to_floats(sums) * (float)M_SQRT1_2));
    }
}

RV_INLINE void add_some_rows(const rv_add_job *job, const rv_row_sum *s, int n_from)
{
    const int16_t *from[RV_MAX_ADDED];
    int16_t *to = job->to + s->to;
    RV_UNROLL
    for (int i = 0; i < n_from; i++)
        from[i] = job->from + s->from[i];
    for (ptrdiff_t t = 0, end = job->n_times + s->extra; t < end; t += RV_RUN) {
        RV_UNROLL
        for (ptrdiff_t k = t; k < t + RV_RUN; k += 2 * (ptrdiff_t)LANES) {
            shorts sum = SHORTS(from[0] + k);
            RV_UNROLL
            for (int i = 1; i < n_from; i++)
                sum = add_held(sum, SHORTS(from[i] + k));
            SHORTS(to + k) = sum;
        }
    }
}

static void add_rows(const rv_add_job *job)
{
    for (const rv_row_sum *s = job->sums; s < job->sums + job->n_sums; s++) {
        switch (s->n_from) {
        case 1: add_some_rows(job, s, 1); break;
        case 2: add_some_rows(job, s, 2); break;
        case 3: add_some_rows(job, s, 3); break;
        default: add_some_rows(job, s, 4);
        }
    }
}
