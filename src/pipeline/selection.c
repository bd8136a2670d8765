#include "pipeline/selection.h"

#include "base/arith.h"
#include "base/text.h"
#include "pipeline/baseband.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

static const double MAX_SAMPLES = 0x1p60;

typedef struct {
    const rv_source *source;
    bool *chosen;
} chooser;

static rv_status choose_antenna(void *context, const char *item, rv_error *err)
{
    const chooser *c = context;
    const rv_obs *obs = &c->source->obs;
    int first, last;
    bool numeric = rv_parse_range(item, &first, &last), matched = false;
    for (int a = 0; a < obs->n_antennas; a++) {
        const rv_antenna *antenna = &obs->antennas[a];
        if (strcasecmp(item, antenna->name) == 0 ||
            (numeric && antenna->number >= first && antenna->number <= last))
            matched = c->chosen[a] = true;
    }
    if (!matched)
        return rv_fail(err, RV_USAGE,
                       "--select-antennas '%s': %s has no antenna of this name or number. Its "
                       "first is %s, number %d; revis inspect lists them all.",
                       item, c->source->name, obs->antennas[0].name, obs->antennas[0].number);
    return RV_OK;
}

static rv_status choose_band(void *context, const char *item, rv_error *err)
{
    const chooser *c = context;
    const rv_obs *obs = &c->source->obs;
    int first, last;
    bool numeric = rv_parse_range(item, &first, &last), matched = false;
    char ids[200] = "";
    for (int b = 0; b < obs->n_bands; b++) {
        if (numeric && obs->bands[b].id >= first && obs->bands[b].id <= last)
            matched = c->chosen[b] = true;
        rv_append(ids, sizeof ids, "%s%d", b ? "," : "", obs->bands[b].id);
    }
    if (!matched)
        return rv_fail(err, RV_USAGE, "--bands '%s': the input has no such band. Choose from %s.",
                       item, ids);
    return RV_OK;
}

/* Lists the indices that `list` chooses among `count`, or all of them if it is NULL. */
static rv_status choose(chooser *c, const char *option, const char *list,
                        rv_status (*take)(void *, const char *, rv_error *), int count,
                        int **indices, int *n_chosen, rv_error *err)
{
    *indices = calloc((size_t)count, sizeof **indices);
    if (!*indices)
        return rv_out_of_memory(err);
    for (int i = 0; i < count; i++)
        c->chosen[i] = !list;
    if (list)
        RV_TRY(rv_parse_list(option, list, take, c, err));
    for (int i = 0; i < count; i++)
        if (c->chosen[i])
            (*indices)[(*n_chosen)++] = i;
    return RV_OK;
}

static rv_status choose_bands_and_antennas(rv_axes *axes, rv_source *source,
                                           const rv_selection *selection, rv_error *err)
{
    const rv_obs *obs = &source->obs;
    chooser c = {source, calloc((size_t)RV_MAX(obs->n_antennas, obs->n_bands), sizeof(bool))};
    rv_status st = c.chosen ? choose(&c, "--bands", selection->bands, choose_band, obs->n_bands,
                                     &axes->bands, &axes->n_bands, err)
                            : rv_out_of_memory(err);
    if (st == RV_OK)
        st = choose(&c, "--select-antennas", selection->antennas, choose_antenna, obs->n_antennas,
                    &axes->antennas, &axes->n_antennas, err);
    if (st == RV_OK)
        st = source->ops->select(source, c.chosen, err);
    free(c.chosen);
    return st;
}

rv_status rv_count_steps(const char *option, double wanted, double step, double most, rv_unit unit,
                         int64_t *count, rv_notes *notes, rv_error *err)
{
    double nearest = fmin(fmax(round(wanted / step), 1), most);
    double error = fabs(nearest * step - wanted);
    if (error > RV_RESOLUTION_TOLERANCE * nearest * step) {
        double low = fmax(fmin(floor(wanted / step), most - 1), 1);
        return rv_fail(err, RV_USAGE, "%s %s: these data cannot give that. The nearest %s %s%s%s.",
                       option, rv_quantity_label(wanted, unit).text, most > 1 ? "are" : "is",
                       rv_quantity_label(low * step, unit).text, most > 1 ? " and " : "",
                       most > 1 ? rv_quantity_label((low + 1) * step, unit).text : "");
    }
    if (error > 1e-9 * wanted)
        rv_note(notes, RV_NOTE, "%s %s is rounded to %s.", option,
                rv_quantity_label(wanted, unit).text, rv_quantity_label(nearest * step, unit).text);
    *count = (int64_t)nearest;
    return RV_OK;
}

