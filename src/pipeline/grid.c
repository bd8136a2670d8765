#include "pipeline/grid.h"

#include "base/arith.h"
#include "sky/dispersion.h"

#include <math.h>

enum {
    MAX_TILE_SUM_BYTES = 96 << 20,     /* holds a whole MWA band at its native resolution */
    MAX_CENTRED_SUM_BYTES = 320 << 20, /* each tile of a band repeats its transforms */
    STRIP_SUM_BYTES = 512 << 10,
    BATCH_SUM_BYTES = 8 << 20, /* short integrations share a tile up to this size */
    MAX_BATCH = 4096,

    /* Many inputs need long slices to pay for adding up their sums. Few are faster in cache. */
    MANY_INPUTS = 32,
    LONG_SLICE_BYTES = 32 << 20,
    SHORT_SLICE_BYTES = 4 << 20,
    CACHED_SLICE_BYTES = 2 << 20, /* for few adjacent inputs, where reading is most of the work */
    MAX_CACHED_INPUTS = 64,       /* up to this many, a slice is shorter if its sums are small */
    SLICE_TO_SUMS = 16,           /* the ratio of their bytes */
    MAX_WEIGHED = 1 << 21,        /* spectra of all loss groups, in one slice */
    LANE_CHANS = 16,
};

static int largest_divisor(int n, int64_t at_most)
{
    int divisor = (int)rv_clamp(at_most, 1, n);
    while (n % divisor)
        divisor--;
    return divisor;
}

/* How many channels may share one delay: their sweep is within 1/16 of an integration. */
static int64_t sweeping_chans(const rv_axes *axes)
{
    double lowest_hz = rv_axes_chan_centre_hz(axes, 0, 0);
    double step_s =
        rv_dispersion_s(axes->dm, lowest_hz, lowest_hz + axes->average * axes->native_width_hz);
    return 1 + (int64_t)fmin(rv_axes_integration_s(axes) / 16 / step_s, axes->n_chans - 1);
}

static void cut_channels(rv_grid *grid, int64_t chan_bytes)
{
    const rv_axes *axes = grid->axes;
    int64_t room = (axes->is_centred ? MAX_CENTRED_SUM_BYTES : MAX_TILE_SUM_BYTES) / chan_bytes;
    room = axes->dm > 0 ? RV_MIN(room, sweeping_chans(axes)) : room;
    int band_chans = largest_divisor(axes->n_chans, room);
    int n_bands = axes->obs->bands_interleaved && band_chans == axes->n_chans
                      ? largest_divisor(axes->n_bands, room / band_chans)
                      : 1;
    grid->tile_chans = n_bands * band_chans;

    int64_t strip_chans = RV_MAX(STRIP_SUM_BYTES / chan_bytes, 1);
    if (grid->strip.lanes == RV_ACROSS_CHANNELS)
        strip_chans = rv_ceil_div(strip_chans, LANE_CHANS) * LANE_CHANS;
    if (axes->spectrum_samples > 1) /* an FFT gives all the channels of a band at once */
        strip_chans = band_chans;
    grid->strip.n_chans = (int)RV_MIN(strip_chans, band_chans);
    grid->n_strips = n_bands * (int)rv_ceil_div(band_chans, grid->strip.n_chans);
}

static int64_t longest_slice(const rv_axes *axes, const rv_source *source, double bytes)
{
    enum { TRIAL_SAMPLES = 1 << 16 };
    double sample_bytes = (double)(source->ops->block_bytes(source, TRIAL_SAMPLES) -
                                   source->ops->block_bytes(source, 0)) /
                          TRIAL_SAMPLES;
    double spectra = bytes / (sample_bytes * axes->spectrum_samples);
    return rv_clamp((int64_t)spectra, 1, MAX_WEIGHED / axes->obs->n_loss_groups);
}

