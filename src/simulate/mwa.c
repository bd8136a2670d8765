/* Legacy VCS files. Within a 10 kHz channel, a delay is only a turn of phase. */
#include "simulate/observation.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/random.h"
#include "simulate/pulses.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    UNIT_STEPS = 200, /* the sky stands still for these 20 ms */
    FILE_UNITS = RV_VCS_RATE / UNIT_STEPS,
    MAX_LEVEL = 7,
};
static const float RMS = 2; /* of each component, in levels, at the largest digital gain */

typedef struct {
    rv_scene scene;
    rv_bands bands;
    int64_t n_steps;
    const rv_mwa_tile *tile_at[RV_VCS_INPUTS];
    int pol_at[RV_VCS_INPUTS];
    uint8_t **buffers; /* for each worker */

    /* The file being written. */
    rv_outfile *file;
    int64_t second;
    int channel;
    float gain_at[RV_VCS_INPUTS];
} simulation;

/* A source's amplitude and phase at each position, in one channel. */
typedef struct {
    float re[RV_VCS_INPUTS], im[RV_VCS_INPUTS];
    float amplitudes[UNIT_STEPS]; /* at each time */
} response;

static int unit_steps(const simulation *sim, int64_t unit)
{
    return (int)RV_MIN(UNIT_STEPS, sim->n_steps - sim->second * RV_VCS_RATE - unit * UNIT_STEPS);
}

static void find_response(const simulation *sim, const double direction[3], double amplitude,
                          double freq_hz, response *out)
{
    for (int p = 0; p < RV_VCS_INPUTS; p++) {
        double cable_m =
            sim->scene.options->no_cables ? 0 : sim->tile_at[p]->cable_m[sim->pol_at[p]];
        double delay_s = rv_scene_delay_s(direction, sim->tile_at[p]) + cable_m / RV_LIGHT_M_S;
        out->re[p] = (float)(amplitude * cos(2 * M_PI * freq_hz * delay_s));
        out->im[p] = (float)(amplitude * -sin(2 * M_PI * freq_hz * delay_s));
    }
}

static inline int nibble(float value)
{
    float raised = value + (MAX_LEVEL + 0.5f); /* so that truncating rounds */
    raised = raised < 0 ? 0 : raised;
    raised = raised > 2 * MAX_LEVEL ? 2 * MAX_LEVEL : raised;
    return ((int)raised - MAX_LEVEL) & 15;
}

static void make_row(const simulation *sim, const response *responses, int t, uint64_t *state,
                     uint8_t *out)
{
    const rv_scene *scene = &sim->scene;
    float v[2][RV_VCS_INPUTS], wave[4]; /* an unpolarised source gives X and Y a wave each */
    rv_scene_noise(scene, state, RMS / sqrtf((float)scene->total_power), v[0], RV_VCS_INPUTS);
    rv_scene_noise(scene, state, RMS / sqrtf((float)scene->total_power), v[1], RV_VCS_INPUTS);
    for (const response *r = responses; r < responses + scene->n_sources; r++) {
        rv_scene_noise(scene, state, r->amplitudes[t], wave, 4);
        float x_re = wave[0], x_im = wave[1], y_re = wave[2], y_im = wave[3];
        for (int p = 0; p < RV_VCS_INPUTS; p++) {
            float re = sim->pol_at[p] ? y_re : x_re, im = sim->pol_at[p] ? y_im : x_im;
            v[0][p] += re * r->re[p] - im * r->im[p];
            v[1][p] += re * r->im[p] + im * r->re[p];
        }
    }
    for (int p = 0; p < RV_VCS_INPUTS; p++)
        out[p] =
            (uint8_t)(nibble(v[0][p] * sim->gain_at[p]) | nibble(v[1][p] * sim->gain_at[p]) << 4);
}

static void make_unit(void *context, int worker, int slot, int64_t unit)
{
    (void)slot;
    const simulation *sim = context;
    const rv_scene *scene = &sim->scene;
    double directions[RV_MAX_SOURCES][3];
    response responses[RV_MAX_SOURCES];
    rv_scene_directions(scene, (double)sim->second + ((double)unit + 0.5) / FILE_UNITS, directions);
    int64_t stream =
        ((scene->start_gps_s + sim->second) * RV_MWA_CHANNELS + sim->channel) * FILE_UNITS;
    const rv_pulse_frame frame = {rv_mwa_first_hz(sim->bands.channels[sim->bands.count - 1]) +
                                      (RV_VCS_CHANS - 1) * RV_VCS_RATE,
                                  RV_VCS_RATE, 1.0 / RV_VCS_RATE,
                                  (double)sim->n_steps / RV_VCS_RATE};

    for (int chan = 0; chan < RV_VCS_CHANS; chan++) {
        uint64_t state = rv_random_stream(scene->options->seed,
                                          (uint64_t)((stream + unit) * RV_VCS_CHANS + chan));
        double hz = rv_mwa_first_hz(sim->channel) + chan * RV_VCS_RATE;
        for (int s = 0; s < scene->n_sources; s++) {
            find_response(sim, directions[s],
                          RMS * sqrt(scene->sources[s].power / scene->total_power), hz,
                          &responses[s]);
            rv_pulse_amplitudes(&scene->sources[s].pulses, &frame, hz,
                                (double)sim->second + (double)unit / FILE_UNITS, UNIT_STEPS,
                                responses[s].amplitudes);
        }
        for (int t = 0, n = unit_steps(sim, unit); t < n; t++)
            make_row(sim, responses, t, &state,
                     sim->buffers[worker] + (size_t)(t * RV_VCS_CHANS + chan) * RV_VCS_INPUTS);
    }
}

