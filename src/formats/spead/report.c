/* Goes through every heap of a recording, to say what each F-engine lost. */
#include "formats/spead/recording.h"

#include "base/arith.h"
#include "base/memory.h"

#include <stdlib.h>

enum { CHUNK_BYTES = 64 << 20 };

typedef struct {
    const rv_spead_recording *rec;
    rv_gap_list *gaps;
    void *memory;
    int64_t *n_packets, *n_bytes; /* [stream][antenna] */
    int64_t n_times, fates[RV_N_FATES];
} census;

static rv_status count_chunk(census *c, int first_stream, rv_span times, rv_error *err)
{
    const rv_heap_layout *l = &c->rec->layout;
    int n_streams = rv_spead_streams_read(c->rec);
    int64_t n_times = times.end - times.first;
    rv_gathering g = {rv_store_in(c->memory, l, n_streams, n_times), times, first_stream,
                      .n_packets = c->n_packets};
    g.store.data = NULL;
    RV_TRY(rv_spead_gather(c->rec, &g, err));
    c->fates[RV_PACKET_DUPLICATE] += g.n_duplicates;
    c->fates[RV_PACKET_MALFORMED] += g.n_malformed;
    c->fates[RV_PACKET_WILD] -= g.n_duplicates + g.n_malformed;
    for (int i = 0; i < n_streams * l->n_columns; i++) {
        int stream = i / l->n_columns, column = i % l->n_columns;
        for (int64_t time = 0; time < n_times; time++) {
            uint32_t bytes = g.store.fills[rv_store_index(&g.store, time, stream, column)].n_bytes;
            int64_t sample = l->first_sample + (times.first + time) * l->heap_samples;
            c->n_bytes[first_stream * l->n_columns + i] += bytes;
            if (bytes < l->heap_bytes)
                rv_gap_list_add(c->gaps, (rv_gap){{sample, sample + l->heap_samples},
                                                  RV_LOST_MISSING_PACKET,
                                                  l->frequencies[first_stream + stream],
                                                  l->antenna_of[column]});
        }
    }
    return RV_OK;
}

static rv_status count_all(census *c, rv_error *err)
{
    const rv_heap_layout *l = &c->rec->layout;
    const rv_obs *obs = &c->rec->base.obs;
    int n_streams = rv_spead_streams_read(c->rec);
    int64_t chunk = RV_MAX(CHUNK_BYTES / (int64_t)rv_store_bytes(l, n_streams, 1), 1);
    size_t n_sources = (size_t)l->n_streams * (size_t)l->n_columns;
    c->memory = rv_buffer_new(rv_store_bytes(l, n_streams, chunk));
    c->n_packets = calloc(2 * n_sources, sizeof *c->n_packets);
    if (!c->memory || !c->n_packets)
        return rv_out_of_memory(err);
    c->n_bytes = c->n_packets + n_sources;

    /* A piece is wild unless it turns up in some heap. */
    for (int fate = RV_PACKET_DUPLICATE; fate < RV_N_FATES; fate++)
        c->fates[fate] = c->rec->fates[fate];
    c->fates[RV_PACKET_WILD] += c->rec->fates[RV_PACKET_USED];
    for (const rv_span *span = obs->spans; span < obs->spans + obs->n_spans; span++) {
        rv_span times = rv_heap_layout_times(l, *span);
        c->n_times += times.end - times.first;
        for (int64_t time = times.first; time < times.end; time += chunk)
            for (int stream = 0; stream < l->n_streams; stream += n_streams)
                RV_TRY(
                    count_chunk(c, stream, (rv_span){time, RV_MIN(time + chunk, times.end)}, err));
    }
    for (size_t i = 0; i < n_sources; i++)
        c->fates[RV_PACKET_USED] += c->n_packets[i];
    c->fates[RV_PACKET_WILD] -= c->fates[RV_PACKET_USED];
    return RV_OK;
}

static json_t *stream_json(const census *c, int stream)
{
    const rv_heap_layout *l = &c->rec->layout;
    const rv_obs *obs = &c->rec->base.obs;
    double expected = (double)c->n_times * l->heap_bytes, lost = 0;
    double rate = 8.0 * RV_HEAP_SAMPLE_BYTES * l->heap_chans * rv_clock_rate_hz(&obs->clock);
    json_t *fengines = json_array();
    for (int column = 0; column < l->n_columns; column++) {
        int i = stream * l->n_columns + column;
        double lacking = expected - (double)c->n_bytes[i];
        const rv_antenna *antenna = &obs->antennas[l->antenna_of[column]];
        lost += lacking;
        json_array_append_new(
            fengines, json_pack("{si so sI sI sf sf}", "feng_id", antenna->number, "antenna",
                                rv_json_text(antenna->name), "n_packets",
                                (json_int_t)c->n_packets[i], "lost_bytes", (json_int_t)lacking,
                                "lost_fraction", lacking / expected, "rate_bits_per_s", rate));
    }
    return json_pack("{si sf sf so}", "frequency", l->frequencies[stream], "rate_bits_per_s",
                     rate * l->n_columns, "lost_fraction", lost / expected / l->n_columns,
                     "fengines", fengines);
}

void rv_spead_describe(const rv_source *source, json_t *facts, rv_gap_list *gaps)
{
    const rv_spead_recording *rec = (const rv_spead_recording *)source;
    census c = {rec, .gaps = gaps};
    rv_error err;
    json_t *spead = rv_heap_layout_json(&rec->layout, &source->obs);
    if (count_all(&c, &err) == RV_OK) {
        json_t *streams = json_array();
        for (int stream = 0; stream < rec->layout.n_streams; stream++)
            json_array_append_new(streams, stream_json(&c, stream));
        json_object_update_new(
            spead, json_pack("{sI sf so so}", "n_heap_times", (json_int_t)c.n_times,
                             "arrival_duration_s", rec->last_arrival_s - rec->first_arrival_s,
                             "packets", rv_fates_json(c.fates), "streams", streams));
    } else {
        json_object_set_new(spead, "error", rv_json_text(err.text));
    }
    json_object_set_new(facts, "spead", spead);
    free(c.memory);
    free(c.n_packets);
}
