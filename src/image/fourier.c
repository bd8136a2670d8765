/* No whole grid exists. A strip of its rows is put together from patches, in cache, and transformed
 * along v; only the outputs that the image needs are kept, and empty strips are passed over. Then
 * a band of the image's rows is transformed along u. Rows y and -y share their w-screen, so they
 * lie side by side, in slots 2 y and 2 y + 1. */
#include "image/fourier.h"

#include "base/arith.h"
#include "base/memory.h"
#include "pipeline/share.h"

#include <fftw3.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { STRIP = RV_MAX_SUPPORT, TILE_STRIPS = RV_UV_TILE / STRIP, BAND = 8, PADDING = 24 };

typedef struct {
    float re, im;
} cell;

/* Where a strip crosses a band. */
typedef struct {
    cell slots[BAND][STRIP];
} crossing;

struct rv_fourier {
    const rv_uv_plan *plan;
    const rv_gridding *kernels;
    int n_threads;
    size_t half, side, stride, n_bands;
    fftwf_plan fft;

    double *depths;      /* [|y|][|x|] */
    float *corrections;  /* likewise */
    double *tapers;      /* [|x|] */
    float *pixels;       /* tapered */
    crossing *crossings; /* [band][occupied strip] */
    cell *scratch;

    const rv_uv_plane *plane;
    int *strips; /* that are occupied */
    size_t n_strips;
};

/* A thread's scratch: rows before a transform and after, and a screen. */
typedef struct {
    cell *in, *out;
    float *cosines, *sines;
} bench;

static size_t scratch_cells(const rv_uv_plan *plan)
{
    return (2 * STRIP + 1) * ((size_t)plan->side + PADDING);
}

static size_t band_count(const rv_uv_plan *plan)
{
    return (size_t)rv_ceil_div(plan->size + 2, BAND);
}

double rv_fourier_bytes(const rv_uv_plan *plan, int n_threads)
{
    size_t size = (size_t)plan->size, n_strips = (size_t)plan->side / STRIP;
    size_t quadrant = (size / 2 + 1) * (size / 2 + 1);
    return (double)(quadrant * (sizeof(double) + sizeof(float)) + size * size * sizeof(float) +
                    band_count(plan) * n_strips * sizeof(crossing) +
                    (size_t)n_threads * scratch_cells(plan) * sizeof(cell));
}

static bench bench_of(const rv_fourier *t, int worker)
{
    cell *in = t->scratch + (size_t)worker * scratch_cells(t->plan);
    float *screen = (float *)(in + t->stride * 2 * STRIP);
    return (bench){in, in + STRIP * t->stride, screen, screen + t->stride};
}

static void transform_row(const rv_fourier *t, cell *in, cell *out)
{
    fftwf_execute_dft(t->fft, (fftwf_complex *)in, (fftwf_complex *)out);
}

static void tabulate_row(void *context, int worker, size_t y)
{
    rv_fourier *t = context;
    const rv_uv_plan *plan = t->plan;
    (void)worker;
    for (size_t x = 0; x <= y; x++) {
        double depth = rv_uv_plan_n_less_1(plan, (int)x, (int)y) - plan->middle, correction = 0;
        if (!isnan(depth))
            correction = 1 / (t->tapers[x] * t->tapers[y] *
                              rv_uv_plan_taper(plan, depth / plan->planes_per_wavelength));
        size_t here = y * (t->half + 1) + x, mirrored = x * (t->half + 1) + y;
        t->depths[here] = t->depths[mirrored] = isnan(depth) ? 0 : depth;
        t->corrections[here] = t->corrections[mirrored] = (float)correction;
    }
}

