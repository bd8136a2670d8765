#include "replay/loader.h"

#include "base/arith.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LOAD_BYTES = 8 << 20,
    TURN_SPECTRA = 16, /* fill a cache line of a heap */
};

static size_t heaps_per_time(const rv_replay_plan *plan)
{
    return (size_t)plan->n_groups * (size_t)plan->axes.n_antennas;
}

size_t rv_load_index(const rv_replay_plan *plan, int64_t time, int group, int antenna)
{
    int64_t band = time * plan->axes.n_bands + group / plan->band_groups;
    return (size_t)((band * plan->axes.n_antennas + antenna) * plan->band_groups +
                    group % plan->band_groups);
}

rv_status rv_loader_init(rv_loader *loader, const rv_replay_plan *plan, rv_error *err)
{
    const rv_source *source = plan->source;
    const rv_coding *coding = &source->obs.coding;
    *loader = (rv_loader){plan, .codes_are_levels = coding->bits == 8};
    for (int code = 0; code < 1 << coding->bits; code++) {
        loader->levels[code] =
            (int8_t)fmaxf(coding->levels[code], plan->options->clip ? -127 : -128);
        loader->codes_are_levels &= (uint8_t)loader->levels[code] == code;
    }
    size_t read_bytes =
        source->ops->block_bytes(source, plan->heap_samples) - source->ops->block_bytes(source, 0);
    size_t time_bytes = RV_MAX(heaps_per_time(plan) * plan->heap_bytes, read_bytes);
    loader->max_times = rv_clamp((int64_t)(LOAD_BYTES / time_bytes), 1, plan->n_times);
    loader->block.data =
        rv_buffer_new(source->ops->block_bytes(source, loader->max_times * plan->heap_samples));
    return loader->block.data ? RV_OK : rv_out_of_memory(err);
}

rv_status rv_load_init(rv_load *load, const rv_loader *loader, rv_error *err)
{
    size_t n_heaps = (size_t)loader->max_times * heaps_per_time(loader->plan);
    *load = (rv_load){.payloads = rv_buffer_new(n_heaps * loader->plan->heap_bytes),
                      .lost = calloc(n_heaps, sizeof *load->lost)};
    if (!load->payloads || !load->lost)
        return rv_out_of_memory(err);
    if (loader->plan->axes.obs->n_pols == 1)
        memset(load->payloads, 0, n_heaps * loader->plan->heap_bytes);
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
                load->lost[rv_load_index(plan, t, band * plan->band_groups + g, a)] = true;
    }
}

/* Decodes `count` samples of one input, starting at `bit`, into their places in a heap. */
static void decode(const rv_loader *loader, size_t bit, int count, int8_t *restrict out)
{
    const uint8_t *data = loader->block.data;
    const int8_t *levels = loader->levels;
    size_t stride = loader->block.time_bits;
    int bits = loader->plan->axes.obs->coding.bits;
    int8_t *end = out + (size_t)count * RV_HEAP_SAMPLE_BYTES;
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

/* Whether each channel of an antenna lies in the block as it will in a heap. */
static bool lies_as_heaps(const rv_loader *loader)
{
    const rv_axes *axes = &loader->plan->axes;
    bool same = loader->codes_are_levels && axes->obs->n_pols == 2 &&
                loader->block.time_bits == (size_t)8 * RV_HEAP_SAMPLE_BYTES;
    for (int a = 0; same && a < axes->n_antennas; a++)
        same = input_bit(loader, 2 * a + 1) == input_bit(loader, 2 * a) + 16;
    return same;
}

/* Fills one band of one heap time, which starts at `bit` in the block, for every antenna. */
static void turn(const rv_loader *loader, size_t bit, int8_t *out)
{
    const rv_replay_plan *plan = loader->plan;
    const rv_block *block = &loader->block;
    int n_pols = plan->axes.obs->n_pols, n_chans = plan->axes.obs->n_chans;
    size_t chan_bytes = (size_t)plan->heap_samples * RV_HEAP_SAMPLE_BYTES;
    bool copies = lies_as_heaps(loader);
    int piece = !copies && plan->axes.obs->inputs_adjacent ? TURN_SPECTRA : plan->heap_samples;
    for (int s = 0; s < plan->heap_samples; s += piece) {
        for (int chan = 0; chan < n_chans; chan++) {
            size_t from = bit + (size_t)s * block->time_bits + (size_t)chan * block->chan_bits;
            int8_t *to = out + (size_t)chan * chan_bytes + (size_t)s * RV_HEAP_SAMPLE_BYTES;
            for (int a = 0; a < plan->axes.n_antennas; a++, to += (size_t)n_chans * chan_bytes) {
                if (copies)
                    memcpy(to, block->data + (from + input_bit(loader, 2 * a)) / 8, chan_bytes);
                for (int pol = 0; !copies && pol < n_pols; pol++)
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
             load->payloads +
                 rv_load_index(plan, t, band * plan->band_groups, 0) * plan->heap_bytes);
}

rv_status rv_loader_read(rv_loader *loader, rv_span times, rv_load *load, rv_error *err)
{
    const rv_replay_plan *plan = loader->plan;
    rv_span samples = {plan->numbering.first_sample + times.first * plan->heap_samples,
                       plan->numbering.first_sample + times.end * plan->heap_samples};
    load->times = times;
    memset(load->lost, 0, (size_t)loader->max_times * heaps_per_time(plan) * sizeof *load->lost);
    for (int band = 0; band < plan->axes.n_bands; band++) {
        if (band == 0 || !plan->axes.obs->bands_interleaved)
            RV_TRY(
                rv_source_read(plan->source, plan->axes.bands[band], samples, &loader->block, err));
        take_band(loader, load, band);
    }
    return RV_OK;
}

void rv_load_free(rv_load *load)
{
    free(load->payloads);
    free(load->lost);
}

void rv_loader_free(rv_loader *loader)
{
    free(loader->block.data);
    free(loader->block.losses);
}
