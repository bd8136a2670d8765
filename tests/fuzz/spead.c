/* SPEAD captures: open, describe, select and read. The input is a `choices`, then the antennas
 * file if there is one, and then one or two captures. */
#include "fuzz.h"

#include "base/arith.h"
#include "base/memory.h"
#include "formats/formats.h"

#include <stdio.h>

enum { MAX_BLOCK_BYTES = 8 << 20, MAX_SPANS = 2, MAX_BANDS = 2 };

/* All zero is one capture, taken as its packets say. */
typedef struct {
    uint8_t split, antennas_bytes, receiver, nchan, heap_samples, decimation, window;
    uint8_t unused_antennas, skip, length;
} choices;

static void check_block(const rv_obs *obs, const rv_block *block, size_t bytes)
{
    int n_chans = obs->n_chans * (obs->bands_interleaved ? obs->n_bands : 1);
    fuzz_check_losses(obs, block, n_chans);
    assert(block->empty || block->first_bit + (size_t)(n_chans - 1) * block->chan_bits +
                                   (size_t)(block->n_samples - 1) * block->time_bits <
                               8 * bytes);
}

/* Reads at both ends of the first few spans. */
static void read_blocks(const rv_source *source, int band, const choices *c)
{
    const rv_obs *obs = &source->obs;
    rv_error err;
    for (int i = 0; i < 2 * RV_MIN(obs->n_spans, MAX_SPANS); i++) {
        rv_span span = obs->spans[i / 2];
        int64_t length = RV_MIN(1 + c->length, span.end - span.first);
        int64_t first = i % 2 ? span.end - length : RV_MIN(span.first + c->skip, span.end - length);
        size_t bytes = source->ops->block_bytes(source, length);
        if (bytes > MAX_BLOCK_BYTES)
            return;
        rv_block block = {.data = rv_buffer_new(bytes)};
        rv_span samples = {first, first + length};
        assert(rv_source_read(source, band, samples, &block, &err) == RV_OK);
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
    int64_t n_heaps = 0;
    const rv_obs *obs = &source->obs;
    for (const rv_span *span = obs->spans; span < obs->spans + obs->n_spans; span++)
        n_heaps +=
            (span->end - span->first) / obs->heaps.heap_samples * obs->n_antennas * obs->n_bands;
    if (n_heaps <= 2000) { /* it goes through them all, and one bit can make that millions */
        source->ops->describe(source, facts, &gaps);
        assert(json_object_get(facts, "spead"));
    }
    json_decref(facts);
    read_blocks(source, 0, c); /* inspect reads without selecting */

    bool used[RV_MAX_INPUTS];
    rv_error err;
    for (int a = 0; a < source->obs.n_antennas; a++)
        used[a] = a == source->obs.n_antennas - 1 || !(c->unused_antennas >> a % 8 & 1);
    if (source->ops->select(source, used, &err) == RV_OK)
        for (int band = 0; band < RV_MIN(source->obs.n_bands, MAX_BANDS); band++)
            read_blocks(source, band, c);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const receivers[] = {NULL, "l", "uhf", "s4"};
    choices c;
    if (size < sizeof c)
        return 0;
    memcpy(&c, data, sizeof c);
    data += sizeof c;
    size -= sizeof c;

    char antennas_path[4096];
    snprintf(antennas_path, sizeof antennas_path, "%s/antennas.txt", fuzz_scratch());
    size_t antennas_bytes = RV_MIN(size, c.antennas_bytes);
    fuzz_write(NULL, "antennas.txt", data, antennas_bytes);
    data += antennas_bytes;
    size -= antennas_bytes;

    rv_inputs inputs = {0};
    size_t split = size * c.split / 256;
    if (split > 0)
        fuzz_write(&inputs, "a.pcap", data, split);
    fuzz_write(&inputs, "b.pcap", data + split, size - split);
    rv_source_options options = {.format = "spead",
                                 .receiver = receivers[c.receiver % RV_COUNT(receivers)],
                                 .sync_time = {.gps_s = c.receiver ? 1284035218 : 0},
                                 .antennas_path = antennas_bytes ? antennas_path : NULL,
                                 .nchan = 1 << c.nchan % 22 >> 1,
                                 .heap_samples = c.heap_samples,
                                 .decimation = c.decimation % 17,
                                 .centre_hz = c.decimation % 17 > 1 ? 1.4e9 : 0,
                                 .window_heaps = c.window};
    rv_source *source;
    rv_error err;
    rv_status st = rv_source_open(&source, &inputs, &options, &(rv_notes){0}, &err);
    assert(st == RV_OK || st == RV_INPUT || st == RV_USAGE);
    if (st == RV_OK)
        use(source, &c);
    rv_source_close(source);
    rv_inputs_free(&inputs);
    return 0;
}
