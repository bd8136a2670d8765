/* A UVFITS file, compared with itself and read as a table. */
#include "compare/compare.h"
#include "formats/formats.h"
#include "fuzz.h"

#include <stdio.h>

static void read_last_row(rv_table *table)
{
    rv_row row;
    rv_error err;
    rv_sample *samples = calloc((size_t)table->n_chans * RV_VIS_PRODUCTS, sizeof *samples);
    assert(table->ops->read_rows(table, table->n_rows - 1, 1, &row, &err) == RV_OK);
    assert(table->ops->read_samples(table, table->n_rows - 1, 1, 0, table->n_chans, samples,
                                    &err) == RV_OK);
    free(samples);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[4096];
    fuzz_write(NULL, "vis", data, size);
    snprintf(path, sizeof path, "%s/vis", fuzz_scratch());

    json_t *report;
    rv_error err;
    rv_status st =
        rv_compare(&report, &(rv_compare_options){.paths = {path, path}}, &(rv_notes){0}, &err);
    assert((st == RV_OK) == (report != NULL));
    json_decref(report);

    rv_table *table;
    if (rv_table_open(&table, path, &err) == RV_OK)
        read_last_row(table);
    if (table)
        table->ops->free(table);
    return 0;
}
