#include "outputs.h"

#include "compare/compare.h"
#include "formats/formats.h"
#include "merge/merge.h"

#include <stdio.h>
#include <unistd.h>

static bool reads_last_row(rv_table *table)
{
    rv_row row;
    rv_error err;
    int64_t last = table->n_rows - 1;
    rv_sample *samples = calloc((size_t)table->n_chans * RV_VIS_PRODUCTS, sizeof *samples);
    bool is_read =
        table->ops->read_rows(table, last, 1, &row, &err) == RV_OK &&
        table->ops->read_samples(table, last, 1, 0, table->n_chans, samples, &err) == RV_OK;
    free(samples);
    return is_read;
}

bool fuzz_visibilities(const char *path)
{
    json_t *report;
    rv_error err;
    rv_status st =
        rv_compare(&report, &(rv_compare_options){.paths = {path, path}}, &(rv_notes){0}, &err);
    assert((st == RV_OK) == (report != NULL));
    json_decref(report);

    rv_table *table;
    bool fails_late = rv_table_open(&table, path, &err) == RV_OK && !reads_last_row(table);
    if (table)
        table->ops->free(table);
    return fails_late;
}

void fuzz_merge(char *piece, const char *name)
{
    char output[4096];
    snprintf(output, sizeof output, "%s/%s", fuzz_scratch(), name);
    rv_merge m;
    rv_error err;
    const rv_merge_options options = {&piece, 1, output, .overwrite = true};
    if (rv_merge_plan(&m, &options, &err) == RV_OK && rv_merge_run(&m, NULL, &err) == RV_OK)
        for (size_t i = 0; i < json_array_size(m.paths); i++)
            unlink(json_string_value(json_array_get(m.paths, i)));
    rv_merge_free(&m);
}