static rv_status set_channels(rv_axes *axes, const char *name, const rv_selection *selection,
                              rv_notes *notes, rv_error *err)
{
    const rv_obs *obs = axes->obs;
    int nchan = obs->can_channelise && obs->baseband.width_hz == 0 ? selection->nchan : 0;
    if (!obs->coding.is_complex && !nchan)
        return rv_fail(err, RV_USAGE,
                       "%s: its samples are real, so they must be channelised. Say into how many "
                       "channels, for example --nchan 128; or for VLBI give --vex or --setup.",
                       name);
    axes->spectrum_samples = nchan ? nchan * (obs->coding.is_complex ? 1 : 2) : 1;
    axes->native_chans = nchan ? nchan : obs->n_chans;
    axes->native_width_hz = obs->chan_width_hz / (nchan ? nchan : 1);

    int64_t average = RV_MAX(selection->average, 1);
    if (selection->freq_res_hz > 0)
        RV_TRY(rv_count_steps("--freq-res", selection->freq_res_hz, axes->native_width_hz,
                              axes->native_chans, RV_HERTZ, &average, notes, err));
    if (average > axes->native_chans)
        return rv_fail(err, RV_USAGE,
                       "--average %" PRId64 ": a band has %d channels. Give 1 to %d.", average,
                       axes->native_chans, axes->native_chans);
    axes->average = (int)average;
    axes->n_chans = (int)rv_ceil_div(axes->native_chans, average);
    if (axes->native_chans % average)
        rv_note(notes, RV_NOTE,
                "%d does not divide the %d channels of a band, so its last holds only %d.",
                axes->average, axes->native_chans, axes->native_chans % axes->average);
    return RV_OK;
}

static rv_status choose_channels(rv_axes *axes, const char *name, const rv_selection *selection,
                                 rv_notes *notes, rv_error *err)
{
    const rv_obs *obs = axes->obs;
    if ((selection->uses_filterbank && !obs->can_shift) ||
        (selection->fft_samples && obs->baseband.width_hz == 0))
        return rv_fail(err, RV_USAGE, "%s: %s is for MWAX voltages. Leave it out.", name,
                       selection->fft_samples ? "--fft-samples" : "the filterbank");
    bool divides =
        (obs->baseband.usual_chans > 1 && !selection->keeps_samples) || selection->nchan > 1 ||
        selection->fft_samples ||
        (selection->freq_res_hz > 0 && selection->freq_res_hz < 0.99 * obs->chan_width_hz);
    RV_TRY((obs->baseband.width_hz > 0 && divides ? rv_baseband_select : set_channels)(
        axes, name, selection, notes, err));
    if ((int64_t)axes->native_chans * axes->n_bands > RV_MAX_TOTAL_CHANS)
        return rv_fail(err, RV_USAGE,
                       "%s: %d bands of %d channels are more than the limit of %d in all. Lower "
                       "--nchan, or choose fewer with --bands.",
                       name, axes->n_bands, axes->native_chans, RV_MAX_TOTAL_CHANS);
    return RV_OK;
}

rv_status rv_select_integration(rv_axes *axes, const rv_selection *selection, rv_notes *notes,
                                rv_error *err)
{
    double spectrum_s = axes->spectrum_samples / rv_clock_rate_hz(&axes->obs->clock);
    double most = floor(fmin(MAX_SAMPLES / axes->spectrum_samples, 1e8 / spectrum_s));
    axes->n_spectra = selection->spectra     ? selection->spectra
                      : selection->is_finest ? 1
                                             : RV_MAX(llround(1 / spectrum_s), 1);
    if ((double)axes->n_spectra > most)
        return rv_fail(err, RV_USAGE, "--spectra %" PRId64 ": too many. Give at most %.0f.",
                       axes->n_spectra, most);
    if (selection->time_res_s > 0)
        return rv_count_steps("--time-res", selection->time_res_s, spectrum_s, most, RV_SECONDS,
                              &axes->n_spectra, notes, err);
    return RV_OK;
}

static int64_t samples_in(const rv_obs *obs, double seconds)
{
    return llround(fmin(seconds * rv_clock_rate_hz(&obs->clock), MAX_SAMPLES));
}

