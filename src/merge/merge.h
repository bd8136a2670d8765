/* Joins the pieces of a job into the output that a single run would have written. Values move as
 * the bytes that they are, and are held to their checksums on the way. */
#ifndef RV_MERGE_MERGE_H
#define RV_MERGE_MERGE_H

#include "base/outfile.h"
#include "formats/part.h"
#include "obs/piece.h"
#include "pipeline/scheduler.h"

typedef struct {
    char **names; /* of pieces, directories and @LISTs */
    int n_names;
    const char *output;
    bool overwrite, resumes, forces, removes_pieces;
    char **command; /* ends with NULL; for the record */
} rv_merge_options;

/* One file of a piece: some integrations of some channels. */
typedef struct {
    char *path;
    int64_t size;
    uint64_t device, inode;
    rv_piece_place place;
    rv_part part;
    rv_ordered_scan *scans; /* as rv_part_read() gives them */
    int n_scans;
} rv_piece_file;

typedef struct {
    const rv_merge_options *options;
    const rv_output_format *format;

    rv_piece_file *files; /* once planned: by the job's file, then by time, then by channel */
    size_t n_files;
    int64_t n_pieces;
    bool has_faulty_piece;
    bool are_strangers; /* they lie beside the output, and have another stem */
    json_t *record;     /* a piece's, and once planned the output's */
    rv_tally tally;

    bool was_complete; /* found so by --resume */
    json_t *paths;     /* byte for byte: the visibilities, and then the files that go with them */
    int n_visibility_files;
    rv_outfile **outs; /* for each path, while they are written */

    double bytes, done_bytes;
    rv_progress *progress;
} rv_merge;

/* Finds the pieces and checks that they make up one whole job, from their headers alone. Free `m`
 * even on failure. */
rv_status rv_merge_plan(rv_merge *m, const rv_merge_options *options, rv_error *err);

/* Fails if `path` is one of the pieces. */
rv_status rv_merge_check_name(const rv_merge *m, const char *path, rv_error *err);

rv_status rv_merge_run(rv_merge *m, rv_progress *progress, rv_error *err);

/* A new object with the keys of revis-merge(1). */
json_t *rv_merge_json(const rv_merge *m);

void rv_merge_free(rv_merge *m);

#endif