static rv_status write_unit(void *context, int worker, int64_t unit, rv_error *err)
{
    const simulation *sim = context;
    return rv_outfile_write(sim->file, sim->buffers[worker],
                            (size_t)unit_steps(sim, unit) * RV_VCS_STEP_BYTES,
                            unit * UNIT_STEPS * RV_VCS_STEP_BYTES, err);
}

static rv_status write_files(simulation *sim, rv_progress *progress, rv_error *err)
{
    int64_t n_files = rv_ceil_div(sim->n_steps, RV_VCS_RATE) * sim->bands.count;
    for (int64_t i = 0; i < n_files; i++) {
        sim->second = i / sim->bands.count;
        sim->channel = sim->bands.channels[i % sim->bands.count];
        for (int p = 0; p < RV_VCS_INPUTS; p++) {
            int tile = (int)(sim->tile_at[p] - sim->scene.array.tiles);
            sim->gain_at[p] = rv_observation_gain(&sim->scene, &sim->bands, sim->channel,
                                                  2 * tile + sim->pol_at[p]);
        }
        int64_t n_steps = RV_MIN(RV_VCS_RATE, sim->n_steps - sim->second * RV_VCS_RATE);
        rv_schedule schedule = {.n_units = rv_ceil_div(n_steps, UNIT_STEPS),
                                .n_workers = sim->scene.n_threads + 1,
                                .n_slots = sim->scene.n_threads,
                                .context = sim,
                                .compute = make_unit,
                                .write = write_unit,
                                .progress = progress,
                                .part = (double)i,
                                .n_parts = (double)n_files};
        RV_TRY(rv_scene_write(&sim->scene, &schedule, &sim->file, err));
    }
    return RV_OK;
}

static rv_status simulate(simulation *sim, rv_progress *progress, json_t **truth, rv_error *err)
{
    rv_scene *scene = &sim->scene;
    const rv_simulate_options *options = scene->options;
    RV_TRY(rv_observation_choose_bands(scene, &sim->bands, err));
    if (options->metafits)
        RV_TRY(rv_metafits_check_legacy(&scene->array, options->metafits, err));
    for (int i = 0; i < RV_VCS_INPUTS; i++) {
        int position = rv_vcs_position(scene->array.tiles[i / 2].input[i % 2]);
        sim->tile_at[position] = &scene->array.tiles[i / 2];
        sim->pol_at[position] = i % 2;
    }
    for (int64_t second = 0; second * RV_VCS_RATE < sim->n_steps; second++)
        for (int b = 0; b < sim->bands.count; b++)
            RV_TRY(rv_scene_claim(scene, err, "%" PRId64 "_%" PRId64 "_ch%03d.dat",
                                  scene->array.obsid, scene->start_gps_s + second,
                                  sim->bands.channels[b]));
    RV_TRY(rv_observation_begin(scene, (double)sim->n_steps * sim->bands.count * RV_VCS_STEP_BYTES,
                                err));

    for (int i = 0; i <= scene->n_threads; i++)
        if (!(sim->buffers[i] = rv_buffer_new((size_t)UNIT_STEPS * RV_VCS_STEP_BYTES)))
            return rv_out_of_memory(err);
    RV_TRY(write_files(sim, progress, err));
    RV_TRY(rv_observation_write_metafits(scene, err));
    *truth = json_pack("{ss sI sf sb}", "format", "mwa", "obsid", (json_int_t)scene->array.obsid,
                       "duration_s", (double)sim->n_steps / RV_VCS_RATE, "cable_delays",
                       options->metafits && !options->no_cables);
    return rv_scene_end(scene, *truth, err);
}

rv_status rv_simulate_mwa(const rv_simulate_options *options, rv_progress *progress, json_t **truth,
                          rv_error *err)
{
    if (options->n_antennas || options->bits || options->frame_chans || options->sampling ||
        options->sample_rate_hz > 0 || options->frequency_hz > 0)
        return rv_fail(err, RV_USAGE,
                       "a legacy MWA file has a fixed layout. Leave out the options for VDIF.");
    RV_TRY(rv_scene_refuse_heaps(options, err));
    double duration_s = options->duration_s > 0 ? options->duration_s : 1;
    uint8_t *buffers[FILE_UNITS + 1] = {0};
    simulation sim = {.buffers = buffers};
    rv_status st = rv_scene_init(&sim.scene, options, rv_mwa_site, RV_VCS_TILES, duration_s, err);
    if (st == RV_OK) {
        sim.scene.n_threads = RV_MIN(sim.scene.n_threads, FILE_UNITS);
        sim.n_steps = RV_MAX(llround(duration_s * RV_VCS_RATE), 1);
        st = simulate(&sim, progress, truth, err);
    }
    for (int i = 0; i < RV_COUNT(buffers); i++)
        free(buffers[i]);
    rv_scene_free(&sim.scene);
    return st;
}
