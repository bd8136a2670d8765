/* Joins hits into candidates. The strongest hit starts one, and takes in the weaker hits that it
 * would itself cause at other DMs, widths and harmonics. */
#include "search/hits.h"

#include "base/arith.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_PULSES = 1 << 17, MOST_TONES = 1 << 12 }; /* or as many as were asked for */
enum { BRIGHT_SIGMA = 20 };

static void join(rv_find *find, const rv_hit *hit, const rv_search_plan *plan)
{
    double dm = plan->trials[hit->trial].dm;
    if (find->n_hits++ == 0)
        *find = (rv_find){*hit, 1, dm, dm, INT64_MAX, INT64_MIN};
    find->low_dm = fmin(find->low_dm, dm);
    find->high_dm = fmax(find->high_dm, dm);
}

/* Interference peaks at no DM. It has taken in its own hits by now. */
static void drop_unwanted(rv_finds *out, const rv_search_plan *plan)
{
    const rv_search_options *o = plan->options;
    bool drops = plan->spectra.facts.n_chans > 1 && o->high_dm > o->least_dm;
    int n = 0;
    for (int i = 0; i < out->count; i++) {
        if (drops && plan->trials[out->finds[i].best.trial].dm < o->least_dm)
            out->n_below_dm++;
        else
            out->finds[n++] = out->finds[i];
    }
    out->has_more |= n > o->most_candidates;
    out->count = RV_MIN(n, o->most_candidates);
}

/* At a wrong DM a pulse is spread between its times at the two ends of the band, and is weaker. */
static bool is_part_of(const rv_hit *weak, const rv_hit *strong, const rv_search_plan *plan,
                       double least)
{
    const rv_trial *own = &plan->trials[weak->trial], *other = &plan->trials[strong->trial];
    int64_t spread = ((int64_t)other->sweep << other->stage) - ((int64_t)own->sweep << own->stage);
    int64_t slack = strong->pulse.width + ((int64_t)2 << RV_MAX(own->stage, other->stage));
    if (weak->pulse.first + weak->pulse.width < strong->pulse.first + RV_MIN(spread, 0) - slack ||
        weak->pulse.first > strong->pulse.first + strong->pulse.width + RV_MAX(spread, 0) + slack)
        return false;
    double width = (double)strong->pulse.width;
    double expected = strong->strength * sqrt(width / (width + fabs((double)spread)));
    return expected > 0.5 && weak->strength <= 2 * expected + least;
}

/* Candidates are kept in lists by time, so that a hit looks only at those near it. */
typedef struct {
    int64_t length;      /* of a list's time, in samples */
    int *firsts, *nexts; /* numbers of candidates, from 1 */
} time_lists;

static int find_owner(const rv_finds *out, const time_lists *lists, int64_t list, const rv_hit *hit,
                      const rv_search_plan *plan, double least)
{
    int owner = out->count;
    for (int64_t near = list - 1; near <= list + 1; near++)
        for (int i = lists->firsts[near] - 1; i >= 0; i = lists->nexts[i] - 1)
            owner = i < owner && is_part_of(hit, &out->finds[i].best, plan, least) ? i : owner;
    return owner;
}

rv_status rv_cluster_pulses(rv_finds *out, rv_hits *hits, const rv_search_plan *plan, rv_error *err)
{
    const rv_trial *last = &plan->trials[plan->n_trials - 1];
    int64_t n_samples = plan->spectra.facts.n_samples;
    size_t most = RV_MIN(hits->count, (size_t)RV_MAX(MOST_PULSES, plan->options->most_candidates));
    time_lists lists = {
        .length = RV_MAX(((last->sweep + (int64_t)4) << last->stage) + 3 * (int64_t)plan->widest,
                         n_samples >> 20)};
    int64_t n_lists = n_samples / lists.length + 3;
    lists.firsts = calloc((size_t)n_lists + most, sizeof(int));
    *out = (rv_finds){.finds = calloc(most + 1, sizeof *out->finds)};
    rv_hits_sort(hits->hits, hits->count);
    lists.nexts = lists.firsts ? lists.firsts + n_lists : NULL;
    for (size_t i = 0; lists.firsts && out->finds && i < hits->count; i++) {
        const rv_hit *hit = &hits->hits[i];
        int64_t list = rv_clamp(hit->pulse.first, 0, n_samples) / lists.length + 1;
        int owner = find_owner(out, &lists, list, hit, plan, hits->least);
        out->has_more |= (size_t)owner == most;
        if (owner == out->count && (size_t)owner < most) {
            lists.nexts[owner] = lists.firsts[list];
            lists.firsts[list] = ++out->count;
        }
        rv_find *find = &out->finds[owner];
        join(find, hit, plan);
        find->first = RV_MIN(find->first, hit->pulse.first);
        find->end = RV_MAX(find->end, hit->pulse.first + hit->pulse.width);
    }
    bool is_done = lists.firsts && out->finds && !hits->lacks_memory;
    free(lists.firsts);
    drop_unwanted(out, plan);
    return is_done ? RV_OK : rv_out_of_memory(err);
}

/* The strong one may itself be a second harmonic. */
static bool is_harmonic(double hz, const rv_hit *weak, const rv_hit *strong, double duration_s)
{
    const double least_sidelobe = 10, drift_bins = duration_s * duration_s / 2;
    double bins = hz * duration_s, spacing = strong->tone.hz * duration_s;
    double number = round(2 * bins / spacing) / 2;
    double reach =
        1.5 +
        number * (0.25 / strong->tone.n_harmonics + fabs(strong->tone.drift_hz_s) * drift_bins) +
        weak->tone.strongest * fabs(weak->tone.drift_hz_s) * drift_bins +
        sqrt(strong->tone.power / least_sidelobe) / M_PI;
    double most = (strong->strength > BRIGHT_SIGMA ? 16 : 4) * RV_MAX(strong->tone.n_harmonics, 4);
    return number > 0 && number <= most && fabs(bins - number * spacing) < reach;
}

bool rv_is_echo(const rv_hit *weak, const rv_hit *strong, const rv_search_plan *plan)
{
    const double duration_s = rv_spectra_duration_s(&plan->spectra.facts),
                 hz = weak->tone.hz * weak->tone.strongest,
                 rate_hz = 1 / rv_stage_sample_s(plan, plan->trials[weak->trial].stage);
    const double images_hz[] = {hz, rate_hz - hz, rate_hz + hz, 2 * rate_hz - hz};
    for (int i = 0; i < (strong->strength > BRIGHT_SIGMA ? RV_COUNT(images_hz) : 1); i++)
        if (is_harmonic(images_hz[i], weak, strong, duration_s))
            return true;
    return false;
}

rv_status rv_sift_tones(rv_finds *out, rv_hits *hits, const rv_search_plan *plan, rv_error *err)
{
    size_t most = RV_MIN(hits->count, (size_t)RV_MAX(MOST_TONES, plan->options->most_candidates));
    *out = (rv_finds){.finds = calloc(most + 1, sizeof *out->finds)};
    if (!out->finds || hits->lacks_memory)
        return rv_out_of_memory(err);
    rv_hits_sort(hits->hits, hits->count);
    for (size_t i = 0; i < hits->count && !out->has_more; i++) {
        const rv_hit *hit = &hits->hits[i];
        int owner = 0;
        while (owner < out->count && !rv_is_echo(hit, &out->finds[owner].best, plan))
            owner++;
        out->has_more = (size_t)owner == most;
        out->count += owner == out->count && !out->has_more;
        join(&out->finds[owner], hit, plan);
    }
    drop_unwanted(out, plan);
    return RV_OK;
}
