/* Shows the Python tests what the library gives its callers, where no command does.
 *
 *   probe block DIRECTORY OUT BAND FIRST END USED [SHIFT...]
 *       Writes a block's data to OUT and prints its losses. USED has a 0 or 1 for each antenna.
 *   probe solutions FILE OUT
 *       Writes the matrices to OUT and prints the rest.
 *   probe vex|setup|calc|eop FILE
 *       Prints the experiment, with the notes that reading it gave.
 *   probe im FILE STATION SOURCE FIRST LAST
 *       Prints the polynomials of a track between two UTC times.
 */
#include "probe.h"

#include "base/outfile.h"
#include "formats/formats.h"
#include "formats/solutions.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int64_t number(const char *text)
{
    return strtoll(text, NULL, 10);
}

static json_t *describe_block(const rv_block *block)
{
    json_t *losses = json_array();
    for (size_t i = 0; i < block->n_losses; i++) {
        const rv_loss *loss = &block->losses[i];
        const char *cause =
            loss->cause == RV_PAST_THE_ENDS ? "past_the_ends" : rv_loss_cause_name(loss->cause);
        json_array_append_new(losses, json_pack("[isII]", loss->group, cause,
                                                (json_int_t)loss->samples.first,
                                                (json_int_t)loss->samples.end));
    }
    return json_pack("{sb so}", "empty", block->empty, "losses", losses);
}

static rv_status read_block(rv_source *source, int argc, char **argv, json_t **facts, rv_error *err)
{
    bool used[RV_MAX_INPUTS] = {0};
    int shifts[RV_MAX_INPUTS] = {0};
    for (int a = 0; argv[4][a]; a++)
        used[a] = argv[4][a] == '1';
    for (int i = 5; i < argc; i++)
        shifts[i - 5] = (int)number(argv[i]);
    RV_TRY(source->ops->select(source, used, err));

    rv_span samples = {number(argv[2]), number(argv[3])};
    size_t bytes = source->ops->block_bytes(source, samples.end - samples.first);
    rv_block block = {.data = malloc(bytes), .shifts = argc > 5 ? shifts : NULL};
    if (!block.data)
        return rv_out_of_memory(err);
    memset(block.data, 0x77, bytes);
    rv_status st = rv_source_read(source, (int)number(argv[1]), samples, &block, err);
    if (st == RV_OK)
        st = rv_outfile_put(argv[0], true, block.data, bytes, err);
    *facts = describe_block(&block);
    free(block.data);
    free(block.losses);
    return st;
}

static rv_status probe_block(int argc, char **argv, json_t **facts, rv_error *err)
{
    rv_inputs inputs = {0};
    rv_source *source = NULL;
    rv_status st = rv_inputs_add(&inputs, argv[0], err);
    if (st == RV_OK)
        st = rv_source_open(&source, &inputs, &(rv_source_options){0}, &(rv_notes){0}, err);
    if (st == RV_OK)
        st = read_block(source, argc - 1, argv + 1, facts, err);
    rv_source_close(source);
    rv_inputs_free(&inputs);
    return st;
}

/* Infinity is written as null. */
static json_t *reals(const double *values, int count)
{
    json_t *list = values ? json_array() : json_null();
    for (int i = 0; values && i < count; i++)
        json_array_append_new(list, isinf(values[i]) ? json_null() : json_real(values[i]));
    return list;
}

static rv_status probe_solutions(char **argv, json_t **facts, rv_error *err)
{
    rv_solutions s;
    RV_TRY(rv_solutions_read(&s, argv[0], err));
    json_t *names = s.names ? json_array() : json_null();
    for (int a = 0; s.names && a < s.n_antennas; a++)
        json_array_append_new(names, rv_json_text(s.names[a]));
    *facts = json_pack("{s[iii] so so so sI s[iiii]}", "shape", s.n_times, s.n_antennas, s.n_chans,
                       "freqs_hz", reals(s.freqs_hz, s.n_chans), "ends_gps_s",
                       reals(s.ends_gps_s, s.n_times), "names", names, "obsid", (json_int_t)s.obsid,
                       "corrected", s.cables, s.geometry, s.digital_gains, s.passband);
    size_t count = (size_t)s.n_times * (size_t)s.n_antennas * (size_t)s.n_chans;
    rv_status st = rv_outfile_put(argv[1], true, s.jones, count * 8 * sizeof(double), err);
    rv_solutions_free(&s);
    return st;
}

int main(int argc, char **argv)
{
    json_t *facts = NULL;
    rv_error err;
    rv_status st;
    if (argc >= 8 && strcmp(argv[1], "block") == 0)
        st = probe_block(argc - 2, argv + 2, &facts, &err);
    else if (argc == 4 && strcmp(argv[1], "solutions") == 0)
        st = probe_solutions(argv + 2, &facts, &err);
    else if (argc == 3)
        st = probe_experiment(argv[1], argv[2], &facts, &err);
    else if (argc == 7 && strcmp(argv[1], "im") == 0)
        st = probe_im(argv + 2, &facts, &err);
    else
        st = rv_fail(&err, RV_USAGE, "see tests/unit/probe.c for the arguments.");
    if (st == RV_OK)
        json_dumpf(facts, stdout, 0);
    else
        fprintf(stderr, "%s\n", err.text);
    json_decref(facts);
    return (int)st;
}
