/* Plans and runs a job on voltages, and says what it did. */
#include "cli/job.h"

#include "base/endpoint.h"
#include "base/outfile.h"
#include "base/text.h"
#include "cli/print.h"

#include <stdlib.h>
#include <string.h>

static rv_label count_label(const json_t *plan, const char *key)
{
    rv_label label;
    snprintf(label.text, sizeof label.text, "%.0f", cli_number(plan, key));
    return label;
}

/* An incoherent beam comes after any tied ones. */
static const char *phasing_of(const json_t *plan)
{
    const json_t *beams = json_object_get(plan, "beams");
    size_t n_beams = json_array_size(beams);
    bool is_phased = json_is_object(json_object_get(plan, "phase_centre"));
    if (n_beams == 0 || strcmp(cli_string(json_array_get(beams, n_beams - 1), "kind"), "tied") == 0)
        return is_phased ? "phased" : "unphased";
    return n_beams == 1 ? "incoherent"
           : is_phased  ? "phased and incoherent"
                        : "unphased and incoherent";
}

/* Only a VLBI plan has these. */
static void print_scans(FILE *stream, const json_t *plan)
{
    size_t i, k;
    json_t *item, *station;
    json_array_foreach(json_object_get(plan, "bands"), i, item)
        fprintf(stream, "band %-6.0f %.10g to %.10g MHz, %s\n", cli_number(item, "id"),
                cli_number(item, "lowest_hz") / 1e6,
                (cli_number(item, "lowest_hz") + cli_number(item, "width_hz")) / 1e6,
                cli_string(plan, "feeds"));
    json_array_foreach(json_object_get(plan, "scans"), i, item) {
        fprintf(stream, "scan        %s, %s, %s from %s:", cli_string(item, "name"),
                cli_string(item, "source"), cli_quantity(item, "duration_s", RV_SECONDS).text,
                cli_string(item, "start_utc"));
        json_array_foreach(json_object_get(item, "stations"), k, station)
            fprintf(stream, " %s", json_string_value(station));
        fputc('\n', stream);
    }
}

static void print_beams(FILE *stream, const json_t *plan)
{
    size_t i;
    json_t *beam;
    json_array_foreach(json_object_get(plan, "beams"), i, beam) {
        fprintf(stream, "beam %-6zu %s, %s", i, cli_string(beam, "name"),
                cli_string(plan, "stokes"));
        if (json_is_number(json_object_get(beam, "ra_deg")))
            fprintf(stream, ", at RA %.5f, Dec %.5f", cli_number(beam, "ra_deg"),
                    cli_number(beam, "dec_deg"));
        fputc('\n', stream);
    }
}

static void print_plan(FILE *stream, const json_t *plan)
{
    bool ends = json_is_number(json_object_get(plan, "duration_s"));
    fprintf(stream, "input       %s, %s, %s from %s\n", cli_string(plan, "input_format"),
            ends ? cli_quantity(plan, "input_bytes", RV_BYTES).text : "live",
            ends ? cli_quantity(plan, "duration_s", RV_SECONDS).text : "until it ends,",
            cli_string(plan, "start_utc"));
    fprintf(stream, "antennas    %.0f (%.0f inputs)\n", cli_number(plan, "n_antennas"),
            cli_number(plan, "n_inputs"));
    fprintf(stream, "channels    %.0f of %s; bands: %zu\n", cli_number(plan, "n_channels"),
            cli_quantity(plan, "freq_res_hz", RV_HERTZ).text,
            json_array_size(json_object_get(plan, "band_ids")));
    print_scans(stream, plan);
    print_beams(stream, plan);
    fprintf(stream, "times       %s of %s (%.0f spectra each)\n",
            ends ? count_label(plan, "n_integrations").text : "any number",
            cli_quantity(plan, "time_res_s", RV_SECONDS).text, cli_number(plan, "n_spectra"));
    fprintf(stream, "values      %s, %s\n",
            json_object_get(plan, "beams")               ? "mean powers"
            : json_is_true(json_object_get(plan, "raw")) ? "raw sums"
                                                         : "normalised",
            phasing_of(plan));
    char corrections[256] = "";
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(plan, "corrections"), i, item)
        rv_append(corrections, sizeof corrections, "%s%s", i ? ", " : "", json_string_value(item));
    fprintf(stream, "corrections %s\n", *corrections ? corrections : "none");
    const json_t *shard = json_object_get(plan, "shard");
    if (cli_number(shard, "count") > 1)
        fprintf(stream,
                "shard       %.0f of %.0f: %.0f integrations from number %.0f; bands: %zu\n",
                cli_number(shard, "index"), cli_number(shard, "count"),
                cli_number(shard, "n_integrations"), cli_number(shard, "first_integration"),
                json_array_size(json_object_get(shard, "band_ids")));
    fprintf(stream, "work        %s units; threads: %.0f; kernel: %s; memory: at most %s\n",
            ends ? count_label(plan, "n_work_units").text : "any number of",
            cli_number(plan, "n_threads"), cli_string(plan, "kernel"),
            cli_quantity(plan, "memory_bytes", RV_BYTES).text);
    fprintf(stream, "output      %s%s%s\n", cli_string(plan, "output_format"),
            cli_number(plan, "output_bytes") > 0 ? ", " : "",
            cli_number(plan, "output_bytes") > 0 ? cli_quantity(plan, "output_bytes", RV_BYTES).text
                                                 : "");
    json_array_foreach(json_object_get(plan, "outputs"), i, item)
        fprintf(stream, "            %s\n", json_string_value(item));
}

