#include "formats/spead/facts.h"

static const int64_t MAX_TICKS = (int64_t)1 << 56;

void rv_spead_code_segments(rv_fact *fact, rv_spead_recording *rec, size_t first,
                            const rv_input_file *file)
{
    rv_segment last = {0};
    rv_fact_array(fact, &rec->segments, &rec->n_segments, first, sizeof last);
    for (size_t i = first; i < rec->n_segments; last = rec->segments[i++]) {
        rv_segment *s = &rec->segments[i];
        s->path = file->path;
        RV_FACT_NEAR(fact, s->position, last.end, last.end, file->size);
        RV_FACT_NEAR(fact, s->end, s->position + last.end - last.position, s->position, file->size);
        RV_FACT_NEAR(fact, s->n_records, last.n_records, 1, file->size);
        RV_FACT_NEAR(fact, s->first_ticks, last.first_ticks, 0, MAX_TICKS);
        RV_FACT_NEAR(fact, s->last_ticks, s->first_ticks, s->first_ticks, MAX_TICKS);
        RV_FACT_NEAR(fact, s->first_frequency, last.first_frequency, 0, RV_MAX_CHANS - 1);
        RV_FACT_NEAR(fact, s->last_frequency, last.last_frequency, 0, RV_MAX_CHANS - 1);
    }
}

/* Gives the number of entries that have any bytes. */
static int code_table(rv_fact *fact, rv_weighed *table, int size, int64_t most, int64_t n_bytes)
{
    int count = 0;
    for (rv_weighed *w = table; w < table + size; w++) {
        count += RV_FACT(fact, w->bytes, 0, n_bytes) > 0;
        if (w->bytes)
            RV_FACT(fact, w->value, 0, most);
    }
    return count;
}

void rv_spead_code_totals(rv_fact *fact, rv_spead_recording *rec, rv_survey *survey)
{
    int64_t most = rec->n_bytes;
    for (int fate = 0; fate < RV_N_FATES; fate++)
        RV_FACT(fact, rec->fates[fate], 0, most);
    rv_fact_real(fact, &rec->first_arrival_s);
    rv_fact_real(fact, &rec->last_arrival_s);

    RV_FACT(fact, survey->bytes, 0, most);
    RV_FACT(fact, survey->padded_bytes, 0, most);
    RV_FACT(fact, survey->heap_size.bytes, 0, most);
    RV_FACT(fact, survey->heap_size.value, 0, RV_MAX_HEAP_BYTES);
    RV_FACT(fact, survey->described[0], 0, RV_MAX_CHANS);
    RV_FACT(fact, survey->described[1], 0, RV_MAX_HEAP_BYTES);
    int64_t fengine_bytes = 0;
    for (int id = 0; id < RV_MAX_FENGINES; id++)
        fengine_bytes += RV_FACT(fact, survey->fengine_bytes[id], 0, most);
    survey->n_streams =
        code_table(fact, survey->streams, RV_SURVEYED_STREAMS, RV_MAX_CHANS - 1, most);
    survey->n_stamps = code_table(fact, survey->stamps, RV_SURVEYED_STAMPS, MAX_TICKS, most);
    for (int i = 0; i < survey->n_stamps; i++)
        for (int k = 0; k <= i; k++)
            fact->has_failed |= k < i ? survey->stamps[k].value == survey->stamps[i].value
                                      : !survey->stamps[i].bytes;
    RV_FACT(fact, survey->n_runs, 0, RV_MAX_RUNS);
    for (rv_run *run = survey->runs; run < survey->runs + survey->n_runs; run++) {
        RV_FACT(fact, run->first, 0, MAX_TICKS);
        RV_FACT_NEAR(fact, run->last, run->first, run->first, MAX_TICKS);
        RV_FACT(fact, run->bytes, 1, most);
    }
    fact->has_failed |= rec->fates[RV_PACKET_USED] > 0 &&
                        !(survey->heap_size.value && fengine_bytes && survey->n_streams &&
                          survey->n_stamps && survey->n_runs);
}
