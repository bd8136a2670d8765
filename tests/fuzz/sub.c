/* An MWAX .sub file: open, describe and read. The input is a `choices`, the text of the header,
 * and the start of block 0. The rest of the file is a hole. */
#include "fuzz.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/mwa/sub_file.h"

#include <unistd.h>

enum { MAX_ROWS = 64, N_SAMPLES = 3 * RV_SUB_PACKET };

typedef struct {
    uint16_t text_bytes;
    int16_t shift;
    uint8_t n_blocks, flags;
} choices;

static void read_block(const rv_source *source, int64_t first, const int *shifts)
{
    static uint8_t data[2 * MAX_ROWS * N_SAMPLES];
    size_t bytes = source->ops->block_bytes(source, N_SAMPLES);
    rv_block block = {.data = data + sizeof data - bytes, .shifts = shifts};
    rv_error err;
    rv_status st = rv_source_read(source, 0, (rv_span){first, first + N_SAMPLES}, &block, &err);
    assert(st == RV_OK);
    int64_t n_lost = 0;
    for (size_t i = 0; i < block.n_losses; i++) {
        const rv_loss *loss = &block.losses[i];
        assert(0 <= loss->group && loss->group < source->obs.n_loss_groups);
        assert(0 <= loss->samples.first && loss->samples.first < loss->samples.end &&
               loss->samples.end <= N_SAMPLES);
        assert(i == 0 || loss[-1].group < loss->group ||
               loss[-1].samples.end <= loss->samples.first);
        n_lost += loss->samples.end - loss->samples.first;
    }
    assert(block.empty == (2 * (size_t)n_lost == bytes));
    free(block.losses);
}

static void use(const rv_source *source, const choices *c)
{
    static rv_gap_list gaps;
    gaps.n_gaps = 0;
    json_t *facts = json_object();
    source->ops->describe(source, facts, &gaps);
    assert(json_object_get(facts, "mwax"));
    json_decref(facts);

    int shifts[MAX_ROWS];
    for (int i = 0; i < MAX_ROWS; i++)
        shifts[i] = i % 2 ? c->shift : -c->shift;
    int64_t end = rv_obs_extent(&source->obs).end;
    int64_t middles[] = {0, end / RV_SUB_BLOCKS * (c->n_blocks - 1), end};
    for (int i = 0; i < RV_COUNT(middles); i++)
        read_block(source, middles[i] - N_SAMPLES / 2, c->flags & 2 ? NULL : shifts);
}

static void write_file(const char *path, const choices *c, const uint8_t *data, size_t size)
{
    size_t text_bytes = RV_MIN(RV_MIN(c->text_bytes, size), RV_SUB_HEADER_BYTES);
    uint8_t *bytes = calloc(RV_SUB_HEADER_BYTES + size, 1);
    memcpy(bytes, data, text_bytes);
    memcpy(bytes + RV_SUB_HEADER_BYTES, data + text_bytes, size - text_bytes);
    fuzz_write(NULL, rv_base_name(path), bytes, RV_SUB_HEADER_BYTES + size - text_bytes);
    free(bytes);

    rv_sub_file file;
    rv_error err;
    if (rv_sub_file_read(&file, path, &err) == RV_OK && file.n_rows <= MAX_ROWS)
        assert(truncate(path, RV_SUB_HEADER_BYTES + c->n_blocks * rv_sub_block_bytes(&file)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    choices c;
    if (size < sizeof c)
        return 0;
    memcpy(&c, data, sizeof c);
    char *path = rv_format("%s/8_16_109.sub", fuzz_scratch());
    write_file(path, &c, data + sizeof c, size - sizeof c);

    rv_inputs inputs = {0};
    rv_source *source;
    rv_error err;
    assert(rv_inputs_add(&inputs, path, &err) == RV_OK);
    rv_status st = rv_source_open(&source, &inputs, &(rv_source_options){0}, &(rv_notes){0}, &err);
    assert(st == RV_OK || st == RV_INPUT);
    if (st == RV_OK && 2 * source->obs.n_antennas <= MAX_ROWS)
        use(source, &c);
    rv_source_close(source);
    rv_inputs_free(&inputs);
    free(path);
    return 0;
}
