#include "pipeline/resume.h"

#include "formats/record.h"
#include "obs/piece.h"
#include "pipeline/identity.h"

#include <stdlib.h>
#include <unistd.h>

char *rv_resume_path(const rv_output *output)
{
    return rv_piece_path(output->path, true, RV_CHECKPOINT_ENDING);
}

/* Fails unless `record` is of this output, or `overwrite`. */
static rv_status check_record(const json_t *record, const rv_output *output, const char *path,
                              bool overwrite, bool *is_ours, rv_error *err)
{
    const json_t *before = json_object_get(record, "piece"),
                 *now = json_object_get(output->provenance, "piece");
    rv_error why;
    rv_status st = rv_job_compare(record, output->provenance, &why);
    if (st == RV_OK && before != now && !json_equal(before, now))
        st = rv_fail(&why, RV_USAGE, "--split or --shard differs");
    *is_ours = st == RV_OK;
    return *is_ours || overwrite
               ? RV_OK
               : rv_fail(err, st,
                         "%.500s: cannot resume, because %.1300s. Run the job as it was, choose "
                         "another output, or add --overwrite to start again.",
                         path, why.text);
}

static rv_status check_state(const rv_checkpoint_facts *state, const rv_output *output,
                             bool overwrite, bool *is_ours, rv_error *err)
{
    char *path = rv_resume_path(output);
    rv_status st = path ? check_record(state->record, output, path, overwrite, is_ours, err)
                        : rv_out_of_memory(err);
    free(path);
    return st;
}

/* A file that cannot be read is nobody's. */
static rv_status check_file(const char *path, const rv_output *output, bool overwrite,
                            bool *is_ours, rv_tally *tally, rv_error *err)
{
    json_t *record = NULL;
    rv_status st = rv_record_read(&record, tally, path, err) == RV_OK && record
                       ? check_record(record, output, path, overwrite, is_ours, err)
                       : rv_outfile_check(path, overwrite, err);
    json_decref(record);
    return st;
}

/* State is removed last, so while it is there the files may be a mixture of old and new. */
rv_status rv_resume_judge(rv_standing *standing, const rv_sink *sink,
                          const rv_checkpoint_facts *state, bool overwrite, rv_error *err)
{
    const char *first = json_string_value(json_array_get(sink->exact_paths, 0));
    bool is_ours = false;
    *standing = (rv_standing){0};
    if (state->record)
        RV_TRY(check_state(state, sink->output, overwrite || state->n_done == 0,
                           &standing->keeps_state, err));
    if (access(first, F_OK) == 0)
        RV_TRY(check_file(first, sink->output, overwrite, &is_ours, &standing->tally, err));
    standing->may_replace = overwrite || is_ours || standing->keeps_state;
    standing->is_complete = is_ours && !state->record;
    size_t i;
    json_t *path;
    json_array_foreach(sink->exact_paths, i, path) {
        RV_TRY(rv_outfile_check(json_string_value(path), standing->may_replace, err));
        standing->is_complete &= access(json_string_value(path), F_OK) == 0;
    }
    standing->done = standing->is_complete ? 1
                     : standing->keeps_state && state->n_tiles > 0
                         ? (double)state->n_done / (double)state->n_tiles
                         : 0;
    return RV_OK;
}

rv_status rv_resume_look(rv_standing *standing, const rv_sink *sink, bool overwrite, rv_error *err)
{
    rv_checkpoint_facts state = {0};
    char *path = rv_resume_path(sink->output);
    rv_status st = path ? rv_checkpoint_peek(&state, path, err) : rv_out_of_memory(err);
    if (st == RV_OK)
        st = rv_resume_judge(standing, sink, &state, overwrite, err);
    json_decref(state.record);
    free(path);
    return st;
}