rv_status rv_fourier_new(rv_fourier **out, const rv_uv_plan *plan, const rv_gridding *kernels,
                         int n_threads, bool to_image, rv_error *err)
{
    rv_fourier *t = *out = malloc(sizeof *t);
    if (!t)
        return rv_out_of_memory(err);
    size_t half = (size_t)plan->size / 2, side = (size_t)plan->side;
    *t = (rv_fourier){plan,
                      kernels,
                      n_threads,
                      half,
                      side,
                      .stride = side + PADDING,
                      .n_bands = band_count(plan)};
    t->depths = rv_buffer_new((half + 1) * (half + 1) * sizeof *t->depths);
    t->corrections = rv_buffer_new((half + 1) * (half + 1) * sizeof *t->corrections);
    t->tapers = calloc(half + 1, sizeof *t->tapers);
    t->pixels = rv_buffer_new(4 * half * half * sizeof *t->pixels);
    t->crossings = rv_buffer_new(t->n_bands * (side / STRIP) * sizeof *t->crossings);
    t->scratch = rv_buffer_new((size_t)n_threads * scratch_cells(plan) * sizeof *t->scratch);
    t->strips = calloc(side / STRIP, sizeof *t->strips);
    if (!t->depths || !t->corrections || !t->tapers || !t->pixels || !t->crossings || !t->scratch ||
        !t->strips)
        return rv_out_of_memory(err);

    /* A measured plan would differ from run to run, and so would the last bits of the result. */
    bench b = bench_of(t, 0);
    t->fft = fftwf_plan_dft_1d(plan->side, (fftwf_complex *)b.in, (fftwf_complex *)b.out,
                               to_image ? FFTW_FORWARD : FFTW_BACKWARD, FFTW_ESTIMATE);
    if (!t->fft)
        return rv_out_of_memory(err);
    memset(t->pixels, 0, 4 * half * half * sizeof *t->pixels);
    for (size_t x = 0; x <= half; x++)
        t->tapers[x] = rv_uv_plan_taper(plan, (double)x / plan->side);
    return rv_share(n_threads, half + 1, tabulate_row, t, err);
}

/* The pieces whose patches hold part of a strip, and the row of theirs at which it starts. */
typedef struct {
    uint32_t first, end;
    int row;
} overlap;

/* Those of its own row of tiles, and the margins of the row before. */
static void find_overlaps(const rv_fourier *t, int strip, overlap out[2])
{
    const uint32_t *starts = t->plane->row_starts;
    int own = strip / TILE_STRIPS, before = (own ? own : t->plan->side / RV_UV_TILE) - 1;
    out[0] = (overlap){starts[own], starts[own + 1], strip % TILE_STRIPS * STRIP};
    out[1] = (overlap){starts[before], starts[before + (strip % TILE_STRIPS == 0)], RV_UV_TILE};
}

static void begin_plane(rv_fourier *t, const rv_uv_plane *plane)
{
    t->plane = plane;
    t->n_strips = 0;
    for (int strip = 0; strip < t->plan->side / STRIP; strip++) {
        overlap o[2];
        find_overlaps(t, strip, o);
        if (o[0].first < o[0].end || o[1].first < o[1].end)
            t->strips[t->n_strips++] = strip;
    }
}

/* Where a slot's row is in the output of a transform. */
static size_t place_of(const rv_fourier *t, size_t slot)
{
    return slot % 2 ? t->side - slot / 2 : slot / 2;
}

/* The pixels of a slot, or NULL for -0 and for what lies past the last row. */
static float *pixels_of(const rv_fourier *t, size_t slot)
{
    size_t y = slot / 2;
    if (slot % 2 ? y == 0 || y > t->half : y >= t->half)
        return NULL;
    return t->pixels + (slot % 2 ? t->half - y : t->half + y) * 2 * t->half;
}

static void make_screen(const rv_fourier *t, size_t y, const bench *b)
{
    const rv_uv_plan *plan = t->plan;
    double w = (t->plane->plane - 0.5 * plan->window.support) / plan->planes_per_wavelength;
    size_t half = t->half;
    t->kernels->screen(w, t->depths + y * (half + 1), half + 1, b->cosines + half, b->sines + half);
    for (int part = 0; part < 2; part++) {
        float *restrict left = part ? b->sines : b->cosines;
        const float *restrict right = left + half + 1;
        for (size_t x = 0; x < half; x++)
            left[x] = right[half - 1 - x];
    }
}

