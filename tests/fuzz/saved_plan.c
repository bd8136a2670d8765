/* A saved plan, and the readers that believe it. The input's first byte chooses the inputs, in a
 * folder called 0, 1 and so on. The rest is their plan, less the CRC. */
#include "fuzz.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/formats.h"

#include <zlib.h>

enum { MAX_BLOCK_BYTES = 8 << 20, N_SAMPLES = 3 };

/* Reads the start of each of the first spans. A plan that lies may make that fail. */
static void read_blocks(const rv_source *source)
{
    const rv_obs *obs = &source->obs;
    size_t bytes = source->ops->block_bytes(source, N_SAMPLES);
    for (int i = 0; bytes <= MAX_BLOCK_BYTES && i < RV_MIN(obs->n_spans, 3); i++) {
        rv_span samples = obs->spans[i];
        samples.end = RV_MIN(samples.end, samples.first + N_SAMPLES);
        rv_block block = {.data = malloc(bytes)};
        if (rv_source_read(source, 0, samples, &block, &(rv_error){""}) == RV_OK)
            fuzz_check_losses(obs, &block,
                              obs->n_chans * (obs->bands_interleaved ? obs->n_bands : 1));
        free(block.data);
        free(block.losses);
    }
}

static void open_with(const char *plan_path, rv_inputs *inputs)
{
    rv_source_options options = {.n_threads = 1, .heap_samples = 64};
    rv_source *source = NULL;
    rv_notes notes = {0};
    rv_error err;
    assert(rv_saved_plan_read(&options.saved, plan_path, &notes, &err) == RV_OK);
    rv_saved_plan_serve(&options.saved, inputs);
    if (rv_source_open(&source, inputs, &options, &notes, &err) == RV_OK)
        read_blocks(source);
    rv_source_close(source);
    rv_saved_plan_free(options.saved);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 1)
        return 0;
    uint8_t *plan = malloc(size + 3);
    memcpy(plan, data + 1, size - 1);
    uLong check = crc32(0, plan, (uInt)size - 1);
    for (size_t i = 0; i < 4; i++)
        plan[size - 1 + i] = (uint8_t)(check >> 8 * i);
    fuzz_write(NULL, "plan", plan, size + 3);

    rv_inputs inputs = {0};
    char *folder = rv_format("%d", data[0]), *path = rv_format("%s/plan", fuzz_scratch());
    if (rv_inputs_add(&inputs, folder, &(rv_error){""}) == RV_OK)
        open_with(path, &inputs);
    rv_inputs_free(&inputs);
    free(folder);
    free(path);
    free(plan);
    return 0;
}
