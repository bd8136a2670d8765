#include "obs/table.h"

#include <stdlib.h>
#include <string.h>

const rv_table_source *rv_table_source_of(const rv_table *table, int32_t number)
{
    for (int i = 0; i < table->n_sources; i++)
        if (table->sources[i].number == number)
            return &table->sources[i];
    return NULL;
}

json_t *rv_record_of_history(const char *text)
{
    const char *start = text ? strstr(text, RV_RECORD_START) : NULL;
    return start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
}

json_t *rv_record_of_cards(const char *cards, size_t size)
{
    enum { CARD = 80, KEY = 8 };
    char *text = calloc(size + 1, 1), *end = text;
    for (size_t at = 0; text && at + CARD <= size; at += CARD)
        if (memcmp(cards + at, "HISTORY ", KEY) == 0)
            end = mempcpy(end, cards + at + KEY, CARD - KEY);
    json_t *record = rv_record_of_history(text);
    free(text);
    return record;
}

rv_status rv_table_init_chans(rv_table *t, rv_error *err)
{
    t->freqs_hz = calloc((size_t)t->n_chans, sizeof *t->freqs_hz);
    t->widths_hz = calloc((size_t)t->n_chans, sizeof *t->widths_hz);
    t->chan_bands = calloc((size_t)t->n_chans, sizeof *t->chan_bands);
    return t->freqs_hz && t->widths_hz && t->chan_bands ? RV_OK : rv_out_of_memory(err);
}

void rv_table_release(rv_table *table)
{
    free(table->freqs_hz);
    free(table->widths_hz);
    free(table->chan_bands);
    free(table->antennas);
    free(table->sources);
    json_decref(table->record);
}