static void add_patch_row(cell *restrict cells, const float *restrict re, const float *restrict im)
{
    for (int c = 0; c < RV_PATCH_SIDE; c++) {
        cells[c].re += re[c];
        cells[c].im += im[c];
    }
}

static void strip_to_image(void *context, int worker, size_t index)
{
    const rv_fourier *t = context;
    const rv_uv_plane *plane = t->plane;
    bench b = bench_of(t, worker);
    overlap overlaps[2];
    find_overlaps(t, t->strips[index], overlaps);
    memset(b.in, 0, STRIP * t->stride * sizeof(cell));
    for (const overlap *o = overlaps; o < overlaps + 2; o++)
        for (uint32_t i = o->first; i < o->end; i++)
            for (int r = 0; r < STRIP; r++)
                add_patch_row(b.in + r * t->stride + (size_t)plane->tile_columns[i] * RV_UV_TILE,
                              plane->patches[i].rows[o->row + r][0],
                              plane->patches[i].rows[o->row + r][1]);
    for (size_t r = 0; r < STRIP; r++) {
        cell *in = b.in + r * t->stride, *out = b.out + r * t->stride;
        for (size_t c = 0; c < RV_MAX_SUPPORT; c++) {
            in[c].re += in[t->side + c].re;
            in[c].im += in[t->side + c].im;
        }
        transform_row(t, in, out);
        out[t->side] = out[0];
    }
    for (size_t band = 0; band < t->n_bands; band++) {
        crossing *to = &t->crossings[band * t->n_strips + index];
        for (size_t s = 0; s < BAND; s++) {
            const cell *from = b.out + place_of(t, band * BAND + s);
            for (size_t r = 0; r < STRIP; r++)
                to->slots[s][r] = from[r * t->stride];
        }
    }
}

static void band_to_image(void *context, int worker, size_t band)
{
    const rv_fourier *t = context;
    const crossing *from = &t->crossings[band * t->n_strips];
    bench b = bench_of(t, worker);
    memset(b.in, 0, t->side * sizeof(cell));
    for (size_t s = 0, slot = band * BAND, half = t->half; s < BAND; s++, slot++) {
        float *pixels = pixels_of(t, slot);
        if (slot % 2 == 0 && slot / 2 <= half)
            make_screen(t, slot / 2, &b);
        if (!pixels)
            continue;
        for (size_t i = 0; i < t->n_strips; i++)
            memcpy(b.in + (size_t)t->strips[i] * STRIP, from[i].slots[s], sizeof from->slots[s]);
        transform_row(t, b.in, b.out);
        t->kernels->add_plane(pixels, (float *)(b.out + t->side - half), b.cosines, b.sines, half);
        t->kernels->add_plane(pixels + half, (float *)b.out, b.cosines + half, b.sines + half,
                              half);
    }
}

rv_status rv_fourier_add_plane(rv_fourier *t, const rv_uv_plane *plane, rv_error *err)
{
    begin_plane(t, plane);
    RV_TRY(rv_share(t->n_threads, t->n_strips, strip_to_image, t, err));
    return rv_share(t->n_threads, t->n_bands, band_to_image, t, err);
}

static void screen_pixels(cell *restrict out, const float *pixels, const float *cosines,
                          const float *sines, size_t count)
{
    for (size_t x = 0; x < count; x++)
        out[x] = (cell){pixels[x] * cosines[x], pixels[x] * sines[x]};
}

