/* Beams. The lanes are adjacent times, so a weight is one number and no sum crosses lanes. Packed
 * samples are turned a word at a time, and each input's bits are then shifted out of its word. */
#include "kernels/vector/lanes.h"

enum { BEAMS_AT_ONCE = LANES == 8 ? 2 : 4, VECTOR_BYTES = 4 * LANES };

typedef struct {
    floats x_re, x_im, y_re, y_im;
} voltages;

typedef struct {
    const rv_beam_job *job;
    size_t span; /* of a time's inputs, in whole vectors; 0 if they are too far apart to turn */

    words *turned;   /* [word of the span], or else [input][re, im] */
    voltages *panel; /* [antenna] */
    uint8_t *tail;   /* the last times, if they are fewer than the lanes */
    uint32_t *
        starts; /* [input]: the byte of the scratch from which its sample is the top of each word */
} beam_work;

static beam_work lay_out_beams(const rv_beam_job *job)
{
    size_t n = (size_t)job->n_antennas, size = (size_t)job->sample_bytes, span = 0;
    bool are_whole = size < 4;
    for (size_t i = 0; i < 2 * n; i++) {
        span = RV_MAX(span, job->offsets[i] / VECTOR_BYTES * VECTOR_BYTES + VECTOR_BYTES);
        are_whole &= (job->offsets[i] & (size - 1)) == 0;
    }
    beam_work w = {job, are_whole && span <= 16 * n + VECTOR_BYTES ? span : 0,
                   .turned = (words *)job->scratch + 1};
    w.panel = (voltages *)(w.turned + 4 * n + LANES);
    w.tail = (uint8_t *)(w.panel + n);
    w.starts = (uint32_t *)(void *)(w.tail + LANES * (16 * n + VECTOR_BYTES));
    for (size_t i = 0; i < 2 * n; i++)
        w.starts[i] = (uint32_t)(job->offsets[i] / 4 * VECTOR_BYTES + job->offsets[i] % 4 + size +
                                 VECTOR_BYTES - 4);
    return w;
}

static void turn_times(const beam_work *w, size_t at, int n_times, size_t ahead)
{
    const uint8_t *rows = w->job->data + at;
    size_t stride = w->job->time_stride;
    const words flip = (words){0} + (int32_t)((uint32_t)w->job->flip * 0x01010101u);
    if (n_times < LANES) {
        memset(w->tail, 0, LANES * w->span);
        for (size_t t = 0; t < (size_t)n_times; t++)
            memcpy(w->tail + t * w->span, rows + t * stride, w->span);
        rows = w->tail;
        stride = w->span;
    }
    for (size_t done = 0; done < w->span; done += VECTOR_BYTES) {
        words v[LANES];
        turn(rows + done, stride, v);
        RV_UNROLL
        for (size_t i = 0; i < LANES; i++) {
            w->turned[done / 4 + i] = v[i] ^ flip;
            if (done % 64 == 0 && ahead)
                __builtin_prefetch(rows + done + i * stride + ahead, 0, 2);
        }
    }
}

static void gather_times(const beam_work *w, size_t at, int n_times)
{
    const rv_beam_job *job = w->job;
    float *out = (float *)w->turned;
    if (n_times < LANES)
        memset(out, 0, (size_t)job->n_antennas * sizeof(voltages));
    for (int i = 0; i < 2 * job->n_antennas; i++, out += 2 * (size_t)LANES) {
        const uint8_t *sample = job->data + job->offsets[i] + at;
        for (int t = 0; t < n_times; t++, sample += job->time_stride) {
            if (job->sample_bytes == 8) {
                memcpy(&out[t], sample, sizeof *out);
                memcpy(&out[LANES + t], sample + sizeof *out, sizeof *out);
            } else if (job->sample_bytes == 2) {
                out[t] = (int8_t)(sample[0] ^ job->flip);
                out[LANES + t] = (int8_t)(sample[1] ^ job->flip);
            } else {
                out[t] = (float)((int8_t)((*sample ^ job->flip) << 4) >> 4);
                out[LANES + t] = (float)((int8_t)(*sample ^ job->flip) >> 4);
            }
        }
    }
}

