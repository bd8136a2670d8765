/* The options that `correlate` and `beam` share. */
#include "cli/job.h"

#include <stdlib.h>
#include <string.h>

enum {
    SPECTRA = CLI_FIRST_KEY,
    START,
    DURATION,
    BANDS,
    SELECT_ANTENNAS,
    FFT_SAMPLES,
    PFB,
    PFB_TAPS,
    DEVICE,
    KERNEL,
    MEMORY,
    OVERWRITE,
    DRY_RUN,
    SUMMARY,
    JSON,
    STRICT,
    START_TIMESTAMP,
    SPLIT,
    SHARD,
    RESUME,
    SAVE_PLAN,
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Output:", 1},
    {"overwrite", OVERWRITE, NULL, 0, "Replace existing output", 0},
    {"summary", SUMMARY, "FILE", 0, "Write the plan, losses and timing as JSON; - for stdout", 0},
    {"json", JSON, NULL, 0, "The same as --summary -", 0},
    {NULL, 0, NULL, 0, "Resolution:", 2},
    {"spectra", SPECTRA, "N", 0, "The same, in spectra", 0},
    {"freq-res", 'f', "40kHz", 0, "Channel width (default: native)", 0},
    {"average", 'c', "N", 0, "The same, in channels averaged", 0},
    {"pfb", PFB, NULL, 0, "MWAX: a polyphase filterbank, in place of the FFT", 0},
    {"pfb-taps", PFB_TAPS, "FILE", 0, "The same, with these taps", 0},
    {"fft-samples", FFT_SAMPLES, "N", 0, "MWAX, EDA2: the transform's length (default: up to 5 ms)",
     0},
    {NULL, 0, NULL, 0, "Selection:", 3},
    {"start", START, "TIME", 0, "An offset (2s), ISO UTC, or gps:N", 0},
    {"start-timestamp", START_TIMESTAMP, "N", 0, "SPEAD: the same, in ADC samples", 0},
    {"duration", DURATION, "8s", 0, "Default: to the end", 0},
    {"bands", BANDS, "LIST", 0, "Ids and ranges, such as 109,120-123", 0},
    {"select-antennas", SELECT_ANTENNAS, "LIST", 0, "Names, numbers and ranges of numbers", 0},
    {NULL, 0, NULL, 0, "Running:", 5},
    {"device", DEVICE, "auto|cpu|cuda|hip", 0, "Default: auto, which takes every visible GPU", 0},
    {"kernel", KERNEL, "NAME", 0, "A CPU kernel that 'revis selftest' lists (default: the fastest)",
     0},
    {"threads", 'j', "N", 0, "Default: the cores that this job was given", 0},
    {"memory", MEMORY, "2GiB", 0, "A ceiling (default: the job's allocation)", 0},
    {"strict", STRICT, NULL, 0, "Fail with status 3 if any data are lost", 0},
    {"dry-run", DRY_RUN, NULL, 0, "Print the plan and write nothing else", 0},
    {NULL, 0, NULL, 0, "Long jobs:", 6},
    {"shard", SHARD, "I/N", 0, "Do only part I, from 0, of N, as a piece for 'revis merge'", 0},
    {"split", SPLIT, "8s", 0, "Write numbered pieces this long", 0},
    {"resume", RESUME, NULL, 0, "Keep checkpoints, and go on from any that an earlier run left", 0},
    {"save-plan", SAVE_PLAN, NULL, 0,
     "Keep what opening the inputs finds as OUT.plan, for later runs", 0},
    {0},
};

static error_t parse_selection(int key, char *text, rv_selection *selection)
{
    switch (key) {
    case SPECTRA: selection->spectra = cli_integer("--spectra", text, 1, INT64_MAX); break;
    case 'f': selection->freq_res_hz = cli_positive("--freq-res", text, RV_HERTZ); break;
    case 'c': selection->average = cli_integer("--average", text, 1, RV_MAX_CHANS); break;
    case PFB:
    case PFB_TAPS:
        selection->uses_filterbank = true;
        selection->taps_path = text ? text : selection->taps_path;
        break;
    case FFT_SAMPLES:
        selection->fft_samples =
            (int)cli_integer("--fft-samples", text, 2, (int64_t)2 * RV_MAX_CHANS);
        break;
    case START: selection->start = cli_when("--start", text); break;
    case START_TIMESTAMP:
        selection->start_ticks = cli_integer("--start-timestamp", text, 0, (int64_t)1 << 56);
        selection->has_start_ticks = true;
        break;
    case DURATION: selection->duration_s = cli_positive("--duration", text, RV_SECONDS); break;
    case BANDS: selection->bands = text; break;
    case SELECT_ANTENNAS: selection->antennas = text; break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void parse_shard(const char *text, rv_correlate_options *options)
{
    const char *slash = strchr(text, '/');
    char index[32];
    if (!slash)
        cli_usage_error("--shard '%s': expected I/N, such as 0/16.", text);
    snprintf(index, sizeof index, "%.*s", (int)(slash - text), text);
    options->n_shards = (int)cli_integer("--shard: N", slash + 1, 1, RV_MAX_PIECES);
    options->shard =
        (int)cli_integer("--shard: I, which counts from 0,", index, 0, options->n_shards - 1);
}

static void check(cli_job *job)
{
    rv_correlate_options *options = &job->options;
    const rv_selection *selection = &options->selection;
    if (selection->has_start_ticks && (selection->start.absolute || selection->start.offset_s > 0))
        cli_usage_error("--start and --start-timestamp say the same thing. Give only one.");
    options->selection.nchan = options->source.nchan;
    options->source.n_threads = options->n_threads;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    cli_job *job = state->input;
    rv_correlate_options *options = &job->options;
    switch (key) {
    case OVERWRITE: options->overwrite = true; break;
    case SUMMARY: job->summary = text; break;
    case JSON: job->summary = "-"; break;
    case DEVICE: options->device = text; break;
    case KERNEL: options->kernel = text; break;
    case 'j': options->n_threads = (int)cli_integer("--threads", text, 1, RV_MAX_THREADS); break;
    case MEMORY: options->memory_bytes = cli_positive("--memory", text, RV_BYTES); break;
    case STRICT: options->strict = true; break;
    case DRY_RUN: job->dry_run = true; break;
    case SPLIT: options->split_s = cli_positive("--split", text, RV_SECONDS); break;
    case SHARD: parse_shard(text, options); break;
    case RESUME: options->resumes = true; break;
    case SAVE_PLAN: job->saves_plan = true; break;
    case ARGP_KEY_INIT:
        job->source.options = &options->source;
        state->child_inputs[0] = &job->source;
        state->child_inputs[1] = &options->corrections;
        state->child_inputs[2] = &options->vlbi;
        break;
    case ARGP_KEY_SUCCESS: check(job); break;
    default: return parse_selection(key, text, &options->selection);
    }
    return 0;
}

static const struct argp_child children[] = {{&cli_source_argp, 0, "Input:", 4},
                                             {&cli_corrections_argp, 0, "Corrections:", 4},
                                             {&cli_vlbi_argp, 0, "VLBI:", 4},
                                             {&cli_common_argp, 0, NULL, -1},
                                             {0}};
const struct argp cli_job_argp = {option_table, parse, .children = children};

void cli_job_free(cli_job *job)
{
    free(job->options.vlbi.clocks.clocks);
    rv_saved_plan_free(job->options.source.saved);
}
