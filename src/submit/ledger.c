#include "submit/ledger.h"

#include "base/outfile.h"
#include "base/text.h"
#include "obs/piece.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static rv_status check(json_t *job, const char *path, rv_error *err)
{
    json_int_t version = json_integer_value(json_object_get(job, "version")), n[4] = {0};
    if (version > RV_LEDGER_VERSION)
        return rv_fail(err, RV_INPUT, "%s: a later revis submitted this job. Use that one.", path);
    json_unpack(job, "{sI sI sI sI}", "n_shards", &n[0], "n_integrations", &n[1], "n_bands", &n[2],
                "max_shards", &n[3]);
    if (version < 1 || n[0] < 1 || n[0] > RV_MAX_PIECES || n[1] < 1 || n[1] > INT32_MAX * 1024LL ||
        n[2] < 1 || n[2] > RV_MAX_PIECES || n[3] < n[1] ||
        !json_is_array(json_object_get(job, "submissions")))
        return rv_fail(err, RV_INPUT,
                       "%s: it is damaged or cannot be read. Once none of the job's tasks is "
                       "queued, remove it; finished work is kept.",
                       path);
    return RV_OK;
}

rv_status rv_ledger_read(json_t **job, const char *folder, rv_error *err)
{
    char *path = rv_format("%s/job.json", folder);
    rv_status st = path ? RV_OK : rv_out_of_memory(err);
    *job = NULL;
    if (path && access(path, F_OK) == 0)
        st = check(*job = json_load_file(path, 0, NULL), path, err);
    free(path);
    return st;
}

rv_status rv_ledger_put(const char *folder, const char *name, const char *text, rv_error *err)
{
    char *path = rv_format("%s/%s", folder, name);
    rv_status st =
        path && text ? rv_outfile_put(path, true, text, strlen(text), err) : rv_out_of_memory(err);
    free(path);
    return st;
}

rv_status rv_ledger_write(const json_t *job, const char *folder, rv_error *err)
{
    char *text = json_dumps(job, JSON_INDENT(2));
    rv_status st = rv_ledger_put(folder, "job.json", text, err);
    free(text);
    return st;
}
