/* Writes made-up visibilities of a VLBI job through an output format, last tile first.
 *
 *   scans OUT FEEDS TILE_BANDS START,INTEGRATIONS,SOURCE,STATIONS...
 *
 * A scan's START is in seconds, and STATIONS has a bit for each that is present. The formulae are
 * also in test_vlbi_outputs.py. */
#include "base/arith.h"
#include "formats/formats.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N_STATIONS = 4, N_BANDS = 4, N_CHANS = 3, N_TONES = 2, MAX_SCANS = 32 };
enum { MAX_VALUES = N_STATIONS * N_STATIONS * N_BANDS * N_CHANS * 4 };

static rv_target targets[] = {{"3C454.3", {5.99, 0.28}},
                              {"A name of over sixteen letters", {0.1, -0.2}},
                              {"A name of over sixteen characters", {3, 1.2}}};

static void describe_array(rv_obs *obs)
{
    static const double first_hz[N_BANDS] = {8400.75e6, 8402.25e6, 8403e6, 86220.49e6};
    obs->telescope = "VLBI";
    obs->site = (rv_site){0.6, -2.1, 0};
    obs->dut1_s = -0.1094;
    obs->clock = (rv_clock){1315699216, 3000000, 1, 0}; /* 2021-09-14T23:59:58 */
    obs->antennas[0] = (rv_antenna){"BR", 1, {4e5, 1.5e6, -2e5}, false, RV_AZ_EL, 2.125, "", 2};
    obs->antennas[1] =
        (rv_antenna){"FD", 2, {1.7e6, -3e5, -2.5e5}, false, RV_EQUATORIAL, 6.5, "", 1};
    obs->antennas[2] =
        (rv_antenna){"MK", 3, {-3.3e6, -1e6, -1e6}, false, RV_NASMYTH_LEFT, 0, "", 2};
    obs->antennas[3] =
        (rv_antenna){"HOBART12M", 7, {2e5, 1e5, -4e3}, false, RV_XY_EAST_WEST, 0, "YX", 8};
    for (int band = 0; band < N_BANDS; band++)
        obs->bands[band].first_hz = first_hz[band];
}

static void add_scan(rv_axes *axes, rv_vlbi_axes *vlbi, char *text)
{
    static bool present[MAX_SCANS][N_STATIONS];
    static rv_delay_track tracks[N_STATIONS];
    rv_axes_scan *scan = &vlbi->scans[vlbi->n_scans];
    *scan = (rv_axes_scan){text, .first_integration = axes->n_integrations,
                           .present = present[vlbi->n_scans++], .tracks = tracks};
    scan->start = rv_instant_plus(rv_clock_instant(&axes->obs->clock, 0), strtod(text, &text));
    axes->n_integrations += scan->n_integrations = strtol(text + 1, &text, 10);
    scan->target = (int)strtol(text + 1, &text, 10);
    vlbi->n_targets = RV_MAX(vlbi->n_targets, scan->target + 1);
    for (int a = 0; a < N_STATIONS; a++)
        scan->present[a] = strtol(text + 1, NULL, 10) >> a & 1;
}

static rv_status write_tile(rv_sink *sink, int64_t integration, int first_chan, rv_error *err)
{
    const rv_axes *axes = sink->output->axes;
    const bool *present = rv_axes_scan_of(axes, integration)->present;
    int n_pols = axes->obs->n_pols, end = first_chan + sink->output->tile_chans, at = 0;
    float values[MAX_VALUES][2], weights[MAX_VALUES];
    rv_tone tones[N_BANDS * N_STATIONS * 2 * N_TONES], *tone = tones;
    for (int row = 0; row < sink->layout.n_rows; row++) {
        for (int chan = first_chan; chan < end; chan++) {
            for (int p = 0; p < sink->layout.row_products; p++, at++) {
                rv_product in = sink->layout.products[row * sink->layout.row_products + p];
                int band = chan / N_CHANS;
                bool has = present[in.a / n_pols] && present[in.b / n_pols];
                values[at][0] =
                    (float)(has * (1000 * integration + 50 * (int64_t)chan + (int64_t)in.a * in.b));
                values[at][1] = (float)(has * (in.b - in.a) * (chan + 1));
                weights[at] = (float)(has * ((in.a + in.b + band) % 5)) / 4;
            }
        }
    }
    for (int band = first_chan / N_CHANS; band < end / N_CHANS; band++)
        for (int input = 0; input < N_STATIONS * n_pols; input++)
            for (int i = 0; i < N_TONES; i++)
                *tone++ = (rv_tone){i > band ? 0 : 1e6 * (8401 + band + i), (float)integration,
                                    (float)input};
    return sink->ops->write(
        sink, &(rv_tile){integration, 1, first_chan, values, weights, .tones = tones}, err);
}

static rv_status write_all(rv_sink **sink, const rv_output *output, rv_error *err)
{
    const rv_output_format *format;
    RV_TRY(rv_output_format_find(&format, NULL, output->path, err));
    RV_TRY(format->plan(sink, output, &(rv_notes){0}, err));
    RV_TRY((*sink)->ops->open(*sink, err));
    for (int chan = N_BANDS * N_CHANS - output->tile_chans; chan >= 0; chan -= output->tile_chans)
        for (int64_t i = output->axes->n_integrations - 1; i >= 0; i--)
            RV_TRY(write_tile(*sink, i, chan, err));
    printf("%.0f\n", (*sink)->bytes);
    return (*sink)->ops->commit(*sink, &(rv_tally){.total = 1000}, err);
}

int main(int argc, char **argv)
{
    rv_obs obs = {0};
    rv_error err;
    rv_axes_scan scans[MAX_SCANS];
    rv_vlbi_axes vlbi = {"it's", targets, scans, .max_tones = N_TONES};
    int numbers[] = {0, 1, 2, 3};
    rv_axes axes = {&obs,
                    N_STATIONS,
                    N_BANDS,
                    numbers,
                    numbers,
                    .spectrum_samples = 12,
                    .native_chans = 2 * N_CHANS,
                    .native_width_hz = 250e3,
                    .average = 2,
                    .n_chans = N_CHANS,
                    .n_spectra = 125000,
                    .vlbi = &vlbi};
    if (argc < 5 || argc > 4 + MAX_SCANS ||
        rv_obs_init(&obs, N_STATIONS, (int)strlen(argv[2]), N_BANDS, &err) != RV_OK)
        return RV_USAGE;
    snprintf(obs.feeds, sizeof obs.feeds, "%s", argv[2]);
    describe_array(&obs);
    for (int i = 4; i < argc; i++)
        add_scan(&axes, &vlbi, argv[i]);
    json_t *provenance = json_pack("{ss}", "program", "scans");
    rv_output output = {argv[1],
                        &axes,
                        1,
                        N_CHANS * (int)strtol(argv[3], NULL, 10),
                        .inputs = &(rv_inputs){0},
                        .provenance = provenance,
                        .centre = &targets[0].direction};
    rv_sink *sink = NULL;
    rv_status st = write_all(&sink, &output, &err);
    if (st != RV_OK)
        fprintf(stderr, "%s\n", err.text);
    rv_sink_free(sink);
    json_decref(provenance);
    rv_obs_free(&obs);
    return (int)st;
}
