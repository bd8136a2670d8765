/* What `inspect` says of .sub files. */
#include "formats/mwa/sub.h"

#include "base/arith.h"
#include "base/infile.h"

#include <stdlib.h>
#include <unistd.h>

enum { MAX_EXAMINED = 96 }; /* files whose tables are read */

typedef struct {
    json_int_t n_files, n_packets, n_lost;
    int largest_shift;
} survey;

static void list_file_gaps(const rv_sub_recording *rec, int id, rv_span span, rv_gap_list *gaps)
{
    int64_t length = rv_sub_samples(rec->model);
    for (int64_t at = span.first; at < span.end; at += length) {
        const rv_sub_entry *entry = rv_sub_find(rec, at / length, id);
        int64_t n_present = entry ? entry->file.n_blocks * rv_sub_block_samples(rec->model) : 0;
        if (n_present < length)
            rv_gap_list_add(gaps,
                            (rv_gap){.samples = {at + n_present, at + length},
                                     .cause = entry ? RV_LOST_SHORT_FILE : RV_LOST_ABSENT_FILE,
                                     .band = id,
                                     .antenna = -1});
    }
}

/* A tile has a gap where either of its polarisations has. */
static rv_status survey_tile(const rv_sub_recording *rec, const rv_sub_file *file, int fd, int tile,
                             survey *s, rv_gap_list *gaps, rv_error *err)
{
    uint8_t maps[2][RV_SUB_MAX_MAP_BYTES];
    for (int pol = 0; pol < 2; pol++)
        RV_TRY(rv_sub_map_read(file, fd, 2 * tile + pol, maps[pol], err));
    int64_t start = (file->gps_s - rec->base.obs.clock.epoch_gps_s) * file->rate;
    int64_t end = start + file->n_blocks * rv_sub_block_samples(file);
    for (int64_t packet = 0, at = start; at < end; packet++, at += RV_SUB_PACKET) {
        int n_lost = !rv_sub_arrived(maps[0], packet) + !rv_sub_arrived(maps[1], packet);
        s->n_packets += 2;
        s->n_lost += n_lost;
        if (n_lost)
            rv_gap_list_add(gaps, (rv_gap){.samples = {at, RV_MIN(at + RV_SUB_PACKET, end)},
                                           .cause = RV_LOST_MISSING_PACKET,
                                           .band = file->channel,
                                           .antenna = tile});
    }
    return RV_OK;
}

static rv_status survey_file(const rv_sub_recording *rec, rv_sub_entry *entry, survey *s,
                             rv_gap_list *gaps, rv_error *err)
{
    const rv_sub_tables *tables;
    int fd;
    RV_TRY(rv_sub_load(rec, entry, &tables, err));
    const rv_sub_file *file = &tables->file;
    for (int i = 0; i < file->n_rows; i++)
        s->largest_shift = RV_MAX(s->largest_shift, abs(tables->rows[i].shift));
    RV_TRY(rv_infile_open(file->path, &fd, NULL, err));
    rv_status st = RV_OK;
    for (int tile = 0; st == RV_OK && file->map_at && tile < file->n_rows / 2; tile++)
        st = survey_tile(rec, file, fd, tile, s, gaps, err);
    close(fd);
    return st;
}

void rv_sub_describe(const rv_source *source, json_t *facts, rv_gap_list *gaps)
{
    const rv_sub_recording *rec = (const rv_sub_recording *)source;
    const rv_obs *obs = &source->obs;
    const rv_sub_file *model = rec->model;
    json_t *faults = json_array();
    rv_error why;
    for (size_t i = 0; i < rec->n_entries; i++)
        if (rv_sub_confirm(rec, &rec->entries[i], &why) != RV_OK)
            json_array_append_new(faults, rv_json_text(why.text));
    rv_mwa_array_add_facts(&rec->array, obs, facts);
    for (int b = 0; b < obs->n_bands; b++)
        for (int s = 0; s < obs->n_spans; s++)
            list_file_gaps(rec, obs->bands[b].id, obs->spans[s], gaps);

    survey s = {0};
    size_t n_taken = RV_MIN(rec->n_entries, MAX_EXAMINED);
    for (size_t i = 0; i < n_taken; i++) {
        rv_sub_entry *entry = &rec->entries[i * rec->n_entries / n_taken];
        if (entry->file.n_blocks > 0 && survey_file(rec, entry, &s, gaps, &why) != RV_OK)
            json_array_append_new(faults, rv_json_text(why.text));
        s.n_files += entry->file.n_blocks > 0;
    }
    gaps->more |= s.n_lost > 0 && n_taken < rec->n_entries;
    json_object_set_new(facts, "mwax",
                        json_pack("{si ss? ss? sb sb sb sb sI sI sI si so}", "header_version",
                                  model->version, "writer", *model->writer ? model->writer : NULL,
                                  "mode", *model->mode ? model->mode : NULL, "oversampled",
                                  model->rate > RV_SUB_RATE, "has_delay_table",
                                  model->delays_at != 0, "has_packet_map", model->map_at != 0,
                                  "has_margins", model->margins_at != 0, "n_files_examined",
                                  s.n_files, "n_packets", s.n_packets, "n_lost_packets", s.n_lost,
                                  "largest_shift_samples", s.largest_shift, "faults", faults));
}
