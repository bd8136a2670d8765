/* Shows the Python tests what the VDIF reader gives the VLBI job.
 *
 *   probe-vdif glance INPUT...
 *   probe-vdif scan|skim RATE BLOCK_SAMPLES OUT INPUT...
 *       Reads from end to end. Prints the losses, and writes to OUT, unless that is "-", each
 *       block's samples of each antenna with zeros for those lost. A sample must be whole bytes.
 */
#include "base/arith.h"
#include "formats/formats.h"
#include "formats/vdif/glance.h"

#include <stdlib.h>
#include <string.h>

/* By this process so far. */
static json_int_t bytes_read(void)
{
    char line[64] = "rchar: -1";
    FILE *file = fopen("/proc/self/io", "re");
    if (file) {
        rv_read_line(file, line, sizeof line);
        fclose(file);
    }
    return strtoll(line + strlen("rchar:"), NULL, 10);
}

static json_t *describe_stamp(int64_t stamp)
{
    return json_pack("[Ii]", (json_int_t)rv_vdif_stamp_second(stamp), rv_vdif_stamp_frame(stamp));
}

static json_t *describe_glance(const rv_vdif_glance *g)
{
    json_t *files = json_array(), *threads = json_array();
    for (size_t i = 0; i < g->n_files; i++)
        json_array_append_new(files, rv_json_text(g->files[i]->path));
    for (int id = 0; id < RV_VDIF_THREADS; id++)
        if (g->threads[id])
            json_array_append_new(threads, json_integer(id));
    return json_pack("{so ss? si si so so so}", "files", files, "problem", g->problem, "station",
                     g->station, "frame_samples", g->layout.n_samples, "threads", threads, "first",
                     describe_stamp(g->first_stamp), "last", describe_stamp(g->last_stamp));
}

static rv_status glance(const rv_inputs *inputs, json_t *facts, rv_error *err)
{
    rv_vdif_glances all;
    rv_status st = rv_vdif_glance_at(&all, inputs, &(rv_source_options){0}, err);
    json_t *list = json_array();
    for (size_t i = 0; st == RV_OK && i < all.n_recordings; i++)
        json_array_append_new(list, describe_glance(&all.recordings[i]));
    json_object_set_new(facts, "recordings", list);
    rv_vdif_glances_free(&all);
    return st;
}

static void take_block(rv_block *block, int n_antennas, int64_t first, json_t *losses, FILE *out)
{
    size_t time_bytes = block->time_bits / 8;
    for (const rv_loss *loss = block->losses; loss < block->losses + block->n_losses; loss++) {
        rv_span span = loss->samples;
        json_array_append_new(losses,
                              json_pack("[iII]", loss->group, (json_int_t)first + span.first,
                                        (json_int_t)first + span.end));
        memset(block->data + (size_t)loss->group * block->position_bits / 8 +
                   (size_t)span.first * time_bytes,
               0, (size_t)(span.end - span.first) * time_bytes);
    }
    for (int a = 0; out && a < n_antennas; a++)
        fwrite(block->data + (size_t)a * block->position_bits / 8, time_bytes,
               (size_t)block->n_samples, out);
}

static rv_status read_all(const rv_source *source, int64_t length, const char *path, json_t *facts,
                          rv_error *err)
{
    const rv_obs *obs = &source->obs;
    json_t *losses = json_array(), *spans = json_array();
    json_object_update_new(facts,
                           json_pack("{sI so so si}", "opening_bytes", bytes_read(), "losses",
                                     losses, "spans", spans, "n_antennas", obs->n_antennas));
    FILE *out = strcmp(path, "-") != 0 ? fopen(path, "we") : NULL;
    rv_block block = {.data = malloc(source->ops->block_bytes(source, length))};
    rv_status st = block.data ? RV_OK : rv_out_of_memory(err);
    for (const rv_span *span = obs->spans; span < obs->spans + obs->n_spans; span++) {
        json_array_append_new(spans,
                              json_pack("[II]", (json_int_t)span->first, (json_int_t)span->end));
        for (int64_t at = span->first; st == RV_OK && at < span->end; at += length) {
            st = rv_source_read(source, 0, (rv_span){at, RV_MIN(at + length, span->end)}, &block,
                                err);
            if (st == RV_OK)
                take_block(&block, obs->n_antennas, at, losses, out);
        }
    }
    free(block.data);
    free(block.losses);
    if (out)
        fclose(out);
    return st;
}

static rv_status open_and_read(const rv_inputs *inputs, char **argv, json_t *facts, rv_error *err)
{
    rv_source_options options = {.format = "vdif",
                                 .nchan = 1,
                                 .skims = strcmp(argv[0], "skim") == 0,
                                 .sample_rate_hz = strtod(argv[1], NULL)};
    rv_notes notes = {.kept = json_array()};
    json_object_set_new(facts, "notes", notes.kept);
    rv_source *source;
    rv_status st = rv_source_open(&source, inputs, &options, &notes, err);
    if (st == RV_OK)
        st = read_all(source, strtoll(argv[2], NULL, 10), argv[3], facts, err);
    rv_source_close(source);
    return st;
}

int main(int argc, char **argv)
{
    bool glances = argc > 1 && strcmp(argv[1], "glance") == 0;
    int first_input = glances ? 2 : 5;
    rv_inputs inputs = {0};
    rv_error err = {"see tests/unit/probe_vdif.c for the arguments."};
    rv_status st = argc > first_input ? RV_OK : RV_USAGE;
    for (int i = first_input; st == RV_OK && i < argc; i++)
        st = rv_inputs_add(&inputs, argv[i], &err);

    json_t *facts = json_object();
    if (st == RV_OK)
        st = glances ? glance(&inputs, facts, &err) : open_and_read(&inputs, argv + 1, facts, &err);
    json_object_set_new(facts, "bytes", json_integer(bytes_read()));
    if (st == RV_OK)
        json_dumpf(facts, stdout, 0);
    else
        fprintf(stderr, "%s\n", err.text);
    json_decref(facts);
    rv_inputs_free(&inputs);
    return (int)st;
}