static void cut_slices(rv_grid *grid, int64_t longest)
{
    const rv_axes *axes = grid->axes;
    int64_t to_cover = RV_MIN(axes->n_spectra, axes->recorded[axes->n_recorded - 1].end);
    grid->n_slices = rv_ceil_div(to_cover, longest);
    grid->slice_spectra = rv_ceil_div(to_cover, grid->n_slices);
    int heap_samples = axes->obs->heaps.heap_samples;
    if (heap_samples && grid->n_slices > 1 && grid->slice_spectra > heap_samples) {
        grid->slice_spectra -= grid->slice_spectra % heap_samples; /* so no heap is read twice */
        grid->n_slices = rv_ceil_div(to_cover, grid->slice_spectra);
    }
}

rv_grid rv_grid_make(const rv_axes *axes, const rv_source *source, rv_lanes lanes,
                     int64_t max_spectra, bool shifts)
{
    rv_grid grid = {.axes = axes, .strip = {lanes, rv_axes_n_inputs(axes), 1}, .n_abreast = 1};
    int64_t chan_bytes = (int64_t)(rv_sums_count(grid.strip) * 2 * sizeof(double));
    cut_channels(&grid, chan_bytes);

    /* Checkpoints hold whole tiles, so what shapes a tile must stay as it is. */
    bool many = rv_axes_n_inputs(axes) >= MANY_INPUTS;
    int64_t longest = longest_slice(
        axes, source, many || axes->obs->inputs_adjacent ? LONG_SLICE_BYTES : SHORT_SLICE_BYTES);
    cut_slices(&grid, RV_MIN(longest, max_spectra));

    /* A tile's integrations are read as one block, so no pause may come between them. Live
     * ones are not kept waiting for one another. */
    int64_t batch = RV_MIN(RV_MIN(longest / 4 / axes->n_spectra, axes->n_integrations),
                           BATCH_SUM_BYTES / (chan_bytes * grid.tile_chans));
    bool alone = axes->n_recorded > 1 || axes->cut_spectrum || grid.n_slices > 1 || shifts ||
                 rv_source_is_live(source);
    grid.tile_integrations = alone ? 1 : (int)rv_clamp(batch, 1, MAX_BATCH);
    if (rv_axes_n_inputs(axes) <= MAX_CACHED_INPUTS && axes->obs->inputs_adjacent &&
        grid.tile_integrations == 1) {
        int64_t bytes = rv_clamp(many ? SLICE_TO_SUMS * chan_bytes * grid.tile_chans : 0,
                                 CACHED_SLICE_BYTES, LONG_SLICE_BYTES);
        cut_slices(&grid, RV_MIN(longest_slice(axes, source, (double)bytes), max_spectra));
    }
    rv_grid_narrow(&grid, (rv_span){0, axes->n_integrations}, (rv_span){0, axes->n_bands}, 0);
    return grid;
}

void rv_grid_narrow(rv_grid *grid, rv_span integrations, rv_span bands, int64_t n_skipped)
{
    int64_t n_rows = rv_ceil_div(integrations.end - integrations.first, grid->tile_integrations);
    grid->integrations = integrations;
    grid->first_chan = (int)bands.first * grid->axes->n_chans;
    grid->n_tiles_across = (int)(bands.end - bands.first) * grid->axes->n_chans / grid->tile_chans;
    grid->n_skipped = n_skipped;
    grid->n_units = (n_rows * grid->n_tiles_across - n_skipped) * grid->n_slices;
}

int64_t rv_grid_unit_spectra(const rv_grid *grid)
{
    return grid->slice_spectra * grid->tile_integrations;
}

/* From the first recorded spectrum in `wanted` to the last. */
static rv_span recorded_part(const rv_axes *axes, rv_span wanted)
{
    rv_span part = {wanted.first, wanted.first};
    for (const rv_span *r = axes->recorded; r < axes->recorded + axes->n_recorded; r++) {
        if (r->end <= wanted.first || r->first >= wanted.end)
            continue;
        if (part.first == part.end)
            part.first = RV_MAX(r->first, wanted.first);
        part.end = RV_MIN(r->end, wanted.end);
    }
    return part;
}

