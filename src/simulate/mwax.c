/* MWAX .sub files. Each source is one endless wave for each polarisation. An input receives it in
 * segments of 5 ms, each transformed with a guard on both sides, turned by the delay at every
 * frequency, and transformed back. A received sample depends only on its time, so files, their
 * shifts and their margins all agree. */
#include "simulate/observation.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/random.h"
#include "formats/mwa/sub_file.h"

#include <complex.h>
#include <erfam.h>
#include <fftw3.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SEGMENT_HZ = 200,
    RUN = 128,               /* samples; it divides segments, guards and packets */
    MAX_DELAY_SAMPLES = 400, /* under half a guard */
    MAX_WORKERS = 17,        /* each holds a whole block */
    USUAL_TILES = 4,
};
static const float RMS = 32; /* of each component, in counts, at the largest digital gain */

/* The other simulators' default, made a multiple of 8. */
static const int64_t DEFAULT_START_GPS_S = 1226757616;

typedef enum { WAVE, NOISE, LOSS } stream_kind;

typedef struct {
    float complex *waves; /* spectra, [source][polarisation][bin] */
    float complex *spectrum, *series;
    int8_t *samples; /* of one segment */
    uint8_t *block;
} workspace;

typedef struct {
    rv_scene scene;
    rv_bands bands;
    int64_t n_blocks;
    int hop, guard, n_bins;
    fftwf_plan forward, backward;
    workspace spaces[MAX_WORKERS];
    int n_workers;

    /* The file being written, and the recorder's model of each row at 0, 4 and 8 s, in samples. */
    rv_outfile *out;
    rv_sub_file file;
    double (*delays)[3];
} simulation;

/* `place` counts runs, segments or packets from the GPS epoch. */
static uint64_t stream(const simulation *sim, stream_kind kind, int index, int64_t place)
{
    uint64_t id = ((uint64_t)index * RV_MWA_CHANNELS + (uint64_t)sim->file.channel) * 4 + kind;
    return rv_random_stream(rv_random_stream(sim->scene.options->seed, id), (uint64_t)place);
}

static int64_t first_sample(const simulation *sim)
{
    return sim->file.gps_s * sim->file.rate;
}

static bool is_lost(const simulation *sim, int row, int64_t sample)
{
    uint64_t state = stream(sim, LOSS, row, sample / RV_SUB_PACKET);
    return rv_random_unit(&state) < sim->scene.options->lost_fraction;
}

static double cable_m(const simulation *sim, int row)
{
    return sim->scene.options->no_cables ? 0 : sim->scene.array.tiles[row / 2].cable_m[row % 2];
}

static int shift_of(const simulation *sim, int row)
{
    return (int)lround(sim->delays[row][1]);
}

static void make_waves(const simulation *sim, workspace *w, int64_t segment)
{
    const rv_scene *scene = &sim->scene;
    for (int i = 0; i < 2 * scene->n_sources; i++) {
        float sigma = (float)(sqrt(scene->sources[i / 2].power / scene->total_power) / sim->n_bins);
        for (int at = 0; at < sim->n_bins; at += RUN) {
            uint64_t state = stream(sim, WAVE, i, (segment * sim->hop - sim->guard + at) / RUN);
            rv_scene_noise(scene, &state, sigma, (float *)(w->series + at), (size_t)2 * RUN);
        }
        fftwf_execute_dft(sim->forward, w->series, w->waves + (size_t)i * (size_t)sim->n_bins);
    }
}

