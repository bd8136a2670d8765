/* The header and delay table of a .sub file, in version 2 of the format. */
#include "formats/mwa/sub_file.h"

#include "base/arith.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { N_STEPS = 1600, STEP_HZ = N_STEPS / RV_SUB_SECONDS };

typedef struct __attribute__((packed)) {
    uint16_t id;
    int16_t shift;
    double residuals[3]; /* at 0, 4 and 8 s */
    double first, step, step_of_step;
    int16_t n_pointings, spare;
    float steps[N_STEPS];
} delay_row;

static_assert(sizeof(delay_row) == RV_SUB_DELAY_BYTES, "the row has no padding");

void rv_sub_lay_out(rv_sub_file *file)
{
    file->version = 2;
    file->delays_at = RV_SUB_HEADER_BYTES;
    file->map_at = file->delays_at + (int64_t)file->n_rows * RV_SUB_DELAY_BYTES;
    file->margins_at = file->map_at + file->n_rows * rv_sub_map_bytes(file);
}

void rv_sub_compose_header(char text[RV_SUB_HEADER_BYTES], const rv_sub_file *file,
                           const rv_metafits *meta)
{
    int64_t n_rows = file->n_rows, at = RV_SUB_HEADER_BYTES;
    const struct {
        const char *key;
        int64_t value;
    } numbers[] = {
        {"HDR_SIZE", RV_SUB_HEADER_BYTES},
        {"POPULATED", 1},
        {"OBS_ID", file->obsid},
        {"SUBOBS_ID", file->gps_s},
        {"OBS_OFFSET", file->gps_s - file->obsid},
        {"UNIXTIME", rv_unix_of_gps(file->obsid)},
        {"UNIXTIME_MSEC", 0},
        {"EXPOSURE_SECS", llround(meta->exposure_s)},
        {"SECS_PER_SUBOBS", RV_SUB_SECONDS},
        {"NBIT", 8},
        {"NPOL", 2},
        {"NTIMESAMPLES", rv_sub_block_samples(file)},
        {"NINPUTS", n_rows},
        {"NINPUTS_XGPU", rv_ceil_div(n_rows, 32) * 32},
        {"APPLY_PATH_DELAYS", meta->tracks_delays},
        {"APPLY_PATH_PHASE_OFFSETS", meta->tracks_delays},
        {"TRANSFER_SIZE", (1 + RV_SUB_BLOCKS) * rv_sub_block_bytes(file)},
        {"COARSE_CHANNEL", file->channel},
        {"CORR_COARSE_CHANNEL", 1 + rv_metafits_channel_index(meta, file->channel)},
        {"BANDWIDTH_HZ", RV_MWA_BAND_HZ},
        {"SAMPLE_RATE", file->rate},
        {"MWAX_SUB_VER", file->version},
    };
    rv_label start = rv_instant_label((rv_instant){file->obsid, 0});
    start.text[strcspn(start.text, "T")] = '-';

    memset(text, 0, RV_SUB_HEADER_BYTES);
    for (int i = 0; i < RV_COUNT(numbers); i++)
        rv_append(text, RV_SUB_HEADER_BYTES, "%s %" PRId64 "\n", numbers[i].key, numbers[i].value);
    /* Readers trust the IDX_ keys from this version of the recorder on. */
    rv_append(text, RV_SUB_HEADER_BYTES,
              "MODE MWAX_VCS\nUTC_START %s\nMWAX_U2S_VER 2.11-89\nIDX_DELAY_TABLE 0+%" PRId64
              "\nIDX_PACKET_MAP %" PRId64 "+%" PRId64 "\nIDX_MARGIN_DATA %" PRId64 "+%" PRId64 "\n",
              start.text, n_rows * RV_SUB_DELAY_BYTES, file->map_at - at,
              n_rows * rv_sub_map_bytes(file), file->margins_at - at, n_rows * RV_SUB_MARGIN_BYTES);
}

void rv_sub_compose_delays(uint8_t *out, int id, int shift, const double delays[3])
{
    delay_row row = {.id = (uint16_t)id, .shift = (int16_t)shift, .n_pointings = 1};
    double middle = delays[1] - shift, slope = (delays[2] - delays[0]) / RV_SUB_SECONDS;
    double curve = (delays[0] - 2 * delays[1] + delays[2]) * 2 / (RV_SUB_SECONDS * RV_SUB_SECONDS);
    double firsts[2];
    for (int i = 0; i < 3; i++)
        row.residuals[i] = delays[i] - shift;
    for (int i = 0; i < N_STEPS; i++) {
        double t = (i + 0.5) / STEP_HZ - RV_SUB_SECONDS / 2.0,
               residual = middle + t * (slope + t * curve);
        row.steps[i] = (float)residual;
        if (i < 2)
            firsts[i] = residual;
    }
    row.first = firsts[0];
    row.step = firsts[1] - firsts[0];
    row.step_of_step = 2 * curve / (STEP_HZ * STEP_HZ);
    memcpy(out, &row, sizeof row);
}