static void add_recorded(rv_axes *axes, rv_span spectra)
{
    rv_span steps = {spectra.first / axes->n_spectra, rv_ceil_div(spectra.end, axes->n_spectra)};
    axes->recorded[axes->n_recorded++] = spectra;
    if (axes->n_step_runs == 0 || steps.first > axes->steps[axes->n_step_runs - 1].end)
        axes->steps[axes->n_step_runs++] = (rv_span){steps.first, steps.first};
    rv_span *run = &axes->steps[axes->n_step_runs - 1];
    axes->n_integrations += steps.end - run->end;
    run->end = steps.end;
}

static rv_status set_times(rv_axes *axes, const char *name, const rv_selection *selection,
                           rv_notes *notes, rv_error *err)
{
    const rv_obs *obs = axes->obs;
    rv_span extent = rv_obs_extent(obs);
    axes->origin = selection->start.absolute
                       ? rv_clock_sample(&obs->clock, selection->start.instant)
                       : extent.first + samples_in(obs, selection->start.offset_s);
    if (selection->has_start_ticks && !obs->heaps.sample_ticks)
        return rv_fail(err, RV_USAGE,
                       "--start-timestamp: %s has no SPEAD time stamps. Give --start.", name);
    if (selection->has_start_ticks)
        axes->origin = rv_ceil_div(RV_MAX(selection->start_ticks - obs->heaps.origin_ticks, 0),
                                   obs->heaps.sample_ticks);
    int64_t end = selection->duration_s > 0 ? axes->origin + samples_in(obs, selection->duration_s)
                                            : extent.end;
    axes->steps = calloc((size_t)obs->n_spans, sizeof *axes->steps);
    axes->recorded = calloc((size_t)obs->n_spans, sizeof *axes->recorded);
    if (!axes->steps || !axes->recorded)
        return rv_out_of_memory(err);

    bool overlaps = false;
    for (const rv_span *span = obs->spans; span < obs->spans + obs->n_spans; span++) {
        rv_span samples = {RV_MAX(span->first - axes->origin, 0),
                           RV_MIN(span->end, end) - axes->origin};
        rv_span spectra = {rv_ceil_div(samples.first, axes->spectrum_samples),
                           samples.end / axes->spectrum_samples};
        overlaps |= samples.first < samples.end;
        if (spectra.first < spectra.end)
            add_recorded(axes, spectra);
    }
    rv_label first = rv_instant_label(rv_clock_instant(&obs->clock, extent.first));
    if (!overlaps && selection->has_start_ticks)
        return rv_fail(err, RV_USAGE,
                       "%s: --start-timestamp selects none of the data, which run from %" PRId64
                       " to %" PRId64 ".",
                       name, obs->heaps.origin_ticks + extent.first * obs->heaps.sample_ticks,
                       obs->heaps.origin_ticks + extent.end * obs->heaps.sample_ticks);
    if (!overlaps)
        return rv_fail(err, RV_USAGE,
                       "%s: --start and --duration select none of the data, which run from %s to "
                       "%s.",
                       name, first.text,
                       rv_instant_label(rv_clock_instant(&obs->clock, extent.end)).text);
    if (axes->n_recorded == 0)
        return rv_fail(err, RV_USAGE,
                       "%s: the selected data are shorter than one spectrum of %d samples. Lower "
                       "--nchan.",
                       name, axes->spectrum_samples);
    if (axes->origin < extent.first)
        rv_note(notes, RV_NOTE, "--start lies before the first sample, at %s.", first.text);
    return RV_OK;
}

rv_status rv_selection_check(const rv_selection *selection, rv_error *err)
{
    if (selection->time_res_s > 0 && selection->spectra)
        return rv_fail(err, RV_USAGE,
                       "--time-res and --spectra say the same thing. Give only one.");
    if (selection->freq_res_hz > 0 && selection->average)
        return rv_fail(err, RV_USAGE,
                       "--freq-res and --average say the same thing. Give only one.");
    return RV_OK;
}

rv_status rv_select(rv_axes *axes, rv_source *source, const rv_selection *selection,
                    rv_notes *notes, rv_error *err)
{
    *axes = (rv_axes){.obs = &source->obs, .n_taps = 1};
    RV_TRY(rv_selection_check(selection, err));
    RV_TRY(choose_bands_and_antennas(axes, source, selection, err));
    RV_TRY(choose_channels(axes, source->name, selection, notes, err));
    RV_TRY(rv_select_integration(axes, selection, notes, err));
    return set_times(axes, source->name, selection, notes, err);
}
