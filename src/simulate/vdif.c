/* VDIF, a file for each station. The sources are made as spectra, turned by each station's delay
 * and transformed to time. A delay wraps around its block, which costs delay / block of the
 * signal: under 1% for an array of a kilometre. */
#include "simulate/scene.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/random.h"
#include "simulate/frames.h"

#include <complex.h>
#include <fftw3.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PAYLOAD_BYTES = 8192, MIN_BLOCK_SAMPLES = 1 << 15, MAX_BLOCK_BYTES = 64 << 20 };

typedef struct {
    float complex *waves;    /* of one source */
    float complex *spectrum; /* [bin] */
    float *series, *noise;
    uint8_t *frames;
} workspace;

typedef struct {
    rv_scene scene;
    rv_vdif_layout layout;
    int n_stations, frame_bytes;
    int64_t rate, n_frames;
    double first_hz, band_hz;
    int block_frames, block_samples, n_bins; /* a unit is one block of one station */
    fftwf_plan plan;
    workspace *spaces; /* for each worker */

    int station; /* the one being written */
    rv_outfile *file;
} simulation;

static size_t round_up(size_t count)
{
    return (count + 3) / 4 * 4;
}

/* The sources as one station sees them in one band, as a spectrum of unit total power. */
static void make_spectrum(const simulation *sim, workspace *w, int64_t block, int band,
                          double (*directions)[3])
{
    const rv_scene *scene = &sim->scene;
    double bin_hz = (double)sim->rate / sim->block_samples;
    uint64_t state = rv_random_stream(scene->options->seed,
                                      (uint64_t)(block * sim->layout.n_chans + band) << 16);
    memset(w->spectrum, 0, (size_t)(sim->n_bins + 1) * sizeof *w->spectrum);
    for (int s = 0; s < scene->n_sources; s++) {
        double delay_s = rv_scene_delay_s(directions[s], &scene->array.tiles[sim->station]);
        double variance = scene->sources[s].power / scene->total_power / sim->n_bins;
        double complex turn = cexp(-2 * M_PI * I * (sim->first_hz + band * sim->band_hz) * delay_s);
        double complex step = cexp(-2 * M_PI * I * bin_hz * delay_s);
        rv_scene_noise(scene, &state, (float)sqrt(variance / (sim->layout.is_complex ? 1 : 4)),
                       (float *)w->waves, round_up(2 * (size_t)sim->n_bins));
        for (int bin = 0; bin < sim->n_bins; bin++, turn *= step)
            w->spectrum[bin] += w->waves[bin] * (float complex)turn;
    }
}

static void pack_band(const simulation *sim, workspace *w, int band)
{
    const rv_vdif_layout *layout = &sim->layout;
    size_t n_parts = layout->is_complex ? 2 : 1, bits = (size_t)layout->bits, i = 0;
    for (int frame = 0; frame < sim->block_frames; frame++) {
        uint8_t *payload =
            w->frames + (size_t)frame * (size_t)sim->frame_bytes + RV_VDIF_HEADER_BYTES;
        for (size_t t = 0; t < (size_t)layout->n_samples; t++) {
            size_t bit = (t * (size_t)layout->n_chans + (size_t)band) * n_parts * bits;
            for (size_t part = 0; part < n_parts; part++, i++, bit += bits)
                payload[bit / 8] |= rv_quantise(w->series[i] + w->noise[i], layout->bits)
                                    << bit % 8;
        }
    }
}

