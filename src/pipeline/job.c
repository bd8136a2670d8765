#include "pipeline/job.h"

#include "base/arith.h"
#include "base/host.h"

#include <math.h>

json_t *rv_program_record(char **command, const rv_inputs *inputs)
{
    json_t *paths = json_array();
    json_int_t n_files = 0;
    for (size_t i = 0; i < inputs->n_files; i++)
        if (!inputs->files[i].passed_over && ++n_files <= RV_MAX_RECORDED_INPUTS)
            json_array_append_new(paths, rv_json_text(inputs->files[i].path));
    return json_pack("{ss ss so so sI}", "program", "revis", "version", RV_VERSION, "command",
                     rv_json_command(command), "inputs", paths, "n_input_files", n_files);
}

json_t *rv_job_record(const rv_correlate_options *options, const rv_inputs *inputs,
                      const rv_obs *obs)
{
    json_t *record = rv_program_record(options->command, inputs);
    json_object_update_new(
        record, json_pack("{so sb sb}", "metadata",
                          obs->metadata_path ? rv_json_text(obs->metadata_path) : json_null(),
                          "raw", options->raw, "placeholders", obs->sky_remedy != NULL));
    return record;
}

rv_status rv_job_check_source(const rv_correlate_options *options, const rv_source *source,
                              rv_notes *notes, rv_error *err)
{
    const char *remedy = source->obs.sky_remedy;
    const rv_obs *obs = &source->obs;
    const char *lack = obs->heaps.sample_ticks ? "the packets do not describe the observation"
                       : isnan(obs->antennas[0].enu_m[0])
                           ? "the antennas' positions are not known"
                           : "the files do not describe the observation";
    if (remedy && !options->raw)
        return rv_fail(err, obs->id ? RV_INPUT : RV_USAGE,
                       "%s: %s: %s. Or give --raw for plain sums with placeholders.", source->name,
                       lack, remedy);
    if (remedy)
        rv_note(notes, RV_NOTE,
                "the output has placeholders for the positions and frequencies that the input "
                "does not give.");
    if (options->strict && source->cut_file)
        return rv_fail(err, RV_INPUT,
                       "%s: its end is missing, which --strict forbids. Fetch it again.",
                       source->cut_file);
    return RV_OK;
}

json_t *rv_job_input_json(const rv_axes *axes)
{
    double n_samples = 0;
    for (const rv_span *r = axes->recorded; r < axes->recorded + axes->n_recorded; r++)
        n_samples += (double)(r->end - r->first) * axes->spectrum_samples;
    double bytes = n_samples * rv_axes_n_inputs(axes) * axes->n_bands * axes->obs->n_chans *
                   rv_coding_sample_bits(&axes->obs->coding) / 8;
    return json_pack("{sI sf}", "input_bytes", (json_int_t)bytes, "duration_s",
                     n_samples / rv_clock_rate_hz(&axes->obs->clock));
}

json_t *rv_job_work_json(const rv_devices *devices, const rv_kernels *kernels, int n_threads,
                         int64_t n_units, double memory_bytes)
{
    return json_pack("{ss si ss si sI sI}", "device", devices->kind, "n_gpus", devices->n_gpus,
                     "kernel", devices->n_gpus ? devices->kind : kernels->name, "n_threads",
                     n_threads, "n_work_units", (json_int_t)n_units, "memory_bytes",
                     (json_int_t)memory_bytes);
}

rv_status rv_job_refuse_loss(const rv_source *source, int band_id, int64_t sample,
                             rv_loss_cause cause, rv_error *err)
{
    return rv_fail(err, RV_INPUT,
                   "%s and the files with it: data of band %d are lost at %s (%s), which --strict "
                   "forbids. Mend the input, or leave out --strict to have losses as weights.",
                   source->name, band_id,
                   rv_instant_label(rv_clock_instant(&source->obs.clock, sample)).text,
                   rv_loss_cause_name(cause));
}

rv_status rv_job_settle_device(rv_devices *devices, const char *why_not, rv_notes *notes,
                               rv_error *err)
{
    if (devices->why_none)
        rv_note(notes, RV_NOTE, "using the CPU, as there is no GPU to use (%s).",
                devices->why_none);
    if (devices->n_gpus == 0)
        return RV_OK;
    if (!why_not) {
        rv_note(notes, RV_NOTE, "using %s: %d x %s.", devices->kind, devices->n_gpus,
                devices->names[0]);
        return RV_OK;
    }
    if (devices->insisted)
        return rv_fail(err, RV_IO, "--device %s: %s. Ask for less, or give --device cpu.",
                       devices->kind, why_not);
    rv_note(notes, RV_WARNING, "using the CPU, because %s.", why_not);
    *devices = (rv_devices){.kind = "cpu"};
    return RV_OK;
}

rv_status rv_job_fit_threads(const rv_correlate_options *options, int64_t n_units, int n_streams,
                             rv_thread_setter *set, void *plan, rv_notes *notes, rv_error *err)
{
    double limit = rv_host_memory_limit(options->memory_bytes), bytes = 0;
    int wanted = (int)RV_MIN(rv_host_threads(options->n_threads), n_units);
    for (int n_threads = wanted; n_threads >= 1; n_threads--) {
        int most_spare = RV_MAX(RV_MAX(2, n_threads / 4), n_streams);
        for (int n_spare = (int)RV_MIN(most_spare, n_units - n_threads); n_spare >= 0; n_spare--) {
            bytes = set(plan, n_threads, n_spare);
            if (bytes > limit)
                continue;
            if (n_threads < wanted)
                rv_note(notes, RV_NOTE, "only %d of %d threads fit in %s of memory.", n_threads,
                        wanted, rv_quantity_label(limit, RV_BYTES).text);
            return RV_OK;
        }
    }
    double needed = 1.001 * bytes; /* still enough when its label is rounded down */
    return rv_fail(
        err, RV_USAGE,
        "this job needs %s of memory with one thread, and may use %s. Raise --memory, or "
        "ask for fewer antennas or channels.",
        rv_quantity_label(needed, RV_BYTES).text, rv_quantity_label(limit, RV_BYTES).text);
}
