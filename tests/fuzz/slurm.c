/* What `submit` and `status` read. Zero bytes cut the input into a ledger, a task's log, the name
 * of a file beside the output, and the answer of every program that would be run. None is. */
#include "submit/slurm.h"

#include "base/outfile.h"
#include "base/text.h"
#include "fuzz.h"
#include "submit/census.h"
#include "submit/command.h"
#include "submit/ledger.h"

#include <fcntl.h>
#include <unistd.h>

enum { MANY_SHARDS = 100 };

static char *answer;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name for a stand-in */
rv_status __wrap_rv_child_run(rv_child *child, json_t *words, rv_error *err)
{
    (void)err;
    *child = (rv_child){.out = strdup(answer), .errors = strdup(answer), .status = *answer == '!'};
    json_decref(words);
    return RV_OK;
}

static void take_census(const char *name)
{
    char *output = rv_format("%s/a.uvh5", fuzz_scratch());
    char *beside = rv_format("%s/a_%s", fuzz_scratch(), strchr(name, '/') ? "" : name);
    close(open(beside, O_WRONLY | O_CREAT, 0600));
    rv_census s;
    if (rv_census_make(&s, output, -1, false, &(rv_notes){0}, &(rv_error){""}) == RV_OK &&
        s.n_shards < MANY_SHARDS) {
        json_t *report = rv_census_json(&s, -1);
        assert(json_array_size(json_object_get(report, "shards")) == (size_t)s.n_shards);
        json_decref(report);
    }
    rv_census_free(&s);
    unlink(beside);
    free(beside);
    free(output);
}

static void ask_programs(char *word)
{
    rv_error err;
    json_t *job = json_object(), *plan = NULL;
    if (rv_slurm_submit(job, job, &err) == RV_OK)
        assert(json_integer_value(json_object_get(job, "id")) > 0);
    json_decref(job);
    assert(rv_slurm_max_array_size() >= 0);

    rv_command command = {0};
    char *words[] = {(char[]){"correlate"}, word, (char[]){"-o"}, (char[]){"a.uvh5"}, NULL};
    if (rv_command_read(&command, words, &err) == RV_OK)
        assert((rv_command_plan(&command, json_array(), &plan, &(rv_notes){0}, &err) == RV_OK) ==
               (plan != NULL));
    json_decref(plan);
    rv_command_free(&command);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *ledger = fuzz_take_text(&data, &size), *log = fuzz_take_text(&data, &size);
    char *name = fuzz_take_text(&data, &size);
    char *folder = rv_format("%s/a.uvh5" RV_LEDGER_ENDING, fuzz_scratch());
    answer = fuzz_take_text(&data, &size);
    assert(rv_make_directory(folder, &(rv_error){""}) == RV_OK);
    fuzz_write(NULL, "a.uvh5" RV_LEDGER_ENDING "/job.json", ledger, strlen(ledger));
    fuzz_write(NULL, "a.uvh5" RV_LEDGER_ENDING "/shard-0.log", log, strlen(log));
    take_census(name);
    ask_programs(name);
    free(ledger);
    free(log);
    free(name);
    free(folder);
    free(answer);
    return 0;
}
