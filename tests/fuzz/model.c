/* A FITS image, as the model that `revis image --predict` reads. */
#include "base/text.h"
#include "formats/cube.h"
#include "fuzz.h"

#include <math.h>

enum { MIN_SIZE = 16, MAX_SIZE = 64 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *path = rv_format("%s/model", fuzz_scratch());
    fuzz_write(NULL, "model", data, size);
    rv_model model = {0};
    rv_error err;
    if (rv_model_open(&model, path, MIN_SIZE, MAX_SIZE, &err) == RV_OK) {
        assert(model.size >= MIN_SIZE && model.size <= MAX_SIZE && model.scale_rad > 0);
        size_t n_pixels = (size_t)model.size * (size_t)model.size;
        float *image = malloc(n_pixels * sizeof *image);
        int plane = rv_model_plane_at(&model, 151e6);
        assert(plane >= 0 && plane < model.n_planes);
        bool is_read = rv_model_read(&model, plane, image, &err) == RV_OK;
        for (size_t i = 0; is_read && i < n_pixels; i++)
            assert(isfinite(image[i]));
        free(image);
    }
    rv_fits_free(&model.fits);
    free(path);
    return 0;
}