/* Products are spelt out, since the compiler does not vectorise those of complex types. */
static void add_delayed(const simulation *sim, const float *restrict wave, double delay_s,
                        float *restrict sum)
{
    double bin_turns = delay_s * sim->file.rate / sim->n_bins;
    double centre_turns = delay_s * sim->file.channel * RV_MWA_BAND_HZ;
    double complex step = cexp(-2 * M_PI * I * bin_turns), run_step = 1;
    float ramp_re[RUN], ramp_im[RUN];
    for (int i = 0; i < RUN; i++, run_step *= step) {
        ramp_re[i] = (float)creal(run_step);
        ramp_im[i] = (float)cimag(run_step);
    }
    double complex turn = cexp(-2 * M_PI * I * (centre_turns - bin_turns * sim->n_bins / 2));
    for (int at = 0; at < sim->n_bins; at += RUN, turn *= run_step) {
        size_t first = 2 * (size_t)((at + sim->n_bins / 2) % sim->n_bins);
        float turn_re = (float)creal(turn), turn_im = (float)cimag(turn);
        for (size_t i = 0; i < RUN; i++) {
            float re = turn_re * ramp_re[i] - turn_im * ramp_im[i];
            float im = turn_re * ramp_im[i] + turn_im * ramp_re[i];
            size_t k = first + 2 * i;
            sum[k] += wave[k] * re - wave[k + 1] * im;
            sum[k + 1] += wave[k] * im + wave[k + 1] * re;
        }
    }
}

static void quantise(const float *restrict sky, const float *restrict noise, float scale,
                     int8_t *restrict out, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int level = (int)((sky[i] + noise[i]) * scale + 1024.5f) - 1024; /* truncating rounds */
        level = RV_MAX(level, -INT8_MAX);
        out[i] = (int8_t)RV_MIN(level, INT8_MAX);
    }
}

/* Leaves what one row received during the segment in `w->samples`. */
static void receive(const simulation *sim, workspace *w, int64_t segment, int row,
                    double (*directions)[3])
{
    const rv_scene *scene = &sim->scene;
    size_t n_bins = (size_t)sim->n_bins, count = 2 * (size_t)sim->hop;
    memset(w->spectrum, 0, n_bins * sizeof *w->spectrum);
    for (int s = 0; s < scene->n_sources; s++)
        add_delayed(sim, (float *)(w->waves + (size_t)(2 * s + row % 2) * n_bins),
                    rv_scene_delay_s(directions[s], &scene->array.tiles[row / 2]) +
                        cable_m(sim, row) / RV_LIGHT_M_S,
                    (float *)w->spectrum);
    fftwf_execute_dft(sim->backward, w->spectrum, w->series);

    float *noise = (float *)w->spectrum;
    uint64_t state = stream(sim, NOISE, row, segment);
    rv_scene_noise(scene, &state, 1 / sqrtf((float)scene->total_power), noise, count);
    quantise((float *)(w->series + sim->guard), noise,
             RMS * rv_observation_gain(scene, &sim->bands, sim->file.channel, row), w->samples,
             count);
    for (size_t at = 0; scene->options->lost_fraction > 0 && at < (size_t)sim->hop; at += RUN)
        if (is_lost(sim, row, segment * sim->hop + (int64_t)at))
            memset(w->samples + 2 * at, 0, (size_t)2 * RUN);
}

/* Puts `count` samples of each row at out + row * stride, from the file's sample `first` on. */
static void make_rows(const simulation *sim, workspace *w, int64_t first, int64_t count,
                      bool shifted, uint8_t *out, int64_t stride)
{
    double directions[RV_MAX_SOURCES][3];
    int64_t origin = sim->scene.start_gps_s * SEGMENT_HZ;
    first += first_sample(sim);
    int64_t last_segment = (first + count + RV_SUB_PACKET) / sim->hop;
    for (int64_t segment = (first - RV_SUB_PACKET) / sim->hop; segment <= last_segment; segment++) {
        bool has_waves = false;
        for (int row = 0; row < sim->file.n_rows; row++) {
            int64_t start = first + (shifted ? shift_of(sim, row) : 0), at = segment * sim->hop;
            int64_t low = RV_MAX(start, at), high = RV_MIN(start + count, at + sim->hop);
            if (low >= high)
                continue;
            if (!has_waves) {
                rv_scene_directions(&sim->scene, ((double)(segment - origin) + 0.5) / SEGMENT_HZ,
                                    directions);
                make_waves(sim, w, segment);
                has_waves = true;
            }
            receive(sim, w, segment, row, directions);
            memcpy(out + row * stride + 2 * (low - start), w->samples + 2 * (low - at),
                   2 * (size_t)(high - low));
        }
    }
}

