#include "image/picture.h"

#include "base/arith.h"
#include "base/robust.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { N_SHADES = 255, BLANK = N_SHADES, N_SAMPLED = 8191, LEAST_SIDE = 512 };

typedef struct {
    float knee, low, high; /* the last two are stretched */
} stretch;

/* The noise is taken from the median size of a sample of the pixels. */
static stretch choose_stretch(const float *image, size_t n_pixels)
{
    double sizes[N_SAMPLED];
    float peak = 0;
    int n = 0;
    for (size_t i = 0; i < n_pixels; i++)
        peak = fmaxf(peak, image[i]);
    for (size_t i = 0; i < N_SAMPLED; i++) {
        float value = image[i * n_pixels / N_SAMPLED];
        if (!isnan(value))
            sizes[n++] = fabsf(value);
    }
    float usual = n > 0 ? (float)rv_median(sizes, n) : 0;
    float noise = fmaxf((float)RV_SIGMAS_PER_MEDIAN * usual, fmaxf(1e-5f * peak, 1e-30f)),
          knee = 8 * noise;
    return (stretch){knee, asinhf(-2 * noise / knee), asinhf(fmaxf(peak, 5 * noise) / knee)};
}

/* From black through blue, red and yellow to white, ever brighter. */
static void mix_palette(uint8_t palette[N_SHADES + 1][3])
{
    static const float stops[][3] = {{0, 0, 8},      {36, 24, 96},   {150, 40, 110},
                                     {235, 100, 40}, {250, 205, 70}, {255, 255, 255}};
    for (int shade = 0; shade < N_SHADES; shade++) {
        float place = (float)(shade * (RV_COUNT(stops) - 1)) / (N_SHADES - 1);
        int stop = RV_MIN((int)place, RV_COUNT(stops) - 2);
        for (int c = 0; c < 3; c++)
            palette[shade][c] = (uint8_t)lrintf(
                stops[stop][c] + (place - (float)stop) * (stops[stop + 1][c] - stops[stop][c]));
    }
    memset(palette[BLANK], 64, sizeof palette[BLANK]);
}

static void shade_pixels(uint8_t *shades, const float *image, size_t size, size_t zoom)
{
    stretch s = choose_stretch(image, size * size);
    for (size_t row = 0; row < size * zoom; row++) {
        for (size_t column = 0; column < size * zoom; column++) {
            float value = image[(size - 1 - row / zoom) * size + column / zoom];
            float level = (asinhf(value / s.knee) - s.low) / (s.high - s.low);
            *shades++ =
                isnan(value) ? BLANK : (uint8_t)lrintf(fminf(fmaxf(level, 0), 1) * (N_SHADES - 1));
        }
    }
}

rv_status rv_picture_write(rv_outfile *file, const float *image, int size, rv_error *err)
{
    size_t zoom = (size_t)rv_ceil_div(LEAST_SIDE, size), side = (size_t)size * zoom;
    uint8_t palette[N_SHADES + 1][3], *shades = malloc(side * side);
    if (!shades)
        return rv_out_of_memory(err);
    mix_palette(palette);
    shade_pixels(shades, image, (size_t)size, zoom);

    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)side,
                     .height = (png_uint_32)side,
                     .format = PNG_FORMAT_RGB_COLORMAP,
                     .colormap_entries = N_SHADES + 1};
    png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(png);
    void *packed = malloc(bytes);
    rv_status st = packed && png_image_write_to_memory(&png, packed, &bytes, 0, shades, 0, palette)
                       ? rv_outfile_write(file, packed, bytes, 0, err)
                       : rv_out_of_memory(err);
    free(packed);
    free(shades);
    return st;
}
