/* What the steps of a merge share. */
#ifndef RV_MERGE_STEPS_H
#define RV_MERGE_STEPS_H

#include "formats/hdu.h"
#include "merge/merge.h"

/* A name such as out_03of16_00002_ch62-63.uvfits, taken apart. */
typedef struct {
    const char *start, *extension; /* the second is "" for a folder */
    int stem_chars;
    bool is_numbered; /* it has a mark */
    rv_piece_mark mark;
} rv_piece_name;

rv_piece_name rv_piece_name_of(const char *path);

/* Sets the files, all of one job, and their format, record and tally. */
rv_status rv_merge_find(rv_merge *m, rv_error *err);

/* As rv_job_compare(), both ways, and with the lenience of --force. */
rv_status rv_merge_compare(const rv_merge *m, const json_t *record, const json_t *other,
                           rv_error *why);

/* Fails unless the files hold each integration of each channel once. Sorts them. */
rv_status rv_merge_check_cover(rv_merge *m, rv_error *err);

/* Lays out the rows of the whole job: `step_rows` for each integration, unless it has scans and
 * `kind` is one for them. Free `order` even on failure. */
rv_status rv_merge_order(rv_row_order *order, const rv_merge *m, rv_row_kind kind,
                         int64_t step_rows, rv_error *err);

/* Rows that are adjacent both in a piece and in the job. */
typedef struct {
    int64_t from, to, count;
} rv_run;

typedef rv_status rv_run_mover(void *context, rv_run run, rv_error *err);

/* Calls `move` for the rows of some of the job's integrations, in a file that has `n_rows`. */
rv_status rv_merge_runs(const rv_row_order *job, const rv_piece_file *file, int64_t n_rows,
                        rv_span integrations, rv_run_mover *move, void *context, rv_error *err);

/* Counts bytes that were read, and fails if the user wants to stop. */
rv_status rv_merge_advance(rv_merge *m, size_t bytes, rv_error *err);

/* Copies some bytes of a file to `offset`, and adds them to `*sum`. */
rv_status rv_merge_copy(rv_merge *m, rv_file_window *from, rv_span bytes, rv_outfile *to,
                        int64_t offset, uint32_t *sum, rv_error *err);

rv_status rv_refuse_misfit(const char *path, rv_error *err);

/* These write one of the job's files from its parts. */
typedef rv_status rv_joiner(rv_merge *m, const rv_piece_file *files, size_t n_files,
                            rv_outfile *out, rv_error *err);
rv_joiner rv_join_uvh5, rv_join_rows, rv_join_images, rv_join_beam;

/* The files that go with the visibilities: the metafits, VLBI's phase-cal texts, or the
 * sidecar of each filterbank. */
int rv_count_companions(const rv_merge *m);

/* A new name: of the piece's with this file, or of the output's if that is NULL. */
char *rv_companion_path(const rv_merge *m, const rv_piece_file *file, int index);
rv_status rv_join_companion(rv_merge *m, int index, rv_outfile *out, rv_error *err);

#endif
