/* A beam as an 8-bit filterbank: Gaussian noise, and the pulses of any bursts and pulsars. */
#include "simulate/scene.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/random.h"
#include "formats/pulsar/sigproc.h"
#include "simulate/pulses.h"

#include <math.h>
#include <stdlib.h>

enum { UNIT_TIMES = 1024, STRIP_CHANS = 64, SIGMA = 16 };

typedef struct {
    float strip[STRIP_CHANS][UNIT_TIMES + 16];
    uint8_t spectra[];
} workspace;

typedef struct {
    rv_scene scene;
    rv_spectra_facts facts;
    rv_pulse_frame frame;
    char header[RV_SIGPROC_HEADER_BYTES];
    size_t header_bytes;
    workspace **spaces; /* for each worker */
    rv_outfile *file;
} simulation;

static void make_unit(void *context, int worker, int slot, int64_t unit)
{
    (void)slot;
    const simulation *sim = context;
    const rv_simulate_options *options = sim->scene.options;
    const int n_chans = sim->facts.n_chans;
    workspace *w = sim->spaces[worker];
    uint64_t state = rv_random_stream(options->seed, (uint64_t)unit);
    for (int first = 0; first < n_chans; first += STRIP_CHANS) {
        int n = RV_MIN(STRIP_CHANS, n_chans - first);
        for (int c = 0; c < n; c++) {
            rv_scene_noise(&sim->scene, &state, SIGMA, w->strip[c], UNIT_TIMES);
            for (const rv_point_source *s = options->sources;
                 s < options->sources + options->n_sources; s++)
                rv_add_pulses(&s->pulses, &sim->frame, rv_spectra_hz(&sim->facts, first + c),
                              (double)(unit * UNIT_TIMES) * sim->facts.sample_s, UNIT_TIMES,
                              (float)(SIGMA * s->power), w->strip[c]);
        }
        for (ptrdiff_t t = 0; t < UNIT_TIMES; t++)
            for (int c = 0; c < n; c++)
                w->spectra[t * n_chans + first + c] =
                    (uint8_t)RV_MIN(w->strip[c][t] + (RV_MEAN_CODE + 0.5f), UINT8_MAX);
    }
}

static rv_status write_unit(void *context, int worker, int64_t unit, rv_error *err)
{
    const simulation *sim = context;
    int64_t n_chans = sim->facts.n_chans,
            count = RV_MIN(UNIT_TIMES, sim->facts.n_samples - unit * UNIT_TIMES);
    if (unit == 0)
        RV_TRY(rv_outfile_write(sim->file, sim->header, sim->header_bytes, 0, err));
    return rv_outfile_write(sim->file, sim->spaces[worker]->spectra, (size_t)(count * n_chans),
                            (int64_t)sim->header_bytes + unit * UNIT_TIMES * n_chans, err);
}

static rv_status describe(simulation *sim, double duration_s, rv_error *err)
{
    const rv_simulate_options *o = sim->scene.options;
    rv_spectra_facts *f = &sim->facts;
    double band_hz = o->vlbi.bandwidth_hz > 0 ? o->vlbi.bandwidth_hz : 320e6;
    *f = (rv_spectra_facts){"simulated",
                            .start = rv_day_time_of((rv_instant){sim->scene.start_gps_s, 0}),
                            .sample_s = o->sample_s > 0 ? o->sample_s : 256e-6,
                            .n_chans = o->total_chans ? o->total_chans : 256};
    f->n_samples = RV_MAX(llround(duration_s / f->sample_s), 1);
    f->width_hz = band_hz / f->n_chans;
    f->top_hz = (o->frequency_hz > 0 ? o->frequency_hz : 1230e6) + band_hz - f->width_hz / 2;
    if (f->n_chans > RV_MAX_SPECTRA_CHANS || f->sample_s < 1e-7 || f->top_hz - band_hz < 1e6 ||
        f->top_hz > 1e12)
        return rv_fail(err, RV_USAGE,
                       "a filterbank has at most %d channels, from 1 MHz to 1 THz, and samples of "
                       "0.1 us or more.",
                       RV_MAX_SPECTRA_CHANS);
    for (int i = 0; i < o->n_sources; i++)
        if (!isnan(o->sources[i].direction.ra_rad) || o->n_antennas || o->metafits || o->bands)
            return rv_fail(err, RV_USAGE,
                           "a filterbank has no sky or antennas. Give only --burst and --pulsar.");
    sim->frame = (rv_pulse_frame){f->top_hz, f->width_hz, f->sample_s, rv_spectra_duration_s(f)};
    sim->header_bytes = rv_sigproc_header(
        sim->header, f, &(rv_beam_axes){.n_beams = 1, .n_stokes = 1, .bits = 8}, 0);
    return RV_OK;
}

static rv_status simulate(simulation *sim, rv_progress *progress, json_t **truth, rv_error *err)
{
    rv_scene *scene = &sim->scene;
    const rv_spectra_facts *f = &sim->facts;
    RV_TRY(rv_scene_claim(scene, err, "beam.fil"));
    RV_TRY(rv_scene_begin(scene, (double)f->n_samples * f->n_chans, err));
    for (int i = 0; i <= scene->n_threads; i++)
        if (!(sim->spaces[i] =
                  rv_buffer_new(sizeof(workspace) + (size_t)UNIT_TIMES * (size_t)f->n_chans)))
            return rv_out_of_memory(err);
    const rv_schedule schedule = {rv_ceil_div(f->n_samples, UNIT_TIMES),
                                  scene->n_threads + 1,
                                  scene->n_threads,
                                  sim,
                                  .compute = make_unit,
                                  .write = write_unit,
                                  .progress = progress,
                                  .n_parts = 1};
    RV_TRY(rv_scene_write(scene, &schedule, &sim->file, err));
    memcpy(scene->sources, scene->options->sources, sizeof scene->sources);
    scene->n_sources = scene->options->n_sources;
    *truth = json_pack("{ss sf sf si sf sf}", "format", "filterbank", "duration_s",
                       rv_spectra_duration_s(f), "time_res_s", f->sample_s, "nchan", f->n_chans,
                       "freq_res_hz", f->width_hz, "reference_hz", f->top_hz);
    return rv_scene_end(scene, *truth, err);
}

rv_status rv_simulate_filterbank(const rv_simulate_options *options, rv_progress *progress,
                                 json_t **truth, rv_error *err)
{
    double duration_s = options->duration_s > 0 ? options->duration_s : 16;
    simulation sim = {0};
    rv_status st = rv_scene_init_bare(&sim.scene, options, duration_s, err);
    if (st == RV_OK)
        st = describe(&sim, duration_s, err);
    if (st == RV_OK)
        st = (sim.spaces = calloc((size_t)sim.scene.n_threads + 1, sizeof(workspace *)))
                 ? simulate(&sim, progress, truth, err)
                 : rv_out_of_memory(err);
    for (int i = 0; sim.spaces && i <= sim.scene.n_threads; i++)
        free(sim.spaces[i]);
    free(sim.spaces);
    rv_scene_free(&sim.scene);
    return st;
}
