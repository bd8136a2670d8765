#include "inspect/levels.h"

#include "base/arith.h"
#include "base/memory.h"
#include "obs/sink.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 1 << 20, N_BLOCKS = 24, MAX_BLOCK_BYTES = 1 << 30 };

typedef struct {
    const rv_source *source;
    int n_inputs, n_chans; /* of a block */
    rv_block block;
    int64_t (*counts)[256]; /* [input][code] */
    rv_tally tally;
} census;

/* Adds `sign` to the count of each component in some channels and samples of the block. */
static void count_codes(census *c, int input, int first_chan, int end_chan, rv_span samples,
                        int sign)
{
    const rv_obs *obs = &c->source->obs;
    const rv_block *block = &c->block;
    int bits = obs->coding.bits;
    size_t start = block->first_bit + (size_t)obs->inputs[input].position * block->position_bits;
    for (int64_t t = samples.first; t < samples.end; t++) {
        for (int chan = first_chan; chan < end_chan; chan++) {
            size_t bit = start + (size_t)t * block->time_bits + (size_t)chan * block->chan_bits;
            c->counts[input][rv_code_at(block->data, bit, bits)] += sign;
            if (obs->coding.is_complex)
                c->counts[input][rv_code_at(block->data, bit + (size_t)bits, bits)] += sign;
        }
    }
}

static rv_status count_block(census *c, int band, rv_span samples, rv_error *err)
{
    const rv_block *block = &c->block;
    RV_TRY(rv_source_read(c->source, band, samples, &c->block, err));
    c->tally.total += (double)block->n_samples * c->n_chans * c->n_inputs;
    for (int input = 0; input < c->n_inputs; input++) {
        if (!block->empty)
            count_codes(c, input, 0, c->n_chans, (rv_span){0, block->n_samples}, 1);
        for (const rv_loss *loss = block->losses; loss < block->losses + block->n_losses; loss++) {
            if (loss->group != c->source->obs.inputs[input].loss_group)
                continue;
            c->tally.lost[loss->cause] += (double)(loss->samples.end - loss->samples.first) *
                                          (loss->end_chan - loss->first_chan);
            if (!block->empty)
                count_codes(c, input, loss->first_chan, loss->end_chan, loss->samples, -1);
        }
    }
    return RV_OK;
}

/* Reads blocks spread evenly over the spans, and over the bands where those are apart. */
static rv_status count_sample(census *c, int64_t length, rv_error *err)
{
    const rv_obs *obs = &c->source->obs;
    int n_reads = obs->bands_interleaved ? 1 : obs->n_bands, next_band = 0;
    for (int s = 0; s < RV_MIN(obs->n_spans, N_BLOCKS); s++) {
        rv_span span = obs->spans[s];
        int64_t n_there = rv_ceil_div(span.end - span.first, length);
        int64_t n_taken = RV_MIN(n_there, RV_MAX(N_BLOCKS / obs->n_spans, 1));
        for (int64_t i = 0; i < n_taken; i++) {
            int64_t first = span.first +
                            (int64_t)((double)i * (double)n_there / (double)n_taken + 0.5) * length;
            RV_TRY(count_block(c, next_band++ % n_reads,
                               (rv_span){first, RV_MIN(first + length, span.end)}, err));
        }
    }
    return RV_OK;
}

static json_t *describe_input(const census *c, int input)
{
    const rv_obs *obs = &c->source->obs;
    json_t *counts = json_array();
    double n = 0, sum = 0, squares = 0;
    for (int code = 0; code < 1 << obs->coding.bits; code++) {
        double count = (double)c->counts[input][code], level = obs->coding.levels[code];
        json_array_append_new(counts, json_integer(c->counts[input][code]));
        n += count;
        sum += count * level;
        squares += count * level * level;
    }
    const char *pol = obs->n_pols == 1 ? NULL : input % 2 ? "Y" : "X";
    return json_pack("{so ss? so so so}", "antenna",
                     rv_json_text(obs->antennas[input / obs->n_pols].name), "pol", pol, "mean",
                     rv_json_real(n > 0 ? sum / n : NAN), "rms",
                     rv_json_real(n > 0 ? sqrt(squares / n) : NAN), "code_counts", counts);
}

rv_status rv_inspect_levels(json_t *facts, const rv_source *source, rv_error *err)
{
    const rv_obs *obs = &source->obs;
    census c = {source, obs->n_antennas * obs->n_pols,
                .n_chans = obs->n_chans * (obs->bands_interleaved ? obs->n_bands : 1)};
    int64_t sample_bits = (int64_t)c.n_inputs * c.n_chans * rv_coding_sample_bits(&obs->coding);
    int64_t length = RV_MAX(8 * (int64_t)BLOCK_BYTES / sample_bits, 1);
    size_t bytes = source->ops->block_bytes(source, length);
    if (bytes > MAX_BLOCK_BYTES)
        return RV_OK;
    c.block.data = rv_buffer_new(bytes);
    c.counts = calloc((size_t)c.n_inputs, sizeof *c.counts);
    rv_status st = c.block.data && c.counts ? RV_OK : rv_out_of_memory(err);
    if (st == RV_OK) {
        memset(c.block.data, 0, bytes); /* lost samples are counted, and then taken off again */
        st = count_sample(&c, length, err);
    }
    if (st == RV_OK) {
        json_t *levels = json_array();
        for (int input = 0; input < c.n_inputs; input++)
            json_array_append_new(levels, describe_input(&c, input));
        json_object_set_new(facts, "levels", levels);
        json_object_set_new(facts, "sampled", rv_tally_json(&c.tally));
    }
    free(c.block.data);
    free(c.block.losses);
    free(c.counts);
    return st;
}