static void make_tables(const simulation *sim, workspace *w)
{
    const rv_sub_file *file = &sim->file;
    int64_t map_bytes = rv_sub_map_bytes(file);
    memset(w->block, 0, (size_t)rv_sub_block_bytes(file));
    for (int row = 0; row < file->n_rows; row++) {
        rv_sub_compose_delays(w->block + (size_t)row * RV_SUB_DELAY_BYTES,
                              2 * (uint16_t)sim->scene.array.tiles[row / 2].antenna.number +
                                  row % 2,
                              shift_of(sim, row), sim->delays[row]);
        uint8_t *map = w->block + file->map_at - RV_SUB_HEADER_BYTES + row * map_bytes;
        for (int64_t packet = 0; packet < 8 * map_bytes; packet++)
            if (!is_lost(sim, row, first_sample(sim) + packet * RV_SUB_PACKET))
                map[packet / 8] |= 0x80 >> packet % 8;
    }
    uint8_t *margins = w->block + file->margins_at - RV_SUB_HEADER_BYTES;
    for (int64_t end = 0; end < 2; end++)
        make_rows(sim, w, end * rv_sub_samples(file) - RV_SUB_PACKET, (int64_t)2 * RV_SUB_PACKET,
                  false, margins + end * RV_SUB_MARGIN_BYTES / 2, RV_SUB_MARGIN_BYTES);
}

static void make_block(void *context, int worker, int slot, int64_t block)
{
    (void)slot;
    simulation *sim = context;
    workspace *w = &sim->spaces[worker];
    int64_t length = rv_sub_block_samples(&sim->file);
    if (block == 0)
        make_tables(sim, w);
    else
        make_rows(sim, w, (block - 1) * length, length, true, w->block, 2 * length);
}

static rv_status write_block(void *context, int worker, int64_t block, rv_error *err)
{
    const simulation *sim = context;
    int64_t bytes = rv_sub_block_bytes(&sim->file);
    if (block == 0) {
        char header[RV_SUB_HEADER_BYTES];
        rv_sub_compose_header(header, &sim->file, &sim->scene.array);
        RV_TRY(rv_outfile_write(sim->out, header, sizeof header, 0, err));
    }
    return rv_outfile_write(sim->out, sim->spaces[worker].block, (size_t)bytes,
                            RV_SUB_HEADER_BYTES + block * bytes, err);
}

/* The recorder takes a tile's height from sea level, which adds the same to every row. */
static void track_delays(simulation *sim)
{
    const rv_metafits *array = &sim->scene.array;
    rv_direction centre = {array->ra_deg * ERFA_DD2R, array->dec_deg * ERFA_DD2R};
    for (int i = 0; i < 3; i++) {
        double enu[3];
        rv_apparent_enu(&rv_mwa_site, (rv_instant){sim->file.gps_s + i * RV_SUB_SECONDS / 2, 0},
                        array->dut1_s, centre, enu);
        for (int row = 0; row < sim->file.n_rows; row++)
            sim->delays[row][i] =
                sim->file.rate *
                (rv_scene_delay_s(enu, &array->tiles[row / 2]) +
                 (cable_m(sim, row) - rv_mwa_site.height_m * enu[2]) / RV_LIGHT_M_S);
    }
}

static rv_status write_files(simulation *sim, int64_t n_files, rv_progress *progress, rv_error *err)
{
    for (int64_t i = 0; i < n_files; i++) {
        int64_t index = i / sim->bands.count;
        sim->file.gps_s = sim->scene.start_gps_s + index * RV_SUB_SECONDS;
        sim->file.channel = sim->bands.channels[i % sim->bands.count];
        if (sim->scene.array.tracks_delays)
            track_delays(sim);
        rv_schedule schedule = {
            .n_units = 1 + RV_MIN(RV_SUB_BLOCKS, sim->n_blocks - index * RV_SUB_BLOCKS),
            .n_workers = sim->n_workers,
            .n_slots = sim->n_workers - 1,
            .context = sim,
            .compute = make_block,
            .write = write_block,
            .progress = progress,
            .part = (double)i,
            .n_parts = (double)n_files};
        RV_TRY(rv_scene_write(&sim->scene, &schedule, &sim->out, err));
    }
    return RV_OK;
}

