#include "vlbi/recordings.h"

#include "base/text.h"
#include "obs/choose.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Whether `word` stands in `text` between things that are neither letters nor digits. */
static bool has_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = text; length > 0 && (at = strcasestr(at, word)); at++)
        if ((at == text || !isalnum((unsigned char)at[-1])) && !isalnum((unsigned char)at[length]))
            return true;
    return false;
}

/* The station of CODE=FILE, or of CODE-STREAM=FILE. */
static rv_status given_station(const rv_experiment *experiment, const rv_input_file *file,
                               int *station, rv_error *err)
{
    char code[sizeof file->code];
    memcpy(code, file->code, sizeof code);
    if (rv_experiment_station(experiment, code) < 0)
        code[strcspn(code, "-")] = '\0';
    return rv_find_station(experiment, file->path, code, station, err);
}

/* By a word of the file's name, or else by the two letters in its headers, which are often junk. */
static int guessed_station(const rv_vlbi_plan *plan, const rv_vdif_glance *glance)
{
    const rv_experiment *experiment = &plan->experiment;
    const char *path = glance->files[0]->path;
    const char letters[] = {(char)(glance->station >> 8), (char)glance->station, '\0'};
    int stated = glance->problem ? -1 : rv_experiment_station(experiment, letters);
    int named = -1, n_named = 0;
    for (int s = 0; s < experiment->n_stations; s++)
        if (has_word(rv_base_name(path), experiment->stations[s].code)) {
            named = s;
            n_named++;
        }
    if (n_named == 1 && stated >= 0 && stated != named)
        rv_note(plan->notes, RV_WARNING,
                "%s: taken as %s's, by its name, though its headers say %s. Write CODE=FILE to be "
                "sure.",
                path, experiment->stations[named].code, letters);
    return n_named == 1 ? named : stated;
}

static rv_status add_shifts(const rv_vlbi_plan *plan, int64_t *shifts_s, rv_error *err)
{
    const rv_source_options *options = &plan->options->source;
    for (int i = 0, station; i < options->n_shifts; i++) {
        RV_TRY(rv_find_station(&plan->experiment, "--time-shift", options->shifts[i].name, &station,
                               err));
        shifts_s[station] += options->shifts[i].seconds;
    }
    return RV_OK;
}

rv_status rv_recordings_find(rv_recordings *out, rv_vlbi_plan *plan, const rv_inputs *inputs,
                             rv_error *err)
{
    const rv_experiment *experiment = &plan->experiment;
    bool chosen[RV_MAX_VLBI_STATIONS];
    int64_t shifts_s[RV_MAX_VLBI_STATIONS] = {0};
    RV_TRY(rv_experiment_choose_stations(experiment, "--select-antennas",
                                         plan->options->selection.antennas, chosen, err));
    RV_TRY(add_shifts(plan, shifts_s, err));
    RV_TRY(rv_vdif_glance_at(&plan->glances, inputs, &plan->options->source, err));
    if (!(out->list = calloc(plan->glances.n_recordings + 1, sizeof *out->list)))
        return rv_out_of_memory(err);

    int station, first_station = 0;
    for (size_t i = 0; i < plan->glances.n_recordings; i++) {
        const rv_vdif_glance *glance = &plan->glances.recordings[i];
        if (*glance->files[0]->code)
            RV_TRY(given_station(experiment, glance->files[0], &station, err));
        else
            station = guessed_station(plan, glance);
        if (station >= 0 && !chosen[station])
            continue;
        first_station = out->n_stations ? first_station : station;
        out->n_stations = out->n_stations == 2 || station != first_station ? 2 : 1;
        if (glance->problem)
            rv_error_set(err, "%s", glance->problem);
        else if (station < 0)
            rv_error_set(err,
                         "%s: neither its name nor its headers give a station of %s. Write "
                         "CODE=FILE.",
                         glance->files[0]->path, experiment->path);
        if (glance->problem || station < 0)
            RV_TRY(rv_vlbi_leave_out(plan, NULL, station, err));
        else
            out->list[out->count++] = (rv_recording){glance, station, shifts_s[station], false};
    }
    return RV_OK;
}

/* Whether the recording has a thread that only this stream has. */
static bool has_own_thread(const rv_vdif_glance *glance, const rv_setup *setup, int stream)
{
    bool ours[RV_VDIF_THREADS] = {0}, others[RV_VDIF_THREADS] = {0}, found = false;
    for (const rv_recorded_band *c = setup->channels; c < setup->channels + setup->n_channels; c++)
        if (c->thread >= 0 && c->thread < RV_VDIF_THREADS)
            (c->stream == stream ? ours : others)[c->thread] = true;
    for (int thread = 0; thread < RV_VDIF_THREADS; thread++)
        found |= glance->threads[thread] && ours[thread] && !others[thread];
    return found;
}

bool rv_recording_holds(const rv_recording *recording, const char *code, const rv_setup *setup,
                        int stream)
{
    const rv_input_file *file = recording->glance->files[0];
    if (setup->n_streams == 1)
        return true;
    const char *text =
        strlen(file->code) > strlen(code) ? file->code + strlen(code) : rv_base_name(file->path);
    int named = -1, n_named = 0;
    for (int s = 0; s < setup->n_streams; s++)
        if (has_word(text, setup->streams[s].label)) {
            named = s;
            n_named++;
        }
    return n_named == 1 ? named == stream : has_own_thread(recording->glance, setup, stream);
}

void rv_recording_span(const rv_recording *recording, int64_t rate, rv_instant from,
                       double span_s[2])
{
    const rv_vdif_glance *glance = recording->glance;
    for (int end = 0; end < 2; end++) {
        int64_t stamp = end ? glance->last_stamp : glance->first_stamp;
        double n_samples = (double)(rv_vdif_stamp_frame(stamp) + end) * glance->layout.n_samples;
        span_s[end] = rv_seconds_from(
                          from, (rv_instant){rv_vdif_stamp_second(stamp) + recording->shift_s, 0}) +
                      (rate ? n_samples / (double)rate : end);
    }
}