/* With no `bits`, the samples were gathered. */
RV_INLINE voltages unpack_antenna(const beam_work *w, size_t antenna, int bits)
{
    if (bits == 0)
        return ((const voltages *)w->turned)[antenna];
    floats parts[4];
    RV_UNROLL
    for (size_t pol = 0; pol < 2; pol++) {
        words top = WORDS((const uint8_t *)w->job->scratch + w->starts[2 * antenna + pol]);
        parts[2 * pol] = signed_field(top, 32 - 2 * bits, bits);
        parts[2 * pol + 1] = signed_field(top, 32 - bits, bits);
    }
    return (voltages){parts[0], parts[1], parts[2], parts[3]};
}

RV_INLINE void add_product(floats *re, floats *im, floats a, floats b, float c, float d)
{
    *re = fused(-b, all(d), fused(a, all(c), *re));
    *im = fused(b, all(c), fused(a, all(d), *im));
}

RV_INLINE void add_stokes(floats stokes[4], voltages v, int n_stokes)
{
    floats xx = fused(v.x_re, v.x_re, v.x_im * v.x_im), yy = fused(v.y_re, v.y_re, v.y_im * v.y_im);
    stokes[0] += xx + yy;
    if (n_stokes == 1)
        return;
    stokes[1] += xx - yy;
    stokes[2] += 2 * fused(v.x_re, v.y_re, v.x_im * v.y_im);
    stokes[3] += 2 * fused(v.x_im, v.y_re, -(v.x_re * v.y_im));
}

RV_INLINE void put_stokes(const rv_beam_job *job, int beam, int term, int t, const floats stokes[4])
{
    size_t plane = (size_t)(job->n_terms / job->average) * job->power_stride;
    float *out = job->powers + (size_t)(beam * job->n_stokes) * plane +
                 (size_t)(term / job->average) * job->power_stride + t;
    for (int s = 0; s < job->n_stokes; s++, out += plane)
        FLOATS(out) = term % job->average ? load(out) + stokes[s] : stokes[s];
}

RV_INLINE void put_tied(const rv_beam_job *job, int beam, int term, int t, voltages v)
{
    floats stokes[4] = {{0}};
    add_stokes(stokes, v, job->n_stokes);
    put_stokes(job, beam, term, t, stokes);
}

RV_INLINE voltages both(voltages a, voltages b)
{
    return (voltages){a.x_re + b.x_re, a.x_im + b.x_im, a.y_re + b.y_re, a.y_im + b.y_im};
}

/* Makes beam 0 and any incoherent beam, and fills the panel. */
RV_INLINE void correct(const beam_work *w, int term, int t, int bits, bool mixes)
{
    const rv_beam_job *job = w->job;
    const size_t n = (size_t)job->n_antennas;
    const float *f = job->factors + (size_t)term * n * (mixes ? 8 : 4);
    const bool is_incoherent = job->n_beams > job->n_tied;
    voltages sum = {{0}, {0}, {0}, {0}};
    floats stokes[4] = {{0}};
    for (size_t a = 0; a < n; a++, f++) {
        voltages in = unpack_antenna(w, a, bits), v = {{0}, {0}, {0}, {0}};
        add_product(&v.x_re, &v.x_im, in.x_re, in.x_im, f[0], f[n]);
        add_product(&v.y_re, &v.y_im, in.y_re, in.y_im, f[2 * n], f[3 * n]);
        if (mixes) {
            add_product(&v.x_re, &v.x_im, in.y_re, in.y_im, f[4 * n], f[5 * n]);
            add_product(&v.y_re, &v.y_im, in.x_re, in.x_im, f[6 * n], f[7 * n]);
        }
        sum = both(sum, v);
        w->panel[a] = v;
        if (is_incoherent)
            add_stokes(stokes, v, job->n_stokes);
    }
    if (job->n_tied > 0)
        put_tied(job, 0, term, t, sum);
    if (is_incoherent)
        put_stokes(job, job->n_tied, term, t, stokes);
}