static void make_block(void *context, int worker, int slot, int64_t block)
{
    (void)slot;
    const simulation *sim = context;
    const rv_scene *scene = &sim->scene;
    workspace *w = &sim->spaces[worker];
    double directions[RV_MAX_SOURCES][3];
    rv_scene_directions(scene, ((double)block + 0.5) * sim->block_samples / (double)sim->rate,
                        directions);

    int64_t per_second = sim->rate / sim->layout.n_samples;
    memset(w->frames, 0, (size_t)sim->block_frames * (size_t)sim->frame_bytes);
    for (int i = 0; i < sim->block_frames; i++) {
        int64_t frame = block * sim->block_frames + i;
        rv_vdif_header header = rv_vdif_header_make(
            &sim->layout,
            rv_vdif_stamp_of(scene->start_gps_s + frame / per_second, frame % per_second),
            rv_station_id(sim->station), 0, sim->rate);
        memcpy(w->frames + (size_t)i * (size_t)sim->frame_bytes, &header, sizeof header);
    }
    for (int band = 0; band < sim->layout.n_chans; band++) {
        make_spectrum(sim, w, block, band, directions);
        if (sim->layout.is_complex)
            fftwf_execute_dft(sim->plan, w->spectrum, (float complex *)w->series);
        else
            fftwf_execute_dft_c2r(sim->plan, w->spectrum, w->series);
        uint64_t stream = (uint64_t)(block * sim->layout.n_chans + band) << 16;
        uint64_t state =
            rv_random_stream(scene->options->seed, stream + 1 + (uint64_t)sim->station);
        rv_scene_noise(scene, &state, 1 / sqrtf((float)scene->total_power), w->noise,
                       round_up(2 * (size_t)sim->n_bins + 1));
        pack_band(sim, w, band);
    }
}

static rv_status write_block(void *context, int worker, int64_t block, rv_error *err)
{
    const simulation *sim = context;
    int64_t first = block * sim->block_frames;
    int64_t n_frames = RV_MIN(sim->block_frames, sim->n_frames - first);
    return rv_outfile_write(sim->file, sim->spaces[worker].frames,
                            (size_t)(n_frames * sim->frame_bytes), first * sim->frame_bytes, err);
}

static rv_status write_files(simulation *sim, rv_progress *progress, rv_error *err)
{
    for (sim->station = 0; sim->station < sim->n_stations; sim->station++) {
        rv_schedule schedule = {.n_units = rv_ceil_div(sim->n_frames, sim->block_frames),
                                .n_workers = sim->scene.n_threads,
                                .n_slots = sim->scene.n_threads,
                                .context = sim,
                                .compute = make_block,
                                .write = write_block,
                                .progress = progress,
                                .part = sim->station,
                                .n_parts = sim->n_stations};
        RV_TRY(rv_scene_write(&sim->scene, &schedule, &sim->file, err));
    }
    return RV_OK;
}

/* Takes the longest frame that is whole words and divides a second. */
static rv_status lay_out(simulation *sim, double duration_s, rv_error *err)
{
    const rv_simulate_options *options = sim->scene.options;
    double rate_hz = options->sample_rate_hz > 0 ? options->sample_rate_hz : 32e6;
    rv_vdif_layout *layout = &sim->layout;
    *layout = (rv_vdif_layout){options->bits ? options->bits : 2, RV_MAX(options->frame_chans, 1),
                               options->sampling == RV_SAMPLING_COMPLEX, 0};
    sim->rate = llround(fmin(rate_hz, 1e12));
    sim->frame_bytes = rv_fit_frame(layout, sim->rate, MAX_PAYLOAD_BYTES);
    if ((double)sim->rate != rate_hz || sim->frame_bytes == 0)
        return rv_fail(err, RV_USAGE,
                       "no VDIF frame of up to %d bytes holds these channels and divides a second "
                       "at %s. Choose a rounder --sample-rate or fewer --frame-channels.",
                       MAX_PAYLOAD_BYTES, rv_quantity_label(rate_hz, RV_HERTZ).text);

    sim->n_frames = RV_MAX((int64_t)ceil(duration_s * rate_hz / layout->n_samples - 1e-6), 1);
    sim->block_frames = (int)RV_MIN(rv_ceil_div(MIN_BLOCK_SAMPLES, layout->n_samples),
                                    RV_MIN(MAX_BLOCK_BYTES / sim->frame_bytes, sim->n_frames));
    sim->block_frames +=
        sim->block_frames * layout->n_samples % 2; /* a real FFT wants an even length */
    sim->block_samples = sim->block_frames * layout->n_samples;
    sim->n_bins = sim->block_samples / (layout->is_complex ? 1 : 2);
    sim->band_hz = rate_hz / (layout->is_complex ? 1 : 2);
    sim->first_hz = options->frequency_hz > 0 ? options->frequency_hz : 150e6;
    return RV_OK;
}

