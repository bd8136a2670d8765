/* The options of `correlate` that make it a VLBI job. */
#include "cli/options.h"
#include "pipeline/job.h"

#include <limits.h>
#include <stdio.h>

enum { VEX = CLI_FIRST_KEY, SETUP, IM, EOP, SCAN, CLOCK, CLOCKS, PCAL, ASCENDING };

static const struct argp_option option_table[] = {
    {"vex", VEX, "FILE", 0, "The schedule, in VEX 1.5 or 2", 0},
    {"setup", SETUP, "FILE.ini", 0, "In place of a schedule; see revis-setup(5)", 0},
    {"scan", SCAN, "LIST", 0, "Names, or places in the schedule (default: all that have data)", 0},
    {"clock", CLOCK, "CODE=OFFSET[,RATE]", 0,
     "Replace a station's clock_early, as in Ef=-28.4us,0.06ps/s; or @FILE from 'revis fringe'", 0},
    {"clocks", CLOCKS, "FILE", 0, "The same as --clock @FILE", 0},
    {"eop", EOP, "FILE", 0, "Earth orientation, from an IERS table", 0},
    {"im", IM, "FILE", 0, "DiFX's delay model, in place of the built-in one", 0},
    {"pcal", PCAL, NULL, 0, "Extract the phase-cal tones, into PCAL files and FITS-IDI", 0},
    {"ascending", ASCENDING, "CODES|all", 0,
     "These stations' complex spectra ascend though labelled lower sideband, as VGOS's do", 0},
    {0},
};

static void check(const rv_vlbi_options *options)
{
    const char *stray = options->im_path           ? "--im"
                        : options->eop_path        ? "--eop"
                        : options->scans           ? "--scan"
                        : options->clocks.n_clocks ? "--clock"
                        : options->extracts_tones  ? "--pcal"
                        : options->ascending       ? "--ascending"
                                                   : NULL;
    if (options->vex_path && options->setup_path)
        cli_usage_error("--vex and --setup say the same thing. Give only one.");
    if (stray && !options->vex_path && !options->setup_path)
        cli_usage_error("%s needs stations and frequencies. Give --vex, or --setup with the file "
                        "of revis-setup(5).",
                        stray);
}

static void add_clocks(rv_vlbi_options *options, const char *text)
{
    rv_error err;
    cli_insist(rv_clocks_add(&options->clocks, text, &err), &err);
}

static void add_file_of_clocks(rv_vlbi_options *options, const char *path)
{
    char text[PATH_MAX + 1];
    snprintf(text, sizeof text, "@%s", path + (*path == '@'));
    add_clocks(options, text);
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    rv_vlbi_options *options = state->input;
    switch (key) {
    case VEX: options->vex_path = text; break;
    case SETUP: options->setup_path = text; break;
    case IM: options->im_path = text; break;
    case EOP: options->eop_path = text; break;
    case SCAN: options->scans = text; break;
    case PCAL: options->extracts_tones = true; break;
    case ASCENDING: options->ascending = text; break;
    case CLOCK: add_clocks(options, text); break;
    case CLOCKS: add_file_of_clocks(options, text); break;
    case ARGP_KEY_SUCCESS: check(options); break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp cli_vlbi_argp = {.options = option_table, .parser = parse};
