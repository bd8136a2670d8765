#include "image/image.h"

#include "base/arith.h"
#include "base/host.h"
#include "base/outfile.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/print.h"
#include "image/uv_plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    rv_image_options options;
    cli_source source;
    const char *summary;
    bool has_weighting, has_robustness;
} arguments;

enum {
    SIZE = CLI_FIRST_KEY,
    SCALE,
    ACCURACY,
    WEIGHT,
    ROBUST,
    PER_BAND,
    SOURCE,
    PSF,
    PNG,
    PLOT,
    PREDICT,
    OVERWRITE,
    SUMMARY,
    JSON,
    DEVICE,
    KERNEL,
    MEMORY,
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Output:", 1},
    {"output", 'o', "OUT.fits", 0, "The dirty image, in Stokes I", 0},
    {"psf", PSF, "PSF.fits", 0, "Also write the point-spread function", 0},
    {"png", PNG, "FILE.png", 0, "Also write a picture", 0},
    {"plot", PLOT, "FILE.png", 0, "The same", 0},
    {"predict", PREDICT, "MODEL.fits", 0,
     "Instead write OUT as a copy of VIS with the visibilities of this model", 0},
    {"overwrite", OVERWRITE, NULL, 0, "Replace existing output", 0},
    {"summary", SUMMARY, "FILE", 0, "Write the plan, peak and timing as JSON; - for stdout", 0},
    {"json", JSON, NULL, 0, "The same as --summary -", 0},
    {NULL, 0, NULL, 0, "Image:", 2},
    {"source", SOURCE, "NAME", 0, "The one to image, in a file that has several", 0},
    {"size", SIZE, "N", 0, "Pixels on a side, an even number (default: from the baselines)", 0},
    {"scale", SCALE, "1arcmin", 0, "Of a pixel (default: a third of the finest fringe)", 0},
    {"weight", WEIGHT, "natural|uniform|robust", 0, "Default: natural", 0},
    {"robust", ROBUST, "R", 0, "Briggs's, from -2 (near uniform) to 2 (near natural); default 0",
     0},
    {"accuracy", ACCURACY, "1e-4", 0, "Relative to a direct sum, from 1e-6 to 0.1", 0},
    {"time-res", 't', "8s", 0, "An image for each interval this long (default: one for all)", 0},
    {"freq-res", 'f', "1.28MHz", 0, "An image for each band this wide (default: one for all)", 0},
    {"per-band", PER_BAND, NULL, 0, "An image for each run of adjacent channels", 0},
    {NULL, 0, NULL, 0, "Running:", 3},
    {"device", DEVICE, "auto|cpu|cuda|hip", 0, "Default: auto, which grids on the first GPU", 0},
    {"kernel", KERNEL, "NAME", 0, "A CPU kernel that 'revis selftest' lists (default: the fastest)",
     0},
    {"threads", 'j', "N", 0, "Default: the cores that this job was given", 0},
    {"memory", MEMORY, "2GiB", 0, "A ceiling (default: the job's allocation)", 0},
    {0},
};

