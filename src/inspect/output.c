#include "inspect/output.h"

#include "base/text.h"
#include "formats/formats.h"
#include "formats/record.h"
#include "obs/piece.h"

#include <erfa.h>
#include <math.h>
#include <string.h>

bool rv_inspect_verifies(const rv_input_file *file)
{
    return file->named || rv_has_output_name(file->path) || rv_ends_with(file->path, ".metafits");
}

static json_t *time_json(double jd)
{
    int year, month, day, hms[4];
    return jd > 0 && jd < 1e7 && eraD2dtf("UTC", 3, jd, 0, &year, &month, &day, hms) >= 0
               ? json_sprintf("%04d-%02d-%02dT%02d:%02d:%02d.%03d", year, month, day, hms[0],
                              hms[1], hms[2], hms[3])
               : json_null();
}

static rv_status describe_table(json_t *facts, rv_table *table, rv_error *err)
{
    rv_row first, last;
    RV_TRY(table->ops->read_rows(table, 0, 1, &first, err));
    RV_TRY(table->ops->read_rows(table, table->n_rows - 1, 1, &last, err));
    json_t *antennas = json_array(), *sources = json_array();
    for (int a = 0; a < table->n_antennas; a++)
        json_array_append_new(antennas, rv_json_text(table->antennas[a].name));
    for (int s = 0; s < table->n_sources; s++)
        json_array_append_new(sources, rv_json_text(table->sources[s].name));
    json_object_update_new(
        facts,
        json_pack("{ss so so so sI si si so so si so so}", "format", table->format, "telescope",
                  rv_json_text(table->telescope), "first_utc", time_json(first.jd), "last_utc",
                  time_json(last.jd), "n_rows", (json_int_t)table->n_rows, "n_channels",
                  table->n_chans, "n_products", table->n_products, "first_channel_hz",
                  rv_json_real(table->freqs_hz[0]), "last_channel_hz",
                  rv_json_real(table->freqs_hz[table->n_chans - 1]), "n_antennas",
                  table->n_antennas, "antennas", antennas, "sources", sources));
    return RV_OK;
}

/* The MWA's own layouts are known by their records alone. */
static void describe_job(json_t *facts, const json_t *record)
{
    static const char *const keys[][2] = {{"format", "--format"},
                                          {"time_res_s", "--time-res"},
                                          {"freq_res_hz", "--freq-res"},
                                          {"n_antennas", "the number of antennas"},
                                          {"n_integrations", "the number of integrations"}};
    const json_t *settings = json_object_get(json_object_get(record, "job"), "settings");
    for (int i = 0; i < RV_COUNT(keys); i++) {
        json_t *value = json_object_get(settings, keys[i][1]);
        json_object_set(facts, keys[i][0], value ? value : json_null());
    }
    if (json_object_get(record, "candidate"))
        json_object_set_new(facts, "format", json_string("folded psrfits"));
    rv_piece_place place;
    if (rv_piece_read_place(&place, record, "", &(rv_error){""}) == RV_OK)
        json_object_set_new(facts, "n_integrations",
                            json_integer(place.integrations.end - place.integrations.first));
}

static rv_status describe(json_t *outputs, const rv_input_file *file, json_t *record, rv_error *err)
{
    json_t *facts = json_pack("{so sI}", "path", rv_json_text(file->path), "size_bytes",
                              (json_int_t)file->size);
    if (json_array_append_new(outputs, facts) != 0)
        return rv_out_of_memory(err);
    describe_job(facts, record);
    rv_table *table = NULL;
    rv_status st = RV_OK;
    if (rv_holds_table(file->path) && (st = rv_table_open(&table, file->path, err)) == RV_OK)
        st = describe_table(facts, table, err);
    if (table)
        table->ops->free(table);
    json_object_set(facts, "record", record);
    return st;
}

/* A recording is known as one by its first file that is no metafits. */
rv_status rv_inspect_outputs(json_t **outputs, const rv_inputs *inputs, rv_error *err)
{
    json_t *found = json_array();
    rv_status st = RV_OK;
    bool is_recording = false;
    for (const rv_input_file *file = inputs->files;
         st == RV_OK && !is_recording && file < inputs->files + inputs->n_files; file++) {
        json_t *record = NULL;
        const char *name = rv_base_name(file->path);
        if (rv_has_companion_name(name))
            continue;
        if (rv_record_read(&record, &(rv_tally){0}, file->path, err) != RV_OK &&
            (rv_ends_with(name, "fits") || rv_ends_with(name, ".uvh5")))
            st = RV_INPUT;
        if (record)
            st = describe(found, file, record, err);
        is_recording = !record;
        json_decref(record);
    }
    *outputs = st == RV_OK && !is_recording && json_array_size(found) ? json_incref(found) : NULL;
    json_decref(found);
    return st;
}
