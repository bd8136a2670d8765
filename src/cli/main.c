#include "base/arith.h"
#include "cli/cli.h"
#include "cli/print.h"
#include "cli/version.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *purpose;
    rv_status (*run)(const cli_call *call, rv_error *err);
} commands[] = {
    {"inspect", "say what a recording holds", cli_inspect},
    {"correlate", "turn voltages into visibilities", cli_correlate},
    {"beam", "turn voltages into beams", cli_beam},
    {"search", "search a beam for pulses and periods", cli_search},
    {"fold", "fold and refine candidate pulsars", cli_fold},
    {"merge", "join the pieces of a job", cli_merge},
    {"submit", "spread a job over a Slurm cluster", cli_submit},
    {"status", "show how far a job has got", cli_status},
    {"image", "make a picture of the sky from visibilities", cli_image},
    {"fringe", "search visibilities for delays and rates", cli_fringe},
    {"delays", "write a VLBI delay model as a DiFX .im file", cli_delays},
    {"replay", "send a recording over UDP as F-engine heaps", cli_replay},
    {"compare", "find where two sets of visibilities differ", cli_compare},
    {"simulate", "write a recording of point sources and noise", cli_simulate},
    {"selftest", "check, and time, the kernels on this machine", cli_selftest},
};

static void print_usage(FILE *stream)
{
    fputs("Usage: revis COMMAND [OPTION...]\n"
          "An offline correlator for archived radio-telescope voltages.\n\n",
          stream);
    for (int i = 0; i < RV_COUNT(commands); i++)
        fprintf(stream, "  %-11s%s\n", commands[i].name, commands[i].purpose);
    fputs("\nSee 'revis COMMAND --help', or 'man revis'.\n", stream);
}

static rv_status run(int argc, char **argv, char **as_typed, rv_notes *notes, rv_error *err)
{
    static char help[] = "--help";
    const char *name = argv[1];
    bool wants_help =
        strcmp(name, help) == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0;
    if (wants_help && argc > 2) {
        name = argv[1] = argv[2];
        argv[2] = help;
    } else if (wants_help) {
        print_usage(stdout);
        return RV_OK;
    } else if (strcmp(name, "--version") == 0 || strcmp(name, "-V") == 0) {
        cli_print_version();
        return RV_OK;
    }
    for (int i = 0; i < RV_COUNT(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run(&(cli_call){argc - 1, argv + 1, as_typed, notes}, err);
    return rv_fail(err, RV_USAGE, "'%s' is not a command. See 'revis --help'.", name);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return RV_USAGE;
    }
    signal(SIGXFSZ, SIG_IGN); /* a file-size limit is then an error from write() */
    rv_notes notes = {cli_show_note, json_array()};
    rv_error err;
    char **reordered = calloc((size_t)argc + 1, sizeof *argv); /* for argp to work on */
    rv_status st = reordered ? run(argc, memcpy(reordered, argv, (size_t)argc * sizeof *argv), argv,
                                   &notes, &err)
                             : rv_out_of_memory(&err);
    free(reordered);
    if ((fflush(stdout) != 0 || ferror(stdout)) && st == RV_OK)
        st = rv_fail(&err, RV_IO, "cannot write to standard output: %m. Check the free space.");
    if (st != RV_OK)
        cli_show_error(&err);
    json_decref(notes.kept);
    return (int)st;
}
