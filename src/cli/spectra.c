#include "cli/spectra.h"

#include "pipeline/scheduler.h"

#include <math.h>
#include <strings.h>

enum {
    JSON = CLI_FIRST_KEY,
    OVERWRITE,
    START,
    DURATION,
    MASK,
    NO_AUTO_MASK,
    CLIP,
    ZERO_DM,
    DEVICE,
    KERNEL,
    MEMORY
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Output:", 4},
    {"json", JSON, NULL, 0, "Print JSON in place of the table", 0},
    {"overwrite", OVERWRITE, NULL, 0, "Replace existing files", 0},
    {NULL, 0, NULL, 0, "Selection and interference:", 5},
    {"start", START, "TIME", 0, "An offset (2s), ISO UTC, or gps:N", 0},
    {"duration", DURATION, "60s", 0, "Default: to the end", 0},
    {"mask", MASK, "LIST", 0, "Channels, as in 0-15,300; or frequencies, as in 1200-1210MHz", 0},
    {"no-auto-mask", NO_AUTO_MASK, NULL, 0, "Keep channels that stand out from the others", 0},
    {"clip", CLIP, "SIGMAS|none", 0, "Drop spectra whose sum is so far out (default: 6)", 0},
    {"zero-dm", ZERO_DM, NULL, 0, "Subtract each spectrum's mean", 0},
    {NULL, 0, NULL, 0, "Running:", 6},
    {"device", DEVICE, "auto|cpu|cuda|hip", 0, "Default: auto, which takes the first visible GPU",
     0},
    {"kernel", KERNEL, "NAME", 0, "A CPU kernel that 'revis selftest' lists (default: the fastest)",
     0},
    {"threads", 'j', "N", 0, "Default: the cores that this job was given", 0},
    {"memory", MEMORY, "2GiB", 0,
     "A ceiling (default: the job's allocation); less may take more passes", 0},
    {0},
};

static error_t parse(int key, char *text, struct argp_state *state)
{
    cli_spectra *s = state->input;
    rv_spectra_options *o = s->options;
    switch (key) {
    case JSON: s->json = true; break;
    case OVERWRITE: s->overwrite = true; break;
    case START: o->start = cli_when("--start", text); break;
    case DURATION: o->duration_s = cli_positive("--duration", text, RV_SECONDS); break;
    case MASK: o->rfi.masked = text; break;
    case NO_AUTO_MASK: o->rfi.keeps_outliers = true; break;
    case CLIP:
        o->rfi.clip_sigmas = strcasecmp(text, "none") ? cli_real("--clip", text, 2, 1e6) : INFINITY;
        break;
    case ZERO_DM: o->rfi.subtracts_zero_dm = true; break;
    case DEVICE: o->crew.device = text; break;
    case KERNEL: o->crew.kernel = text; break;
    case 'j': o->crew.n_threads = (int)cli_integer("--threads", text, 1, RV_MAX_THREADS); break;
    case MEMORY: o->crew.memory_bytes = cli_positive("--memory", text, RV_BYTES); break;
    case ARGP_KEY_ARGS:
        s->source = (cli_source){NULL, state->argv + state->next, state->argc - state->next};
        break;
    case ARGP_KEY_NO_ARGS:
        cli_usage_error(
            "no input. Name a filterbank, PSRFITS or time-series file; see '%s --help'.",
            state->name);
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
const struct argp cli_spectra_argp = {option_table, parse, .children = children};
