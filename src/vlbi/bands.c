#include "vlbi/bands.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double SAME_HZ = 1e-3;

typedef struct {
    double lowest_hz, width_hz;
    int station;    /* the first that has it */
    int scan;       /* the latest that has it */
    int there;      /* the first station that has it in that scan */
    bool is_shared; /* by two stations in one scan */
    bool is_chosen;
} candidate;

typedef struct {
    candidate *list;
    int count;
} candidates;

bool rv_band_descends(const rv_feed *feed, const rv_recorded_band *c)
{
    return feed->layout.is_complex && c->is_lower && !feed->setup->streams[feed->stream].ascends;
}

double rv_band_zero_hz(const rv_feed *feed, const rv_recorded_band *c)
{
    if (feed->layout.is_complex && feed->setup->streams[feed->stream].is_centred)
        return rv_band_lowest_hz(c) + c->width_hz / 2;
    return !feed->layout.is_complex || rv_band_descends(feed, c) ? c->edge_hz
                                                                 : rv_band_lowest_hz(c);
}

static bool is_in_feed(const rv_feed *feed, const rv_recorded_band *c)
{
    return c->stream == feed->stream &&
           fabs(c->width_hz * (feed->layout.is_complex ? 1 : 2) - (double)feed->rate) < SAME_HZ;
}

static bool is_same(const rv_recorded_band *c, double lowest_hz, double width_hz)
{
    return fabs(rv_band_lowest_hz(c) - lowest_hz) < SAME_HZ &&
           fabs(c->width_hz - width_hz) < SAME_HZ;
}

static int slot_of(const rv_recorded_band *c)
{
    return c->pol == 'L' || c->pol == 'Y';
}

/* Whether an earlier channel of the set-up has its band and polarisation. */
static bool is_repeat(const rv_setup *setup, const rv_recorded_band *c)
{
    const rv_recorded_band *other = setup->channels;
    while (other < c &&
           !(slot_of(other) == slot_of(c) && is_same(other, rv_band_lowest_hz(c), c->width_hz)))
        other++;
    return other < c;
}

int rv_vlbi_band_of(const rv_vlbi_plan *plan, const rv_feed *feed, const rv_recorded_band *c)
{
    for (int b = 0; is_in_feed(feed, c) && b < plan->obs.n_bands; b++)
        if (is_same(c, plan->obs.bands[b].first_hz, plan->width_hz))
            return is_repeat(feed->setup, c) ? -1 : b;
    return -1;
}

int rv_vlbi_input_of(const rv_vlbi_plan *plan, const rv_feed *feed, const rv_recorded_band *c)
{
    return plan->antenna_of[feed->station] * plan->obs.n_pols + (plan->obs.n_pols - 1) * slot_of(c);
}

static bool count_feed(candidates *all, const rv_feed *feed, int scan)
{
    const rv_setup *setup = feed->setup;
    for (const rv_recorded_band *c = setup->channels; c < setup->channels + setup->n_channels;
         c++) {
        if (!is_in_feed(feed, c))
            continue;
        int i = 0;
        while (i < all->count && !is_same(c, all->list[i].lowest_hz, all->list[i].width_hz))
            i++;
        if (i == all->count) {
            if (!rv_grow(&all->list, (size_t)i, sizeof *all->list))
                return false;
            all->list[all->count++] =
                (candidate){rv_band_lowest_hz(c), c->width_hz, feed->station, .scan = -1};
        }
        candidate *band = &all->list[i];
        band->there = band->scan == scan ? band->there : feed->station;
        band->scan = scan;
        band->is_shared |= band->there != feed->station;
    }
    return true;
}

static int by_frequency(const void *a, const void *b)
{
    const candidate *x = a, *y = b;
    return x->lowest_hz != y->lowest_hz ? RV_ORDER(x->lowest_hz, y->lowest_hz)
                                        : RV_ORDER(x->width_hz, y->width_hz);
}

static rv_status choose_band(void *context, const char *item, rv_error *err)
{
    const candidates *shared = context;
    int first, last;
    if (!rv_parse_range(item, &first, &last) || last < 0 || first >= shared->count)
        return rv_fail(err, RV_USAGE,
                       "--bands '%s': there is no such band. Choose from 0 to %d, which --dry-run "
                       "lists.",
                       item, shared->count - 1);
    for (int b = RV_MAX(first, 0); b <= last && b < shared->count; b++)
        shared->list[b].is_chosen = true;
    return RV_OK;
}