/* It may then reach past the selection, though not past the recording. */
static void follow_sweep(const rv_grid *grid, rv_work_unit *unit)
{
    const rv_axes *axes = grid->axes;
    int band = unit->first_chan / axes->n_chans, chan = unit->first_chan % axes->n_chans;
    double hz = (rv_axes_chan_centre_hz(axes, band, chan) +
                 rv_axes_chan_centre_hz(axes, band, chan + grid->tile_chans - 1)) /
                2;
    int64_t lag = llround(rv_dispersion_s(axes->dm, hz, axes->dm_reference_hz) *
                          rv_clock_rate_hz(&axes->obs->clock) / axes->spectrum_samples);
    rv_span extent = rv_obs_extent(axes->obs);
    int64_t first = -rv_floor_div(axes->origin - extent.first, axes->spectrum_samples);
    int64_t end = rv_floor_div(extent.end - axes->origin, axes->spectrum_samples);
    unit->first_spectrum += lag;
    unit->spectra = (rv_span){rv_clamp(unit->spectra.first + lag, first, end),
                              rv_clamp(unit->spectra.end + lag, first, end)};
}

rv_work_unit rv_grid_unit(const rv_grid *grid, int64_t index)
{
    const rv_axes *axes = grid->axes;
    int64_t first_tile = index / grid->n_slices / grid->n_abreast * grid->n_abreast;
    int64_t n_abreast = RV_MIN(grid->n_abreast, grid->n_units / grid->n_slices - first_tile);
    index -= first_tile * grid->n_slices;
    int64_t tile = first_tile + index % n_abreast, place = grid->n_skipped + tile;
    rv_work_unit unit = {.tile = grid->first_tile + tile, .slice = index / n_abreast};
    unit.first_chan = grid->first_chan + (int)(place % grid->n_tiles_across) * grid->tile_chans;
    unit.first_integration =
        grid->integrations.first + place / grid->n_tiles_across * grid->tile_integrations;
    unit.n_integrations =
        (int)RV_MIN(grid->tile_integrations, grid->integrations.end - unit.first_integration);
    unit.first_spectrum = (rv_axes_samples(axes, unit.first_integration).first - axes->origin) /
                          axes->spectrum_samples;

    int64_t first = unit.first_spectrum + unit.slice * grid->slice_spectra;
    int64_t end = RV_MIN(first + rv_grid_unit_spectra(grid),
                         unit.first_spectrum + unit.n_integrations * axes->n_spectra);
    if (axes->cut_spectrum < unit.first_spectrum + axes->n_spectra && axes->cut_spectrum)
        first = RV_MAX(first, axes->cut_spectrum);
    unit.spectra = recorded_part(axes, (rv_span){first, RV_MAX(first, end)});
    if (axes->dm > 0)
        follow_sweep(grid, &unit);
    return unit;
}

rv_span rv_grid_spectra(const rv_grid *grid, const rv_work_unit *unit, int index)
{
    int64_t first = unit->first_spectrum + index * grid->axes->n_spectra - unit->spectra.first;
    int64_t count = unit->spectra.end - unit->spectra.first;
    return (rv_span){rv_clamp(first, 0, count), rv_clamp(first + grid->axes->n_spectra, 0, count)};
}

rv_tile_strip rv_grid_strip(const rv_grid *grid, const rv_work_unit *unit, int index)
{
    int n_chans = grid->axes->n_chans, band_chans = RV_MIN(grid->tile_chans, n_chans);
    int per_band = (int)rv_ceil_div(band_chans, grid->strip.n_chans);
    int skipped = index % per_band * grid->strip.n_chans;
    int tile_chan = index / per_band * band_chans + skipped, chan = unit->first_chan + tile_chan;
    return (rv_tile_strip){chan / n_chans, chan % n_chans,
                           RV_MIN(grid->strip.n_chans, band_chans - skipped), tile_chan};
}
