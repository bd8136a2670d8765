/* Writes the scripts, gives them to sbatch, and records what it took. */
#include "submit/submit.h"

#include "base/outfile.h"
#include "base/text.h"
#include "formats/checkpoint.h"
#include "submit/ledger.h"
#include "submit/slurm.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* A piece of the MWA's FITS is a folder, which stays if the user has put more in it. */
static rv_status remove_piece(const char *path, rv_error *err)
{
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (rv_ends_with(entry->d_name, "fits") || rv_ends_with(entry->d_name, "fits.partial"))
            unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder)
        closedir(folder);
    char *state = rv_piece_path(path, true, RV_CHECKPOINT_ENDING);
    if (state)
        unlink(state);
    free(state);
    if (remove(path) == 0 || errno == ENOENT || errno == ENOTEMPTY)
        return RV_OK;
    return rv_fail(err, RV_IO, "%s: cannot remove this piece of the earlier job: %m. Move it away.",
                   path);
}

static rv_status send_script(rv_submission *s, bool is_merge, rv_error *err)
{
    rv_script script;
    json_t *ledger = s->census.ledger;
    json_t *job =
        json_pack("{sI sO* so}", "user_id", (json_int_t)getuid(), "shards",
                  is_merge ? NULL : s->shards, "command", rv_json_command(s->options->command));
    rv_status st = rv_script_make(&script, s, is_merge, err);
    if (st == RV_OK)
        st = rv_ledger_put(s->census.folder, script.name, script.text, err);
    if (st == RV_OK)
        st = rv_slurm_submit(script.sbatch, job, err);
    if (st == RV_OK) {
        *(is_merge ? &s->merge_id : &s->array_id) = json_integer_value(json_object_get(job, "id"));
        json_array_append(json_object_get(ledger, "submissions"), job);
        json_object_set_new(ledger, "merges", json_boolean(!s->options->skips_merge));
        st = rv_ledger_write(ledger, s->census.folder, err);
    }
    json_decref(job);
    rv_script_free(&script);
    return st;
}

static rv_status send_under_lock(rv_submission *s, rv_error *err)
{
    const rv_census *census = &s->census;
    json_t *now;
    rv_status st = rv_ledger_read(&now, census->folder, err);
    if (st == RV_OK && now != s->ledger_before && !json_equal(now, s->ledger_before))
        st = rv_fail(err, RV_IO, "%s: another run has just submitted it. See 'revis status'.",
                     census->output);
    json_decref(now);
    RV_TRY(st);
    for (size_t i = 0; s->starts_again && i < json_array_size(census->pieces); i++)
        RV_TRY(remove_piece(json_string_value(json_array_get(census->pieces, i)), err));
    if (json_array_size(s->shards) > 0)
        RV_TRY(send_script(s, false, err));
    if (s->merges && census->whole.is_in_queue) /* it waits for a task that has failed */
        RV_TRY(rv_slurm_cancel(census->whole.submission, err));
    return s->merges ? send_script(s, true, err) : RV_OK;
}

rv_status rv_submission_send(rv_submission *s, rv_error *err)
{
    rv_outfile *lock = NULL;
    RV_TRY(rv_make_directory(s->census.folder, err));
    char *path = rv_format("%s/lock", s->census.folder);
    rv_status st = path ? rv_outfile_open_lasting(&lock, path, err) : rv_out_of_memory(err);
    if (st == RV_OK)
        st = send_under_lock(s, err);
    rv_outfile_free(lock);
    free(path);
    return st;
}