/* One output has one width: the one that has most of the chosen bandwidth. */
static double widest_width_hz(const candidates *shared)
{
    double best_hz = 0, most_hz = 0;
    for (const candidate *b = shared->list; b < shared->list + shared->count; b++) {
        double total_hz = 0;
        for (const candidate *other = b; other < shared->list + shared->count; other++)
            total_hz += other->is_chosen && other->width_hz == b->width_hz ? b->width_hz : 0;
        best_hz = total_hz > most_hz ? b->width_hz : best_hz;
        most_hz = fmax(most_hz, total_hz);
    }
    return best_hz;
}

static const char *why_not(const rv_vlbi_plan *plan, const candidates *shared, const rv_feed *feed,
                           const rv_recorded_band *c)
{
    if (c->stream != feed->stream || rv_vlbi_band_of(plan, feed, c) >= 0)
        return NULL;
    if (!is_in_feed(feed, c))
        return "its datastream has another sample rate";
    for (const candidate *b = shared->list; b < shared->list + shared->count; b++)
        if (is_same(c, b->lowest_hz, b->width_hz))
            return !b->is_chosen               ? NULL
                   : is_repeat(feed->setup, c) ? "it is recorded twice"
                                               : "its width needs a run of its own, with --bands";
    return "no other station has it";
}

static void list_uncorrelated(rv_vlbi_plan *plan, const candidates *shared, const rv_feed *feed)
{
    const char *code = plan->experiment.stations[feed->station].code, *last_why = NULL;
    const rv_setup *setup = feed->setup;
    char text[1500] = "";
    for (const rv_recorded_band *c = setup->channels; c < setup->channels + setup->n_channels;
         c++) {
        const char *why = why_not(plan, shared, feed, c);
        if (!why)
            continue;
        double lowest_hz = rv_band_lowest_hz(c);
        json_array_append_new(plan->uncorrelated,
                              json_pack("{so sf sf ss# ss}", "station", rv_json_text(code),
                                        "lowest_hz", lowest_hz, "width_hz", c->width_hz, "pol",
                                        &(char){rv_band_pol(c)}, 1, "reason", why));
        rv_append(text, sizeof text, "%s%s%s%.10g-%.10g MHz %c",
                  !last_why         ? ""
                  : why == last_why ? ", "
                                    : "; ",
                  why == last_why ? "" : why, why == last_why ? "" : ": ", lowest_hz / 1e6,
                  (lowest_hz + c->width_hz) / 1e6, rv_band_pol(c));
        last_why = why;
    }
    if (*text)
        rv_note(plan->notes, RV_WARNING, "bands of %s that are not correlated (%s).", code, text);
}

/* Whether no earlier scan has this stream of this set-up. */
static bool is_new(const rv_vlbi_plan *plan, const rv_vlbi_scan *scan, const rv_feed *feed)
{
    while (scan-- > plan->scans)
        for (const rv_feed *other = scan->feeds; other < scan->feeds + scan->n_feeds; other++)
            if (other->setup == feed->setup && other->stream == feed->stream)
                return false;
    return true;
}

static void note_feeds(rv_vlbi_plan *plan, const rv_feed *feed, int *votes)
{
    rv_antenna *antenna = &plan->obs.antennas[plan->antenna_of[feed->station]];
    const rv_setup *setup = feed->setup;
    bool lacks_pol = false;
    antenna->bits = feed->layout.bits;
    for (const rv_recorded_band *c = setup->channels; c < setup->channels + setup->n_channels; c++)
        if (rv_vlbi_band_of(plan, feed, c) >= 0) {
            antenna->feeds[slot_of(c)] = rv_band_pol(c);
            votes[(int)rv_band_pol(c)]++;
            lacks_pol |= !c->pol;
        }
    if (lacks_pol)
        rv_note(plan->notes, RV_WARNING, "%s: it gives %s no polarisation, so that is called R.",
                plan->experiment.path, plan->experiment.stations[feed->station].code);
}