static error_t parse_image(int key, char *text, arguments *args)
{
    rv_image_options *options = &args->options;
    switch (key) {
    case SIZE:
        options->size = (int)cli_integer("--size", text, RV_MIN_IMAGE_SIZE, RV_MAX_IMAGE_SIZE);
        if (options->size % 2)
            cli_usage_error("--size '%s': expected an even number, such as %d.", text,
                            options->size + 1);
        break;
    case SCALE:
        options->scale_rad = cli_positive("--scale", text, RV_RADIANS);
        if (options->scale_rad < 1e-13 || options->scale_rad > 0.5)
            cli_usage_error("--scale '%s': expected from 0.0001mas to 28deg.", text);
        break;
    case WEIGHT:
        options->weighting = (rv_weighting)cli_choice("--weight", text, rv_weighting_names);
        args->has_weighting = true;
        break;
    case ROBUST:
        options->robustness = cli_real("--robust", text, -5, 5);
        args->has_robustness = true;
        break;
    case 't': options->interval_s = cli_positive("--time-res", text, RV_SECONDS); break;
    case 'f': options->plane_width_hz = cli_positive("--freq-res", text, RV_HERTZ); break;
    case PER_BAND: options->per_band = true; break;
    case SOURCE: options->source = text; break;
    case PSF: options->psf = text; break;
    case PNG: options->png = text; break;
    case PLOT:
        if (!rv_ends_with(text, ".png"))
            cli_usage_error("--plot '%s': an image's picture is a PNG. Name it .png.", text);
        options->png = text;
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static bool names_visibilities(const char *path)
{
    return rv_ends_with(path, ".uvh5") || rv_ends_with(path, ".h5") ||
           rv_ends_with(path, ".hdf5") || rv_ends_with(path, ".uvfits") ||
           rv_ends_with(path, ".idifits") || rv_ends_with(path, ".idi");
}

static void settle(arguments *args)
{
    rv_image_options *o = &args->options;
    if (!o->output || !*o->output)
        cli_usage_error("no output. Name one, for example -o %s.",
                        o->model ? "model.uvh5" : "sky.fits");
    if (!o->model && (names_visibilities(o->output) || rv_ends_with(o->output, ".png")))
        cli_usage_error("%s: the image is FITS, so name it .fits. A picture takes --png, and model "
                        "visibilities take --predict.",
                        o->output);
    if (o->model && (o->size || o->scale_rad > 0 || args->has_weighting || args->has_robustness ||
                     o->interval_s > 0 || o->plane_width_hz > 0 || o->per_band || o->psf ||
                     o->png || o->source))
        cli_usage_error("--predict makes no image, and takes its pixels from the model. Leave out "
                        "the options that describe an image.");
    if (args->has_robustness && args->has_weighting && o->weighting != RV_ROBUST)
        cli_usage_error("--robust is for --weight robust. Give only one of them.");
    if (args->has_robustness)
        o->weighting = RV_ROBUST;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    rv_image_options *options = &args->options;
    switch (key) {
    case 'o': options->output = text; break;
    case PREDICT: options->model = text; break;
    case ACCURACY: options->accuracy = cli_real("--accuracy", text, RV_FINEST_ACCURACY, 0.1); break;
    case OVERWRITE: options->overwrite = true; break;
    case SUMMARY: args->summary = text; break;
    case JSON: args->summary = "-"; break;
    case DEVICE: options->device = text; break;
    case KERNEL: options->kernel = text; break;
    case 'j': options->n_threads = (int)cli_integer("--threads", text, 1, RV_MAX_THREADS); break;
    case MEMORY: options->memory_bytes = cli_positive("--memory", text, RV_BYTES); break;
    case ARGP_KEY_ARGS:
        args->source.names = state->argv + state->next;
        args->source.n_names = state->argc - state->next;
        break;
    case ARGP_KEY_NO_ARGS:
        cli_usage_error("no input. Name UVH5, UVFITS or FITS-IDI files; see '%s --help'.",
                        state->name);
    case ARGP_KEY_SUCCESS: settle(args); break;
    default: return parse_image(key, text, args);
    }
    return 0;
}

/* Before any work, so that a bad name is not found only at the end. */
static rv_status check_outputs(const arguments *args, const char *summary, const rv_inputs *inputs,
                               rv_error *err)
{
    const rv_image_options *o = &args->options;
    const char *paths[] = {o->output, o->psf, o->png, summary};
    for (int i = 0; i < RV_COUNT(paths); i++) {
        if (!paths[i])
            continue;
        if (rv_inputs_hold(inputs, paths[i]) || (o->model && rv_same_file(o->model, paths[i])))
            return rv_refuse_to_replace(paths[i], err);
        for (int j = 0; j < i; j++)
            if (paths[j] && strcmp(paths[i], paths[j]) == 0)
                return rv_fail(err, RV_USAGE, "%s: named for two outputs. Give two names.",
                               paths[i]);
        RV_TRY(rv_outfile_check(paths[i], o->overwrite, err));
    }
    return RV_OK;
}

static void say_outcome(const rv_image_options *options, const json_t *summary)
{
    const json_t *peak = json_object_get(summary, "peak");
    double size = cli_number(summary, "size");
    if (cli_verbosity == CLI_VERBOSE)
        cli_say("grid: %.0f cells, %.0f w-planes, support %.0f; threads: %.0f; kernel: %s; memory: "
                "at most %s",
                cli_number(summary, "grid_size"), cli_number(summary, "n_w_planes"),
                cli_number(summary, "support"), cli_number(summary, "n_threads"),
                cli_string(summary, "kernel"),
                cli_quantity(summary, "memory_bytes", RV_BYTES).text);
    cli_say("wrote %s in %.2f s: %.0f visibilities, %.0f x %.0f pixels of %s.", options->output,
            cli_number(summary, "wall_s"), cli_number(summary, "n_visibilities"), size, size,
            rv_quantity_label(cli_number(summary, "scale_deg") * M_PI / 180, RV_RADIANS).text);
    if (peak)
        cli_say("the peak is %.4g, at RA %.5f, Dec %.5f degrees.", cli_number(peak, "value"),
                cli_number(peak, "ra_deg"), cli_number(peak, "dec_deg"));
}

static rv_status run(const arguments *args, rv_inputs *inputs, json_t *summary, rv_outfile **file,
                     rv_notes *notes, rv_error *err)
{
    const rv_image_options *options = &args->options;
    const char *path = args->summary && strcmp(args->summary, "-") != 0 ? args->summary : NULL;
    double start_s = rv_wall_s();
    for (rv_input_file *f = inputs->files; f < inputs->files + inputs->n_files; f++)
        f->passed_over = !f->named && !names_visibilities(f->path);
    RV_TRY(check_outputs(args, path, inputs, err));
    cli_progress_start(0);
    if (path)
        RV_TRY(rv_outfile_open(file, path, options->overwrite, err));
    RV_TRY((options->model ? rv_predict : rv_image)(summary, inputs, options, notes, err));
    cli_progress_end();
    cli_add_costs(summary, notes, start_s);
    say_outcome(options, summary);
    return args->summary ? cli_write_summary(*file, summary, err) : RV_OK;
}

rv_status cli_image(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {option_table, parse,
                                     "VIS... -o OUT.fits\nVIS --predict MODEL.fits -o OUT.uvh5",
                                     "Image phased visibilities, or predict them from a model.\v"
                                     "VIS is a UVH5, UVFITS or FITS-IDI file, a directory of them, "
                                     "or @LIST with a name on each line.",
                                     .children = children};
    arguments args = {
        .options = {.accuracy = 1e-4, .progress = cli_progress, .command = call->whole}};
    cli_parse(&argp, call, &args);

    rv_inputs inputs;
    rv_outfile *file = NULL;
    json_t *summary = json_object();
    rv_status st = cli_find_inputs(&args.source, &inputs, err);
    if (st == RV_OK)
        st =
            summary ? run(&args, &inputs, summary, &file, call->notes, err) : rv_out_of_memory(err);
    rv_outfile_free(file);
    json_decref(summary);
    rv_inputs_free(&inputs);
    return st;
}