static rv_status check_array(const simulation *sim, rv_error *err)
{
    const rv_simulate_options *options = sim->scene.options;
    const rv_metafits *array = &sim->scene.array;
    if (sim->scene.start_gps_s % RV_SUB_SECONDS)
        return rv_fail(err, RV_USAGE,
                       "--start: MWAX files start on a GPS second that is a multiple of 8. Give "
                       "gps:%" PRId64 ", for example.",
                       sim->scene.start_gps_s / RV_SUB_SECONDS * RV_SUB_SECONDS);
    if (!options->metafits)
        return RV_OK;
    if (options->n_antennas || (options->oversampled && !array->is_oversampled))
        return rv_fail(err, RV_USAGE,
                       "%s sets the tiles, and whether they are oversampled. Leave out --antennas "
                       "and --oversampled.",
                       options->metafits);
    if (options->track_delays && !isfinite(array->ra_deg + array->dec_deg))
        return rv_fail(err, RV_INPUT, "%s has no RA and DEC to track. Leave out --track-delays.",
                       options->metafits);
    for (int row = 0; row < 2 * array->n_tiles; row++) {
        const rv_antenna *tile = &array->tiles[row / 2].antenna;
        double path_m =
            fabs(cable_m(sim, row)) + hypot(hypot(tile->enu_m[0], tile->enu_m[1]), tile->enu_m[2]);
        if (path_m / RV_LIGHT_M_S * RV_SUB_OVERSAMPLED_RATE > MAX_DELAY_SAMPLES)
            return rv_fail(err, RV_INPUT,
                           "%s: %s is %.0f km away by air and cable, which is too far to simulate. "
                           "Check the metafits.",
                           options->metafits, tile->name, path_m / 1e3);
    }
    return RV_OK;
}

static void lay_out(simulation *sim)
{
    const rv_simulate_options *options = sim->scene.options;
    rv_metafits *array = &sim->scene.array;
    array->is_oversampled |= options->oversampled;
    array->tracks_delays = options->track_delays;
    if (!options->metafits) {
        strcpy(array->mode, "MWAX_VCS");
        array->exposure_s = (double)(rv_ceil_div(sim->n_blocks, RV_SUB_BLOCKS) * RV_SUB_SECONDS);
    }
    sim->file =
        (rv_sub_file){.obsid = array->obsid,
                      .n_rows = 2 * array->n_tiles,
                      .rate = array->is_oversampled ? RV_SUB_OVERSAMPLED_RATE : RV_SUB_RATE};
    rv_sub_lay_out(&sim->file);
    sim->hop = sim->file.rate / SEGMENT_HZ;
    sim->n_bins = array->is_oversampled ? 10240 : 8192;
    sim->guard = (sim->n_bins - sim->hop) / 2;
    sim->n_workers = RV_MIN(sim->scene.n_threads + 1, MAX_WORKERS);
}

static rv_status allocate(simulation *sim, rv_error *err)
{
    size_t bytes = (size_t)sim->n_bins * sizeof(float complex);
    workspace *w = sim->spaces;
    for (int i = 0; i < sim->n_workers; i++) {
        w[i] = (workspace){.waves = rv_buffer_new(2 * (size_t)sim->scene.n_sources * bytes),
                           .spectrum = rv_buffer_new(bytes),
                           .series = rv_buffer_new(bytes),
                           .samples = rv_buffer_new(2 * (size_t)sim->hop),
                           .block = rv_buffer_new((size_t)rv_sub_block_bytes(&sim->file))};
        if (!w[i].waves || !w[i].spectrum || !w[i].series || !w[i].samples || !w[i].block)
            return rv_out_of_memory(err);
    }
    sim->delays = calloc((size_t)sim->file.n_rows, sizeof *sim->delays);
    sim->forward = fftwf_plan_dft_1d(sim->n_bins, w->series, w->waves, FFTW_FORWARD, FFTW_ESTIMATE);
    sim->backward =
        fftwf_plan_dft_1d(sim->n_bins, w->spectrum, w->series, FFTW_BACKWARD, FFTW_ESTIMATE);
    return sim->delays && sim->forward && sim->backward ? RV_OK : rv_out_of_memory(err);
}