static void band_from_image(void *context, int worker, size_t band)
{
    const rv_fourier *t = context;
    crossing *to = &t->crossings[band * t->n_strips];
    bench b = bench_of(t, worker);
    memset(b.in, 0, t->side * sizeof(cell));
    for (size_t s = 0, slot = band * BAND, half = t->half; s < BAND; s++, slot++) {
        const float *pixels = pixels_of(t, slot);
        if (slot % 2 == 0 && slot / 2 <= half)
            make_screen(t, slot / 2, &b);
        if (pixels) {
            screen_pixels(b.in + t->side - half, pixels, b.cosines, b.sines, half);
            screen_pixels(b.in, pixels + half, b.cosines + half, b.sines + half, half);
            transform_row(t, b.in, b.out);
        } else {
            memset(b.out, 0, t->side * sizeof(cell));
        }
        for (size_t i = 0; i < t->n_strips; i++)
            memcpy(to[i].slots[s], b.out + (size_t)t->strips[i] * STRIP, sizeof to->slots[s]);
    }
}

static void strip_from_image(void *context, int worker, size_t index)
{
    const rv_fourier *t = context;
    const rv_uv_plane *plane = t->plane;
    bench b = bench_of(t, worker);
    memset(b.in, 0, STRIP * t->stride * sizeof(cell));
    for (size_t slot = 0; slot < t->n_bands * BAND; slot++) {
        const cell *from = t->crossings[slot / BAND * t->n_strips + index].slots[slot % BAND];
        for (size_t r = 0; r < STRIP; r++)
            b.in[r * t->stride + place_of(t, slot)] = from[r];
    }
    for (size_t r = 0; r < STRIP; r++) {
        cell *out = b.out + r * t->stride;
        transform_row(t, b.in + r * t->stride, out);
        memcpy(out + t->side, out, RV_MAX_SUPPORT * sizeof *out);
    }
    overlap overlaps[2];
    find_overlaps(t, t->strips[index], overlaps);
    for (const overlap *o = overlaps; o < overlaps + 2; o++) {
        for (uint32_t i = o->first; i < o->end; i++) {
            for (int r = 0; r < STRIP; r++) {
                const cell *from =
                    b.out + r * t->stride + (size_t)plane->tile_columns[i] * RV_UV_TILE;
                for (int c = 0; c < RV_PATCH_SIDE; c++) {
                    plane->patches[i].rows[o->row + r][0][c] = from[c].re;
                    plane->patches[i].rows[o->row + r][1][c] = from[c].im;
                }
            }
        }
    }
}

rv_status rv_fourier_fill_plane(rv_fourier *t, const rv_uv_plane *plane, rv_error *err)
{
    begin_plane(t, plane);
    RV_TRY(rv_share(t->n_threads, t->n_bands, band_from_image, t, err));
    return rv_share(t->n_threads, t->n_strips, strip_from_image, t, err);
}

static void add_corrected(const rv_fourier *t, float *restrict to, const float *restrict from)
{
    size_t half = t->half, size = 2 * half;
    for (size_t j = 0; j < size; j++, to += size, from += size) {
        const float *corrections = t->corrections + (j < half ? half - j : j - half) * (half + 1);
        for (size_t i = 0; i < half; i++) {
            to[i] += from[i] * corrections[half - i];
            to[half + i] += from[half + i] * corrections[i];
        }
    }
}

void rv_fourier_collect(rv_fourier *t, float *image)
{
    add_corrected(t, image, t->pixels);
    memset(t->pixels, 0, 4 * t->half * t->half * sizeof *t->pixels);
}

void rv_fourier_set_model(rv_fourier *t, const float *image)
{
    memset(t->pixels, 0, 4 * t->half * t->half * sizeof *t->pixels);
    add_corrected(t, t->pixels, image);
}

void rv_fourier_free(rv_fourier *t)
{
    if (!t)
        return;
    if (t->fft)
        fftwf_destroy_plan(t->fft);
    free(t->depths);
    free(t->corrections);
    free(t->tapers);
    free(t->pixels);
    free(t->crossings);
    free(t->scratch);
    free(t->strips);
    free(t);
}
