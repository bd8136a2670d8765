/* A recording in .sub files, as the parts of its source share it. */
#ifndef RV_FORMATS_MWA_SUB_H
#define RV_FORMATS_MWA_SUB_H

#include "formats/mwa/array.h"
#include "formats/mwa/sub_file.h"

/* A file as it was read. It has rows only if it has voltages. */
typedef struct {
    rv_sub_file file;
    rv_sub_row rows[];
} rv_sub_tables;

typedef struct {
    rv_sub_file file;
    const rv_input_file *input;
    bool is_presumed;                /* from its name, and from another file of its size */
    _Atomic(rv_sub_tables *) tables; /* NULL until they are first needed */
} rv_sub_entry;

/* The best that is known of it so far. */
static inline const rv_sub_file *rv_sub_file_of(const rv_sub_entry *entry)
{
    const rv_sub_tables *tables = entry->tables;
    return tables ? &tables->file : &entry->file;
}

typedef struct {
    rv_source base;
    rv_mwa_array array;
    rv_sub_entry *entries; /* by time, then channel */
    size_t n_entries;
    const rv_sub_file *model; /* the first with voltages; all others have its rows and rate */
    int n_selected, selected[RV_MAX_INPUTS]; /* the row at each position of a block */
} rv_sub_recording;

/* The file that starts at sample `index` * rv_sub_samples(), or NULL. */
rv_sub_entry *rv_sub_find(const rv_sub_recording *rec, int64_t index, int channel);

/* Gives those of a file that seems to have voltages, checked against the metafits. Thread-safe. */
rv_status rv_sub_load(const rv_sub_recording *rec, rv_sub_entry *entry,
                      const rv_sub_tables **tables, rv_error *err);

/* Reads the header of a file that was presumed. No other thread may be using the source. */
rv_status rv_sub_confirm(const rv_sub_recording *rec, rv_sub_entry *entry, rv_error *err);

/* The operations of the same names in rv_source_ops. */
rv_status rv_sub_read(const rv_source *source, int band, rv_span samples, rv_block *block,
                      rv_error *err);
void rv_sub_describe(const rv_source *source, json_t *facts, rv_gap_list *gaps);

#endif
