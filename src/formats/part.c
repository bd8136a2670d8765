#include "formats/part.h"

#include "base/text.h"
#include "obs/visibilities.h"

#include <stdlib.h>
#include <string.h>

rv_part rv_part_of(const rv_output *output)
{
    const rv_axes *axes = output->axes;
    return (rv_part){output->first_band * axes->n_chans,
                     axes->n_bands * axes->n_chans,
                     axes->n_chans,
                     .n_files = 1,
                     .step_s = rv_axes_integration_s(axes),
                     rv_output_whole(output)->tile_integrations};
}

static json_t *scans_json(const rv_output *output)
{
    json_t *scans = json_array();
    for (int s = 0; output->axes->vlbi && s < output->axes->vlbi->n_scans; s++) {
        rv_ordered_scan scan = rv_ordered_scan_of(output, s, RV_PRESENT_ANTENNAS);
        json_array_append_new(scans,
                              json_pack("[fIII]", scan.start_s, (json_int_t)scan.n_skipped,
                                        (json_int_t)scan.n_integrations, (json_int_t)scan.n_rows));
    }
    return scans;
}

json_t *rv_part_record(const rv_output *output, const rv_part *part)
{
    json_t *record = json_copy((json_t *)output->provenance);
    if (output->whole)
        json_object_set_new(record, "part",
                            json_pack("{si si si si si ss sf si so}", "first_channel",
                                      part->first_chan, "n_channels", part->n_chans,
                                      "band_channels", part->band_chans, "file", part->file,
                                      "n_files", part->n_files, "ending", part->ending, "step_s",
                                      part->step_s, "tile_integrations", part->tile_integrations,
                                      "scans", scans_json(output)));
    else if (part->n_files > 1)
        json_object_set_new(record, "n_output_files", json_integer(part->n_files));
    return record;
}

static bool read_scan(rv_ordered_scan *scan, json_t *json, int64_t first_integration)
{
    const int64_t most = INT64_C(1) << 32;
    json_int_t n[3] = {0};
    *scan = (rv_ordered_scan){.first_integration = first_integration};
    if (json_unpack(json, "[FIII]", &scan->start_s, &n[0], &n[1], &n[2]) != 0 || n[0] < 0 ||
        n[0] > most || n[1] < 1 || n[1] > most || n[2] < 0 || n[2] > RV_MAX_VLBI_STATIONS)
        return false;
    scan->n_skipped = n[0];
    scan->n_integrations = n[1];
    scan->n_rows = n[2];
    return true;
}

rv_status rv_part_read(rv_part *part, rv_ordered_scan **scans, int *n_scans, const json_t *record,
                       const char *path, rv_error *err)
{
    const char *ending = "";
    json_t *list = NULL;
    *part = (rv_part){0};
    bool is_sound =
        json_unpack(json_object_get(record, "part"), "{si si si si si ss sF si so}",
                    "first_channel", &part->first_chan, "n_channels", &part->n_chans,
                    "band_channels", &part->band_chans, "file", &part->file, "n_files",
                    &part->n_files, "ending", &ending, "step_s", &part->step_s, "tile_integrations",
                    &part->tile_integrations, "scans", &list) == 0 &&
        part->first_chan >= 0 && part->n_chans > 0 && part->band_chans > 0 &&
        part->n_chans <= INT32_MAX - part->first_chan && part->file >= 0 &&
        part->file < part->n_files && part->step_s > 0 && part->tile_integrations > 0 &&
        !strchr(ending, '/') &&
        (!*ending || rv_copy_name(part->ending, sizeof part->ending, ending));
    *n_scans = is_sound ? (int)json_array_size(list) : 0;
    *scans = *n_scans ? calloc((size_t)*n_scans, sizeof **scans) : NULL;
    if (*n_scans && !*scans)
        return rv_out_of_memory(err);
    for (int64_t s = 0, first = 0; is_sound && s < *n_scans; first += (*scans)[s++].n_integrations)
        is_sound = read_scan(&(*scans)[s], json_array_get(list, (size_t)s), first);
    return is_sound ? RV_OK
                    : rv_fail(err, RV_INPUT,
                              "%s: the record of its place is damaged. Make it again.", path);
}