/* Each real product has its own sum, so that none waits for another. */
RV_INLINE void form_lone_beam(const beam_work *w, int term, int t, int bits)
{
    const size_t n = (size_t)w->job->n_antennas;
    const float *f = w->job->factors + (size_t)term * n * 4;
    voltages direct = {{0}, {0}, {0}, {0}}, crossed = direct;
    _Pragma("GCC unroll 2") for (size_t a = 0; a < n; a++, f++)
    {
        const voltages in = unpack_antenna(w, a, bits);
        direct = (voltages){
            fused(in.x_re, all(f[0]), direct.x_re), fused(in.x_im, all(f[0]), direct.x_im),
            fused(in.y_re, all(f[2 * n]), direct.y_re), fused(in.y_im, all(f[2 * n]), direct.y_im)};
        crossed = (voltages){fused(-in.x_im, all(f[n]), crossed.x_re),
                             fused(in.x_re, all(f[n]), crossed.x_im),
                             fused(-in.y_im, all(f[3 * n]), crossed.y_re),
                             fused(in.y_re, all(f[3 * n]), crossed.y_im)};
    }
    put_tied(w->job, 0, term, t, both(direct, crossed));
}

RV_INLINE void correct_by_kind(const beam_work *w, int term, int t, int bits)
{
    if (w->job->mixes)
        correct(w, term, t, bits, true);
    else if (w->job->n_beams > 1 || w->job->n_tied == 0)
        correct(w, term, t, bits, false);
    else
        form_lone_beam(w, term, t, bits);
}

/* Beams past the last repeat it, and are not kept. */
static void turn_beams(const beam_work *w, int term, int t, int first)
{
    const rv_beam_job *job = w->job;
    const size_t n = (size_t)job->n_antennas, n_turns = (size_t)(job->n_tied - 1) * n;
    const float *cosines[BEAMS_AT_ONCE];
    voltages sums[BEAMS_AT_ONCE];
    RV_UNROLL
    for (int b = 0; b < BEAMS_AT_ONCE; b++) {
        cosines[b] = job->turns + 2 * (size_t)term * n_turns +
                     (size_t)(RV_MIN(first + b, job->n_tied - 1) - 1) * n;
        sums[b] = (voltages){{0}, {0}, {0}, {0}};
    }
    for (size_t a = 0; a < n; a++) {
        const voltages v = w->panel[a];
        RV_UNROLL
        for (int b = 0; b < BEAMS_AT_ONCE; b++) {
            float cosine = cosines[b][a], sine = cosines[b][n_turns + a];
            add_product(&sums[b].x_re, &sums[b].x_im, v.x_re, v.x_im, cosine, sine);
            add_product(&sums[b].y_re, &sums[b].y_im, v.y_re, v.y_im, cosine, sine);
        }
    }
    RV_UNROLL
    for (int b = 0; b < BEAMS_AT_ONCE; b++)
        if (first + b < job->n_tied)
            put_tied(job, first + b, term, t, sums[b]);
}

static void beams(const rv_beam_job *job)
{
    const beam_work w = lay_out_beams(job);
    for (int term = 0; term < job->n_terms; term++) {
        for (int t = 0; t < job->n_times; t += LANES) {
            size_t at = (size_t)term * job->chan_stride + (size_t)t * job->time_stride;
            int n_times = RV_MIN(LANES, job->n_times - t);
            if (w.span)
                turn_times(&w, at, n_times, n_times < LANES ? 0 : job->chan_stride);
            else
                gather_times(&w, at, n_times);
            if (!w.span)
                correct_by_kind(&w, term, t, 0);
            else if (job->sample_bytes == 1)
                correct_by_kind(&w, term, t, 4);
            else
                correct_by_kind(&w, term, t, 8);
            for (int first = 1; first < job->n_tied; first += BEAMS_AT_ONCE)
                turn_beams(&w, term, t, first);
        }
    }
}