static bool allocate(simulation *sim)
{
    size_t bytes = (size_t)(sim->n_bins + 4) * sizeof(float complex);
    sim->spaces = calloc((size_t)sim->scene.n_threads, sizeof *sim->spaces);
    if (!sim->spaces)
        return false;
    for (workspace *w = sim->spaces; w < sim->spaces + sim->scene.n_threads; w++) {
        *w = (workspace){rv_buffer_new(bytes), rv_buffer_new(bytes), rv_buffer_new(bytes),
                         rv_buffer_new(bytes),
                         malloc((size_t)sim->block_frames * (size_t)sim->frame_bytes)};
        if (!w->waves || !w->spectrum || !w->series || !w->noise || !w->frames)
            return false;
    }
    workspace *w = sim->spaces;
    sim->plan =
        sim->layout.is_complex
            ? fftwf_plan_dft_1d(sim->block_samples, w->spectrum, (float complex *)w->series,
                                FFTW_BACKWARD, FFTW_ESTIMATE)
            : fftwf_plan_dft_c2r_1d(sim->block_samples, w->spectrum, w->series, FFTW_ESTIMATE);
    return sim->plan != NULL;
}

static json_t *describe(const simulation *sim)
{
    const rv_scene *scene = &sim->scene;
    json_t *stations = json_array();
    for (int i = 0; i < sim->n_stations; i++) {
        char code[] = {(char)(rv_station_id(i) >> 8), (char)rv_station_id(i), '\0'};
        json_array_append_new(stations, rv_scene_describe_tile(scene, i, "code", code));
    }
    return json_pack("{ss sf sI si sb si sf so}", "format", "vdif", "duration_s",
                     (double)(sim->n_frames * sim->layout.n_samples) / (double)sim->rate,
                     "sample_rate_hz", (json_int_t)sim->rate, "bits", sim->layout.bits, "complex",
                     sim->layout.is_complex, "frame_channels", sim->layout.n_chans, "frequency_hz",
                     sim->first_hz, "stations", stations);
}

static rv_status simulate(simulation *sim, double duration_s, rv_progress *progress, json_t **truth,
                          rv_error *err)
{
    rv_scene *scene = &sim->scene;
    if (sim->n_stations > scene->array.n_tiles)
        return rv_fail(err, RV_USAGE, "--antennas %d: %s has only %d tiles. Ask for fewer.",
                       sim->n_stations, scene->options->metafits, scene->array.n_tiles);
    RV_TRY(lay_out(sim, duration_s, err));
    for (int i = 0; i < sim->n_stations; i++)
        RV_TRY(
            rv_scene_claim(scene, err, "%c%c.vdif", rv_station_id(i) >> 8, rv_station_id(i) & 255));
    RV_TRY(rv_scene_begin(scene, (double)sim->n_frames * sim->frame_bytes * sim->n_stations, err));
    if (!allocate(sim))
        return rv_out_of_memory(err);
    RV_TRY(write_files(sim, progress, err));
    *truth = describe(sim);
    return rv_scene_end(scene, *truth, err);
}

rv_status rv_simulate_vdif(const rv_simulate_options *options, rv_progress *progress,
                           json_t **truth, rv_error *err)
{
    if (options->bands || options->no_cables)
        return rv_fail(err, RV_USAGE,
                       "--bands and --no-cables are for the MWA. For VDIF, give --frequency and "
                       "--frame-channels.");
    RV_TRY(rv_scene_refuse_heaps(options, err));
    if (options->vlbi.is_wanted)
        return rv_simulate_vlbi(options, progress, truth, err);
    double duration_s = options->duration_s > 0 ? options->duration_s : 0.1;
    simulation sim = {.n_stations = options->n_antennas ? options->n_antennas : 4};
    rv_status st = rv_scene_init(&sim.scene, options, rv_mwa_site, sim.n_stations, duration_s, err);
    if (st == RV_OK)
        st = simulate(&sim, duration_s, progress, truth, err);
    if (sim.plan)
        fftwf_destroy_plan(sim.plan);
    for (int i = 0; sim.spaces && i < sim.scene.n_threads; i++) {
        free(sim.spaces[i].waves);
        free(sim.spaces[i].spectrum);
        free(sim.spaces[i].series);
        free(sim.spaces[i].noise);
        free(sim.spaces[i].frames);
    }
    free(sim.spaces);
    rv_scene_free(&sim.scene);
    return st;
}
