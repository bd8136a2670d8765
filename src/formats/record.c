#include "formats/record.h"

#include "formats/formats.h"

rv_status rv_record_read(json_t **record, rv_tally *tally, const char *path, rv_error *err)
{
    rv_table *table;
    rv_status st = rv_table_open(&table, path, err);
    *record = st == RV_OK ? json_incref(table->record) : NULL;
    *tally = (rv_tally){0};
    if (table)
        table->ops->free(table);
    return st;
}