/* Products are named for the commoner kind of feed. R and X come first, and L and Y second. */
static void name_feeds(rv_vlbi_plan *plan, const int *votes)
{
    rv_obs *obs = &plan->obs;
    const char *letters = votes['X'] + votes['Y'] > votes['R'] + votes['L'] ? "XY" : "RL";
    int first = votes['R'] + votes['X'] == 0;
    obs->n_pols = 2 - first - (votes['L'] + votes['Y'] == 0);
    snprintf(obs->feeds, (size_t)obs->n_pols + 1, "%s", letters + first);
    for (rv_antenna *a = obs->antennas; a < obs->antennas + obs->n_antennas; a++) {
        const char *own = !a->feeds[0] && !a->feeds[1]               ? letters
                          : a->feeds[0] == 'X' || a->feeds[1] == 'Y' ? "XY"
                                                                     : "RL";
        snprintf(a->feeds, (size_t)obs->n_pols + 1, "%s", own + first);
    }
    if (votes['X'] + votes['Y'] > 0 && votes['R'] + votes['L'] > 0)
        rv_note(plan->notes, RV_WARNING,
                "the stations mix circular and linear feeds. Products are named as if all were %s, "
                "with R standing for X and L for Y; the antenna table has the true feeds.",
                letters);
}

static rv_status start_observation(rv_vlbi_plan *plan, const candidates *shared, int n_antennas,
                                   rv_error *err)
{
    int n_bands = 0, votes[128] = {0};
    plan->width_hz = widest_width_hz(shared);
    RV_TRY(rv_obs_init(&plan->obs, n_antennas, 2, shared->count, err));
    for (int b = 0; b < shared->count; b++)
        if (shared->list[b].is_chosen && shared->list[b].width_hz == plan->width_hz)
            plan->obs.bands[n_bands++] = (rv_band){b, shared->list[b].lowest_hz, b};
    plan->obs.n_bands = n_bands;
    for (const rv_vlbi_scan *scan = plan->scans; scan < plan->scans + plan->n_scans; scan++)
        for (const rv_feed *feed = scan->feeds; feed < scan->feeds + scan->n_feeds; feed++)
            if (is_new(plan, scan, feed)) {
                list_uncorrelated(plan, shared, feed);
                note_feeds(plan, feed, votes);
            }
    name_feeds(plan, votes);
    return RV_OK;
}

static rv_status refuse_unmatched(const rv_vlbi_plan *plan, const candidates *all, rv_error *err)
{
    char text[1200] = "";
    for (const candidate *b = all->list; b < all->list + all->count; b++)
        rv_append(text, sizeof text, "%s%s %.10g-%.10g MHz", *text ? ", " : "",
                  plan->experiment.stations[b->station].code, b->lowest_hz / 1e6,
                  (b->lowest_hz + b->width_hz) / 1e6);
    return rv_fail(err, RV_INPUT,
                   "%s: no two stations have a band with the same edges (%s). Check frequencies "
                   "and sidebands.",
                   plan->experiment.path, text);
}

static rv_status match(rv_vlbi_plan *plan, candidates *all, rv_error *err)
{
    bool has_data[RV_MAX_VLBI_STATIONS] = {0};
    for (int i = 0; i < plan->n_scans; i++)
        for (int k = 0; k < plan->scans[i].n_feeds; k++) {
            has_data[plan->scans[i].feeds[k].station] = true;
            if (!count_feed(all, &plan->scans[i].feeds[k], i))
                return rv_out_of_memory(err);
        }
    int n_antennas = 0;
    for (int s = 0; s < plan->experiment.n_stations; s++)
        plan->antenna_of[s] = has_data[s] ? n_antennas++ : -1;

    const char *list = plan->options->selection.bands;
    candidates shared = {all->list, 0};
    for (int b = 0; b < all->count; b++)
        if (all->list[b].is_shared || n_antennas == 1) {
            all->list[b].is_chosen = !list;
            shared.list[shared.count++] = all->list[b];
        }
    if (shared.count == 0)
        return refuse_unmatched(plan, all, err);
    qsort(shared.list, (size_t)shared.count, sizeof *shared.list, by_frequency);
    if (list)
        RV_TRY(rv_parse_list("--bands", list, choose_band, &shared, err));
    return start_observation(plan, &shared, n_antennas, err);
}

rv_status rv_vlbi_match_bands(rv_vlbi_plan *plan, rv_error *err)
{
    candidates all = {0};
    plan->antenna_of = calloc((size_t)plan->experiment.n_stations, sizeof *plan->antenna_of);
    rv_status st = plan->antenna_of ? match(plan, &all, err) : rv_out_of_memory(err);
    free(all.list);
    return st;
}