static void say_what_was_written(const rv_division *d, const json_t *summary)
{
    const json_t *outputs = json_object_get(summary, "outputs");
    const rv_axes *axes = d->whole->axes, *own = &d->first.piece.axes;
    bool live = d->options->source.url && json_array_size(outputs) > 0;
    int n_beams = d->whole->beams ? d->whole->beams->n_beams : 0;
    const char *first =
        live || n_beams > 1 ? json_string_value(json_array_get(outputs, 0)) : d->first.path;
    const char *rest = (live ? (int64_t)json_array_size(outputs) : d->n_pieces) > 1
                           ? " and the pieces after it"
                       : n_beams > 1 ? " and the beams after it"
                                     : "";
    int64_t n_integrations = d->options->n_shards
                                 ? d->shard.integrations.end - d->shard.integrations.first
                                 : axes->n_integrations;
    cli_say("%s %s%s in %.2f s: %lld x %s, %d x %s, %d antennas, %s.",
            d->options->resumes ? "completed" : "wrote", first, rest, cli_number(summary, "wall_s"),
            (long long)n_integrations, cli_quantity(summary, "time_res_s", RV_SECONDS).text,
            own->n_bands * own->n_chans, cli_quantity(summary, "freq_res_hz", RV_HERTZ).text,
            axes->n_antennas, phasing_of(summary));
}

static rv_status run(const cli_planned_job *planned, double start_s, rv_notes *notes, rv_error *err)
{
    const rv_division *d = planned->division;
    json_t *summary = planned->summary;
    rv_tally tally;
    if (cli_verbosity == CLI_VERBOSE)
        print_plan(stderr, summary);
    if (!d->options->source.url)
        cli_progress_start(cli_number(summary, "input_bytes") * rv_division_share(d));
    RV_TRY(planned->run(planned->plan, summary, &tally, notes, err));
    cli_progress_end();

    json_t *losses = rv_tally_json(&tally);
    char causes[256];
    cli_list_causes(losses, causes, sizeof causes);
    if (*causes)
        rv_note(notes, RV_WARNING, "%.3g%% of the samples were lost, and have no weight (%s).",
                100 * cli_number(losses, "lost_fraction"), causes);
    json_object_set_new(summary, "losses", losses);
    cli_add_costs(summary, notes, start_s);
    if (d->whole->axes->n_integrations > 0 && d->n_pieces > 0)
        say_what_was_written(d, summary);
    return RV_OK;
}

/* Whether one existing directory would hold both files. */
static bool lie_together(const char *a, const char *b)
{
    char *directory = rv_format("%.*s.", (int)(rv_base_name(b) - b), b);
    bool together = directory && rv_lies_in(a, directory);
    free(directory);
    return together;
}

static bool same_name(const char *a, const char *b)
{
    return strcmp(a, b) == 0 ||
           (strcmp(rv_base_name(a), rv_base_name(b)) == 0 && lie_together(a, b));
}

static bool names_an_output(const char *path, const rv_division *d)
{
    size_t i;
    json_t *output;
    json_array_foreach(d->paths, i, output) {
        if (same_name(path, json_string_value(output)))
            return true;
    }
    return same_name(path, d->whole->path);
}

/* Opens the summary before the job, so that a bad name is not found only after hours. */
static rv_status open_summary(rv_outfile **file, const char *path, const rv_division *d,
                              rv_error *err)
{
    if (!path || strcmp(path, "-") == 0)
        return RV_OK;
    rv_output replaces = *d->whole;
    replaces.overwrite |= d->options->resumes; /* the same command is run again */
    RV_TRY(rv_output_check(&replaces, path, err));
    /* It may be meant to lie in the output's directory, which is not there yet. */
    if (rv_format_is_folder(d->format) && !rv_is_endpoint_url(d->whole->path) &&
        !lie_together(path, path))
        RV_TRY(rv_make_directory(d->whole->path, err));
    if (names_an_output(path, d))
        return rv_fail(err, RV_USAGE, "%s: named by both -o and --summary. Give two names.", path);
    return rv_outfile_open(file, path, replaces.overwrite, err);
}

/* Only the runs of a divided or resumed job look for a saved plan. */
rv_status cli_plan_job(cli_planner *make, void *plan, const rv_inputs *inputs, cli_job *job,
                       rv_notes *notes, rv_error *err)
{
    rv_correlate_options *options = &job->options;
    if (!options->n_shards && !options->resumes && !job->saves_plan)
        return make(plan, inputs, job, notes, err);
    char *path = rv_piece_path(options->output, true, RV_SAVED_PLAN_ENDING);
    rv_status st =
        path ? rv_saved_plan_read(&options->source.saved, path, notes, err) : rv_out_of_memory(err);
    if (st == RV_OK && job->saves_plan)
        rv_saved_plan_demand_all(options->source.saved);
    if (st == RV_OK)
        st = make(plan, inputs, job, notes, err);
    if (st == RV_OK && job->saves_plan)
        st = rv_saved_plan_write(options->source.saved, path, err);
    free(path);
    return st;
}

rv_status cli_run_job(cli_planned_job planned, const cli_job *job, double start_s, rv_notes *notes,
                      rv_error *err)
{
    rv_outfile *file = NULL;
    json_t *summary = planned.summary;
    rv_status st =
        summary ? open_summary(&file, job->summary, planned.division, err) : rv_out_of_memory(err);
    if (st == RV_OK && !job->dry_run)
        st = run(&planned, start_s, notes, err);
    else if (st == RV_OK && (file || !job->summary))
        print_plan(stdout, summary);
    if (st == RV_OK && job->summary) {
        json_object_set(summary, "notes", notes->kept);
        json_object_set_new(summary, "dry_run", json_boolean(job->dry_run));
        st = cli_write_summary(file, summary, err);
    }
    rv_outfile_free(file);
    json_decref(summary);
    return st;
}
