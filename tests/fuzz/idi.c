/* A FITS-IDI file. Any channel of a row must read alone as it does among the rest. */
#include "formats/idi/idi.h"
#include "compare/compare.h"
#include "fuzz.h"

#include <stdio.h>
#include <string.h>

static void check_row(rv_table *t, int64_t row, int chan)
{
    rv_error err;
    rv_sample alone[RV_VIS_PRODUCTS], *all = calloc((size_t)t->n_chans, sizeof alone);
    assert(t->ops->read_rows(t, row, 1, &(rv_row){0}, &err) == RV_OK);
    assert(t->ops->read_samples(t, row, 1, chan, 1, alone, &err) == RV_OK);
    assert(t->ops->read_samples(t, row, 1, 0, t->n_chans, all, &err) == RV_OK);
    assert(
        !memcmp(alone, all + (ptrdiff_t)chan * t->n_products, (size_t)t->n_products * sizeof *all));
    free(all);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/idi", fuzz_scratch());
    fuzz_write(NULL, "idi", data, size);

    rv_table *table;
    rv_error err;
    json_t *report = NULL;
    if (rv_idi_table_open(&table, path, &err) == RV_OK) {
        check_row(table, 0, table->n_chans / 2);
        check_row(table, table->n_rows - 1, table->n_chans - 1);
        (void)rv_compare(&report, &(rv_compare_options){.paths = {path, path}}, &(rv_notes){0},
                         &err);
    }
    json_decref(report);
    if (table)
        table->ops->free(table);
    return 0;
}
