#include "unit.h"

#include "pipeline/grid.h"
#include "pipeline/selection.h"

enum { MAX_SPANS = 3 };

/* Samples may claim to be huge, so that a few of them need many slices. */
typedef struct {
    rv_source base;
    size_t sample_bytes;
} fake_source;

static rv_error err;

static rv_status fake_select(rv_source *source, const bool *used, rv_error *why)
{
    (void)source, (void)used, (void)why;
    return RV_OK;
}

static size_t fake_block_bytes(const rv_source *source, int64_t n_samples)
{
    return 1000 + (size_t)n_samples * ((const fake_source *)source)->sample_bytes;
}

/* From 1 to 2^bits, and as often small as large. */
static int any_size(uint64_t *seed, int bits)
{
    return 1 + rv_random_below(seed, 1 << rv_random_below(seed, bits + 1));
}

/* One sample a second, so that pauses are short. */
static void invent(uint64_t *seed, fake_source *source, rv_axes *axes)
{
    static const rv_source_ops ops = {.select = fake_select, .block_bytes = fake_block_bytes};
    *source = (fake_source){{.ops = &ops, .name = "fake"}, (size_t)any_size(seed, 13) << 12};
    rv_obs *obs = &source->base.obs;
    int n_antennas = any_size(seed, 10), n_bands = any_size(seed, 3), n_chans = any_size(seed, 9);
    assert_int_equal(rv_obs_init(obs, n_antennas, 2, n_bands, &err), RV_OK);
    obs->n_loss_groups = n_antennas;
    obs->bands_interleaved = rv_random_below(seed, 2);
    obs->can_channelise = n_chans <= 16 && rv_random_below(seed, 2);
    obs->n_chans = obs->can_channelise ? 1 : n_chans;
    obs->coding.is_complex = true;
    obs->clock = (rv_clock){1000000000, 1, 1, 0};
    for (int64_t n_spans = 1 + rv_random_below(seed, MAX_SPANS), at = 100; n_spans--;) {
        int64_t end = at + 40 + any_size(seed, 9);
        assert_int_equal(rv_obs_add_span(obs, (rv_span){at, end}, &err), RV_OK);
        at = end + RV_MAX_GAP_S + any_size(seed, 9);
    }
    rv_selection selection = {.nchan = n_chans, .start.absolute = true};
    selection.start.instant.gps_s = obs->clock.epoch_gps_s + rv_random_below(seed, 108);
    selection.spectra = any_size(seed, 11);
    selection.average = any_size(seed, 3) % n_chans;
    assert_int_equal(rv_select(axes, &source->base, &selection, &(rv_notes){0}, &err), RV_OK);
}

static bool was_recorded(const rv_axes *axes, int64_t spectrum)
{
    int64_t first = axes->origin + spectrum * axes->spectrum_samples;
    for (const rv_span *s = axes->obs->spans; s < axes->obs->spans + axes->obs->n_spans; s++)
        if (first >= s->first && first + axes->spectrum_samples <= s->end)
            return true;
    return false;
}

/* The strips of the tiles of one time run through every channel, and none straddles two bands. */
static void check_channels(const rv_grid *grid)
{
    const rv_axes *axes = grid->axes;
    int next = 0;
    for (int across = 0; across < grid->n_tiles_across; across++) {
        rv_work_unit unit = rv_grid_unit(grid, across * grid->n_slices);
        for (int i = 0; i < grid->n_strips; i++) {
            rv_tile_strip strip = rv_grid_strip(grid, &unit, i);
            assert_int_equal(strip.band * axes->n_chans + strip.first_chan, next);
            assert_int_equal(unit.first_chan + strip.tile_chan, next);
            assert_in_range(strip.n_chans, 1, grid->strip.n_chans);
            assert_true(strip.first_chan + strip.n_chans <= axes->n_chans);
            next += strip.n_chans;
        }
        assert_int_equal(next, unit.first_chan + grid->tile_chans);
    }
    assert_int_equal(next, axes->n_bands * axes->n_chans);
}

/* The units of one range of channels run through every integration and recorded spectrum. */
static void check_times(const rv_grid *grid, int across)
{
    const rv_axes *axes = grid->axes;
    int64_t next_integration = 0, next_spectrum = 0, row = grid->n_tiles_across * grid->n_slices;
    assert_int_equal(grid->n_units % row, 0);
    for (int64_t i = 0; i < grid->n_units / grid->n_tiles_across; i++) {
        int64_t slice = i % grid->n_slices;
        rv_work_unit unit =
            rv_grid_unit(grid, i / grid->n_slices * row + across * grid->n_slices + slice);
        assert_int_equal(unit.slice, slice);
        assert_int_equal(unit.first_chan, across * grid->tile_chans);
        assert_int_equal(unit.first_integration, next_integration);
        assert_in_range(unit.n_integrations, 1, grid->tile_integrations);
        assert_int_equal(unit.first_spectrum % axes->n_spectra, 0);
        if (slice == grid->n_slices - 1)
            next_integration += unit.n_integrations;
        if (unit.spectra.first == unit.spectra.end)
            continue;

        assert_in_range(unit.spectra.end - unit.spectra.first, 1, rv_grid_unit_spectra(grid));
        assert_true(unit.spectra.first >= RV_MAX(next_spectrum, unit.first_spectrum));
        assert_true(unit.spectra.end <=
                    unit.first_spectrum + unit.n_integrations * axes->n_spectra);
        for (; next_spectrum < unit.spectra.first; next_spectrum++)
            assert_false(was_recorded(axes, next_spectrum));
        next_spectrum = unit.spectra.end;
        assert_true(was_recorded(axes, unit.spectra.first) &&
                    was_recorded(axes, next_spectrum - 1));
    }
    assert_int_equal(next_integration, axes->n_integrations);
    for (; axes->origin + next_spectrum < rv_obs_extent(axes->obs).end; next_spectrum++)
        assert_false(was_recorded(axes, next_spectrum));
}

TEST(units_cover_everything_once)
{
    int n_sliced = 0, n_batched = 0, n_split_bands = 0, n_joined_bands = 0;
    for (uint64_t trial = 0; trial < 2000; trial++) {
        uint64_t seed = rv_random_stream(1, trial);
        fake_source source;
        rv_axes axes;
        invent(&seed, &source, &axes);
        rv_grid grid = rv_grid_make(&axes, &source.base, (rv_lanes)(trial % 2), INT64_MAX, false);
        check_channels(&grid);
        check_times(&grid, rv_random_below(&seed, grid.n_tiles_across));
        n_sliced += grid.n_slices > 1;
        n_batched += grid.tile_integrations > 1;
        n_split_bands += grid.tile_chans < axes.n_chans;
        n_joined_bands += grid.tile_chans > axes.n_chans;
        rv_axes_free(&axes);
        rv_obs_free(&source.base.obs);
    }
    assert_true(n_sliced && n_batched && n_split_bands && n_joined_bands);
}

int test_grid(void)
{
    const struct CMUnitTest grid[] = {cmocka_unit_test(units_cover_everything_once)};
    return cmocka_run_group_tests(grid, NULL, NULL);
}
