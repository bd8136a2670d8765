#include "replay/loader.h"

#include "base/arith.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LOAD_BYTES = 8 << 20,
    LINE_BYTES = 64,
    TURN_SPECTRA = LINE_BYTES / RV_HEAP_SAMPLE_BYTES,
};

size_t rv_load_index(const rv_replay_plan *plan, int64_t time, int group, int antenna)
{
    int64_t band = time * plan->axes.n_bands + group / plan->band_groups;
    return (size_t)((band * plan->axes.n_antennas + antenna) * plan->band_groups +
                    group % plan->band_groups);
}

static bool holds_heaps(const rv_replay_plan *plan)
{
    return plan->source->ops->read_heaps != NULL;
}

rv_status rv_loader_init(rv_loader *loader, const rv_replay_plan *plan, rv_error *err)
{
    const rv_source *source = plan->source;
    const rv_coding *coding = &source->obs.coding;
    *loader = (rv_loader){.plan = plan};
    float lowest = plan->options->clip ? -INT8_MAX : INT8_MIN;
    for (int code = 0; code < 1 << coding->bits; code++)
        loader->levels[code] = (uint8_t)(int)fmaxf(coding->levels[code], lowest);

    size_t block_bytes =
        source->ops->block_bytes(source, plan->heap_samples) - source->ops->block_bytes(source, 0);
    size_t time_bytes = RV_MAX(plan->heaps_per_time * plan->heap_bytes, block_bytes);
    loader->max_times = rv_clamp((int64_t)(LOAD_BYTES / time_bytes), 1, plan->n_times);
    size_t read_bytes = source->ops->block_bytes(source, loader->max_times * plan->heap_samples);
    loader->read_bytes = (read_bytes + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES;
    if (holds_heaps(plan))
        loader->recorded =
            calloc((size_t)(loader->max_times * plan->axes.n_antennas), sizeof *loader->recorded);
    else
        loader->block.data = rv_buffer_new(loader->read_bytes);
    return loader->recorded || loader->block.data ? RV_OK : rv_out_of_memory(err);
}

rv_status rv_load_init(rv_load *load, const rv_loader *loader, rv_error *err)
{
    const rv_replay_plan *plan = loader->plan;
    size_t n_heaps = (size_t)loader->max_times * plan->heaps_per_time;
    size_t bytes = holds_heaps(plan) ? loader->read_bytes * (size_t)plan->axes.n_bands
                                     : n_heaps * plan->heap_bytes;
    *load = (rv_load){.payloads = calloc(n_heaps, sizeof *load->payloads),
                      .memory = rv_buffer_new(bytes)};
    if (!load->payloads || !load->memory)
        return rv_out_of_memory(err);
    if (plan->axes.obs->n_pols == 1)
        memset(load->memory, 0, bytes);
    return RV_OK;
}

static void clip(uint8_t *values, size_t count)
{
    const uint64_t low = 0x7f7f7f7f7f7f7f7f;
    size_t i = 0;
    for (uint64_t word; i + sizeof word <= count; i += sizeof word) {
        memcpy(&word, values + i, sizeof word);
        word |= (word & ~((word & low) + low) & ~low) >> 7; /* bytes with only their top bit set */
        memcpy(values + i, &word, sizeof word);
    }
    for (; i < count; i++)
        values[i] |= values[i] == 0x80;
}

static rv_status read_recorded(rv_loader *loader, rv_span samples, rv_load *load, int band,
                               rv_error *err)
{
    const rv_replay_plan *plan = loader->plan;
    const uint8_t **heap = loader->recorded;
    uint8_t *memory = load->memory + (size_t)band * loader->read_bytes;
    RV_TRY(plan->source->ops->read_heaps(plan->source, plan->axes.bands[band], samples, memory,
                                         heap, err));
    for (int64_t t = 0; t < load->times.end - load->times.first; t++) {
        for (int a = 0; a < plan->axes.n_antennas; a++, heap++) {
            if (*heap && plan->options->clip)
                clip(memory + (*heap - memory), (size_t)plan->band_groups * plan->heap_bytes);
            for (int g = 0; g < plan->band_groups; g++)
                load->payloads[rv_load_index(plan, t, band * plan->band_groups + g, a)] =
                    *heap ? *heap + (size_t)g * plan->heap_bytes : NULL;
        }
    }
    return RV_OK;
}

/* The block's number for the first channel of a band of the axes. */
static int first_block_chan(const rv_loader *loader, int band)
{
    const rv_axes *axes = &loader->plan->axes;
    return (axes->bands[band] - loader->block.first_band) * axes->obs->n_chans;
}

static bool in_loss_group(const rv_axes *axes, int antenna, int group)
{
    int n_pols = axes->obs->n_pols;
    return rv_axes_input(axes, antenna * n_pols)->loss_group == group ||
           rv_axes_input(axes, antenna * n_pols + n_pols - 1)->loss_group == group;
}

/* A group of -1 stands for every input. */
static void mark_loss(const rv_loader *loader, rv_load *load, int band, const rv_loss *loss)
{
    const rv_replay_plan *plan = loader->plan;
    int first = RV_MAX(loss->first_chan - first_block_chan(loader, band), 0);
    int end = RV_MIN(loss->end_chan - first_block_chan(loader, band), plan->axes.obs->n_chans);
    for (int a = 0; first < end && a < plan->axes.n_antennas; a++) {
        if (loss->group >= 0 && !in_loss_group(&plan->axes, a, loss->group))
            continue;
        for (int64_t t = loss->samples.first / plan->heap_samples;
             t * plan->heap_samples < loss->samples.end; t++)
            for (int g = first / plan->heap_chans; g * plan->heap_chans < end; g++)
                load->payloads[rv_load_index(plan, t, band * plan->band_groups + g, a)] = NULL;
    }
}

/* Decodes `count` samples of one input, starting at `bit`, into their places in a heap. */
static void decode(const rv_loader *loader, size_t bit, int count, uint8_t *restrict out)
{
    const uint8_t *data = loader->block.data;
    const uint8_t *levels = loader->levels;
    size_t stride = loader->block.time_bits;
    int bits = loader->plan->axes.obs->coding.bits;
    uint8_t *end = out + (size_t)count * RV_HEAP_SAMPLE_BYTES;
    if (bits == 4) {
        for (data += bit / 8; out < end; out += RV_HEAP_SAMPLE_BYTES, data += stride / 8) {
            out[0] = levels[*data & 15];
            out[1] = levels[*data >> 4];
        }
        return;
    }
    for (; out < end; out += RV_HEAP_SAMPLE_BYTES, bit += stride) {
        out[0] = levels[rv_code_at(data, bit, bits)];
        out[1] = levels[rv_code_at(data, bit + (size_t)bits, bits)];
    }
}

static size_t input_bit(const rv_loader *loader, int input)
{
    return (size_t)rv_axes_input(&loader->plan->axes, input)->position *
           loader->block.position_bits;
}

/* Fills one band of one heap time, which starts at `bit` in the block, for every antenna. */
static void turn(const rv_loader *loader, size_t bit, uint8_t *out)
{
    const rv_replay_plan *plan = loader->plan;
    const rv_block *block = &loader->block;
    int n_pols = plan->axes.obs->n_pols, n_chans = plan->axes.obs->n_chans;
    size_t chan_bytes = (size_t)plan->heap_samples * RV_HEAP_SAMPLE_BYTES;
    int piece = plan->axes.obs->inputs_adjacent ? TURN_SPECTRA : plan->heap_samples;
    for (int s = 0; s < plan->heap_samples; s += piece) {
        for (int chan = 0; chan < n_chans; chan++) {
            size_t from = bit + (size_t)s * block->time_bits + (size_t)chan * block->chan_bits;
            uint8_t *to = out + (size_t)chan * chan_bytes + (size_t)s * RV_HEAP_SAMPLE_BYTES;
            for (int a = 0; a < plan->axes.n_antennas; a++, to += (size_t)n_chans * chan_bytes) {
                for (int pol = 0; pol < n_pols; pol++)
                    decode(loader, from + input_bit(loader, a * n_pols + pol),
                           RV_MIN(piece, plan->heap_samples - s), to + (size_t)pol * 2);
            }
        }
    }
}

static void take_band(const rv_loader *loader, rv_load *load, int band)
{
    const rv_replay_plan *plan = loader->plan;
    const rv_block *block = &loader->block;
    if (block->empty) {
        int first = first_block_chan(loader, band);
        rv_loss all = {-1, first, first + plan->axes.obs->n_chans,
                       .samples = {0, block->n_samples}};
        mark_loss(loader, load, band, &all);
        return;
    }
    for (size_t i = 0; i < block->n_losses; i++)
        mark_loss(loader, load, band, &block->losses[i]);
    size_t bit = block->first_bit + (size_t)first_block_chan(loader, band) * block->chan_bits;
    for (int64_t t = 0; t < load->times.end - load->times.first; t++)
        turn(loader, bit + (size_t)(t * plan->heap_samples) * block->time_bits,
             load->memory + rv_load_index(plan, t, band * plan->band_groups, 0) * plan->heap_bytes);
}

static rv_status read_turned(rv_loader *loader, rv_span samples, rv_load *load, int band,
                             rv_error *err)
{
    const rv_replay_plan *plan = loader->plan;
    if (band == 0 || !plan->axes.obs->bands_interleaved)
        RV_TRY(rv_source_read(plan->source, plan->axes.bands[band], samples, &loader->block, err));
    take_band(loader, load, band);
    return RV_OK;
}

rv_status rv_loader_read(rv_loader *loader, rv_span times, rv_load *load, rv_error *err)
{
    const rv_replay_plan *plan = loader->plan;
    rv_span samples = {plan->numbering.first_sample + times.first * plan->heap_samples,
                       plan->numbering.first_sample + times.end * plan->heap_samples};
    load->times = times;
    for (size_t i = 0; i < (size_t)loader->max_times * plan->heaps_per_time; i++)
        load->payloads[i] = holds_heaps(plan) ? NULL : load->memory + i * plan->heap_bytes;
    for (int band = 0; band < plan->axes.n_bands; band++)
        RV_TRY((holds_heaps(plan) ? read_recorded : read_turned)(loader, samples, load, band, err));
    return RV_OK;
}

void rv_load_free(rv_load *load)
{
    free(load->payloads);
    free(load->memory);
}

void rv_loader_free(rv_loader *loader)
{
    free(loader->recorded);
    free(loader->block.data);
    free(loader->block.losses);
}
