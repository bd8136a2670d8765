/* VDIF: open, describe, select and read. The input is a `choices`, and then one or two files. */
#include "fuzz.h"

#include "base/arith.h"
#include "formats/formats.h"

enum { MAX_BLOCK_BYTES = 8 << 20, MAX_SPANS = 3 };

/* All zero is one file, taken as its headers say. */
typedef struct {
    uint8_t split, rate, bits, frame_chans, sampling, levels, nchan;
    uint8_t unused_antennas, skip, length;
} choices;

static void check_block(const rv_obs *obs, const rv_block *block, size_t bytes)
{
    int n_chans = obs->n_bands * obs->n_chans;
    assert(block->first_bit + (size_t)(obs->n_loss_groups - 1) * block->position_bits +
               (size_t)block->n_samples * block->time_bits <=
           8 * bytes);
    fuzz_check_losses(obs, block, n_chans);
}

/* Reads at both ends of the first few spans. */
static void read_blocks(const rv_source *source, const choices *c)
{
    const rv_obs *obs = &source->obs;
    rv_error err;
    for (int i = 0; i < 2 * RV_MIN(obs->n_spans, MAX_SPANS); i++) {
        rv_span span = obs->spans[i / 2];
        int64_t length = RV_MIN(1 + 13 * c->length, span.end - span.first);
        int64_t first = i % 2 ? span.end - length : RV_MIN(span.first + c->skip, span.end - length);
        size_t bytes = source->ops->block_bytes(source, length);
        if (bytes > MAX_BLOCK_BYTES)
            return;
        rv_block block = {.data = malloc(bytes)};
        assert(rv_source_read(source, 0, (rv_span){first, first + length}, &block, &err) == RV_OK);
        check_block(obs, &block, bytes);
        free(block.data);
        free(block.losses);
    }
}

static void use(rv_source *source, const choices *c)
{
    static rv_gap_list gaps;
    gaps.n_gaps = 0;
    json_t *facts = json_object();
    source->ops->describe(source, facts, &gaps);
    assert(json_object_get(facts, "vdif"));
    json_decref(facts);
    read_blocks(source, c); /* inspect reads without selecting, even if the rate is unknown */

    bool used[RV_MAX_INPUTS];
    rv_error err;
    for (int a = 0; a < source->obs.n_antennas; a++)
        used[a] = a == source->obs.n_antennas - 1 || !(c->unused_antennas >> a % 8 & 1);
    if (source->ops->select(source, used, &err) == RV_OK)
        read_blocks(source, c);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    choices c;
    if (size < sizeof c)
        return 0;
    memcpy(&c, data, sizeof c);
    data += sizeof c;
    size -= sizeof c;

    rv_inputs inputs = {0};
    size_t split = size * c.split / 256;
    if (split > 0)
        fuzz_write(&inputs, "a.vdif", data, split);
    fuzz_write(&inputs, "b.vdif", data + split, size - split);
    rv_source_options options = {.format = "vdif",
                                 .sample_rate_hz = 64 * c.rate,
                                 .bits = 1 << c.bits % 5 >> 1,
                                 .frame_chans = 1 << c.frame_chans % 8 >> 1,
                                 .sampling = (rv_sampling)(c.sampling % 3),
                                 .levels = (rv_levels)(c.levels % 4),
                                 .nchan = c.nchan};
    rv_source *source;
    rv_error err;
    rv_status st = rv_source_open(&source, &inputs, &options, &(rv_notes){0}, &err);
    assert(st == RV_OK || st == RV_INPUT);
    if (st == RV_OK)
        use(source, &c);
    rv_source_close(source);
    rv_inputs_free(&inputs);
    return 0;
}
