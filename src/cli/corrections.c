/* The options that switch corrections. */
#include "pipeline/corrections.h"

#include "cli/options.h"

#include <strings.h>

enum {
    SWITCH_ON = CLI_FIRST_KEY, /* plus an rv_correction */
    SWITCH_OFF = SWITCH_ON + RV_N_CORRECTIONS,
    NO_CORRECTIONS = SWITCH_OFF + RV_N_CORRECTIONS,
    TRACKED_CENTRE,
};

#define SWITCH(name, which, help)                                                                  \
    {name, SWITCH_ON + (which), NULL, 0, help, 0},                                                 \
    {                                                                                              \
        "no-" name, SWITCH_OFF + (which), NULL, OPTION_HIDDEN, NULL, 0                             \
    }

static const struct argp_option option_table[] = {
    {"phase-centre", SWITCH_ON + RV_PHASING, "RA,DEC|zenith|none", 0,
     "Default: the observation's own", 0},
    {"phase-center", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    {"tracked-centre", TRACKED_CENTRE, "RA,DEC", 0, "Where the voltages are already phased to", 0},
    {"tracked-center", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    SWITCH("cable-delays", RV_CABLE_DELAYS, "Take out the cables' delays (default)"),
    SWITCH("digital-gains", RV_DIGITAL_GAINS, "Divide by the digital gains (default)"),
    {"passband", SWITCH_ON + RV_PASSBAND, "FILE|auto|none", 0,
     "Divide by a table of powers, or by an estimate (default)", 0},
    {"no-passband", SWITCH_OFF + RV_PASSBAND, NULL, OPTION_HIDDEN, NULL, 0},
    SWITCH("van-vleck", RV_VAN_VLECK, "Correct for 4-bit quantising"),
    SWITCH("flag-tiles", RV_FLAG_TILES, "Flag the antennas that the metadata flag (default)"),
    SWITCH("flag-start", RV_FLAG_START, "Flag the spoilt first seconds (default)"),
    SWITCH("flag-centre", RV_FLAG_CENTRE, "Flag the spike in the middle of each band (default)"),
    {"flag-edges", SWITCH_ON + RV_FLAG_EDGES, "80kHz", 0,
     "Flag this much at both ends of each band", 0},
    {"solutions", SWITCH_ON + RV_SOLUTIONS, "FILE", 0, "Apply hyperdrive or MWAOCAL calibration",
     0},
    {"no-corrections", NO_CORRECTIONS, NULL, 0,
     "By default, only phase and flag antennas. --no-cable-delays and the like turn off one", 0},
    {0},
};

/* Takes a correction's value, and says whether that turns it on. */
static bool take_value(rv_correction_options *options, rv_correction which, const char *text)
{
    bool on = which == RV_SOLUTIONS || strcasecmp(text, "none") != 0;
    if (which == RV_PHASING) {
        options->centre_kind = !on                          ? RV_OWN_CENTRE
                               : strcasecmp(text, "zenith") ? RV_GIVEN_CENTRE
                                                            : RV_ZENITH;
        if (options->centre_kind == RV_GIVEN_CENTRE)
            options->centre = cli_direction("--phase-centre", text);
    } else if (which == RV_PASSBAND) {
        options->passband_path = on && strcasecmp(text, "auto") != 0 ? text : NULL;
    } else if (which == RV_SOLUTIONS) {
        options->solutions_path = text;
    } else if (on) {
        rv_error err;
        cli_insist(rv_parse_quantity("--flag-edges", text, RV_HERTZ, &options->edge_hz, &err),
                   &err);
        on = options->edge_hz > 0;
    }
    return on;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    rv_correction_options *options = state->input;
    if (key == NO_CORRECTIONS) {
        options->no_defaults = true;
    } else if (key == TRACKED_CENTRE) {
        options->tracked = cli_direction("--tracked-centre", text);
        options->is_tracked = true;
    } else if (key >= SWITCH_ON && key < NO_CORRECTIONS) {
        rv_correction which = (rv_correction)((key - SWITCH_ON) % RV_N_CORRECTIONS);
        bool on = key < SWITCH_OFF && (!text || take_value(options, which, text));
        options->switches[which] = on ? RV_ON : RV_OFF;
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp cli_corrections_argp = {.options = option_table, .parser = parse};