static json_t *describe(const simulation *sim)
{
    const rv_scene *scene = &sim->scene;
    const rv_simulate_options *options = scene->options;
    json_t *tiles = json_array();
    for (int i = 0; i < scene->array.n_tiles; i++) {
        json_t *name = rv_json_text(scene->array.tiles[i].antenna.name);
        json_array_append_new(tiles,
                              rv_scene_describe_tile(scene, i, "name", json_string_value(name)));
        json_decref(name);
    }
    return json_pack("{ss sI sf sb si sb sf so}", "format", "mwax", "obsid",
                     (json_int_t)scene->array.obsid, "duration_s",
                     (double)(sim->n_blocks * RV_SUB_SECONDS) / RV_SUB_BLOCKS, "cable_delays",
                     options->metafits && !options->no_cables, "sample_rate_hz", sim->file.rate,
                     "delays_tracked", options->track_delays, "lost_fraction",
                     options->lost_fraction, "antennas", tiles);
}

static rv_status simulate(simulation *sim, rv_progress *progress, json_t **truth, rv_error *err)
{
    rv_scene *scene = &sim->scene;
    RV_TRY(check_array(sim, err));
    RV_TRY(rv_observation_choose_bands(scene, &sim->bands, err));
    lay_out(sim);
    int n_bands = sim->bands.count;
    int64_t n_files = rv_ceil_div(sim->n_blocks, RV_SUB_BLOCKS) * n_bands;
    for (int64_t i = 0; i < n_files; i++)
        RV_TRY(rv_scene_claim(scene, err, "%" PRId64 "_%" PRId64 "_%d.sub", scene->array.obsid,
                              scene->start_gps_s + i / n_bands * RV_SUB_SECONDS,
                              sim->bands.channels[i % n_bands]));
    double n_blocks = (double)(sim->n_blocks * n_bands + n_files);
    RV_TRY(rv_observation_begin(scene, n_blocks * (double)rv_sub_block_bytes(&sim->file), err));
    RV_TRY(allocate(sim, err));
    RV_TRY(write_files(sim, n_files, progress, err));
    RV_TRY(rv_observation_write_metafits(scene, err));
    *truth = describe(sim);
    return rv_scene_end(scene, *truth, err);
}

rv_status rv_simulate_mwax(const rv_simulate_options *options, rv_progress *progress,
                           json_t **truth, rv_error *err)
{
    if (options->bits || options->frame_chans || options->sampling || options->sample_rate_hz > 0 ||
        options->frequency_hz > 0)
        return rv_fail(err, RV_USAGE,
                       "an MWAX file has a fixed layout. Leave out the options for VDIF; "
                       "--oversampled and --bands set the rate and the frequency.");
    RV_TRY(rv_scene_refuse_heaps(options, err));
    rv_simulate_options own = *options;
    if (!own.metafits && !own.start.absolute)
        own.start = (rv_when){
            .absolute = true,
            .instant = rv_instant_plus((rv_instant){DEFAULT_START_GPS_S, 0}, own.start.offset_s)};

    double duration_s = own.duration_s > 0 ? own.duration_s : RV_SUB_SECONDS;
    simulation sim = {0};
    rv_status st = rv_scene_init(&sim.scene, &own, rv_mwa_site,
                                 own.n_antennas ? own.n_antennas : USUAL_TILES, duration_s, err);
    if (st == RV_OK) {
        sim.n_blocks = (int64_t)fmax(ceil(duration_s * RV_SUB_BLOCKS / RV_SUB_SECONDS - 1e-6), 1);
        st = simulate(&sim, progress, truth, err);
    }
    for (workspace *w = sim.spaces; w < sim.spaces + sim.n_workers; w++) {
        free(w->waves);
        free(w->spectrum);
        free(w->series);
        free(w->samples);
        free(w->block);
    }
    fftwf_destroy_plan(sim.forward);
    fftwf_destroy_plan(sim.backward);
    free(sim.delays);
    rv_scene_free(&sim.scene);
    return st;
}
