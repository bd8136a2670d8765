/* A station's clock is fitted as a straight line in time. A baseline's delay and rate are the
 * second station's residual less the first's. */
#include "fringe/solve.h"

#include "base/memory.h"
#include "fringe/algebra.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { OFFSET, RATE, N_TERMS };

typedef struct {
    int antennas[2], term;
    double time_s; /* from the epoch */
    double value, error;
} equation;

typedef struct {
    rv_fringe_results *results;
    equation *equations;
    size_t n_equations;
    double correlations; /* summed over the equations, where they are known */
    rv_instant epoch;
    int reference;

    struct {
        rv_station_clock applied; /* at the epoch */
        int unknowns[N_TERMS];    /* their places, or -1 */
        bool is_tied[N_TERMS];    /* to the reference */
        bool had_clock;
        int n_baselines;
    } * stations;
    int n_tied, n_unknowns;
    double *matrix, *solution;
} fit;

static bool parse_utc(const json_t *entry, const char *key, rv_instant *t)
{
    const char *text = json_string_value(json_object_get(entry, key));
    rv_when when;
    bool good = text && rv_parse_when("", text, &when, &(rv_error){""}) == RV_OK && when.absolute;
    *t = good ? when.instant : *t;
    return good;
}

/* The clock that the correlator applied at `t`, with that for its epoch: the last entry that was
 * valid, or else the first. False, with zero, if there is none. */
static bool applied_at(const rv_survey *survey, int antenna, rv_instant t, rv_station_clock *out)
{
    rv_station_clock clock = {.epoch = t};
    bool has_any = false;
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(survey->table->record, "clocks"), i, entry) {
        const char *station = json_string_value(json_object_get(entry, "station"));
        rv_instant from, epoch = t;
        if (!station || strcasecmp(station, survey->antennas[antenna].name) != 0 ||
            (has_any && parse_utc(entry, "valid_from_utc", &from) && rv_seconds_from(from, t) < 0))
            continue;
        parse_utc(entry, "epoch_utc", &epoch);
        clock.rate = json_number_value(json_object_get(entry, "rate"));
        clock.offset_s = json_number_value(json_object_get(entry, "offset_s")) +
                         clock.rate * rv_seconds_from(epoch, t);
        has_any = true;
    }
    *out = clock;
    return has_any;
}

static bool add_equation(fit *f, const rv_fringe *fringe, int term, double value, double error)
{
    if (!(error > 0 && error < INFINITY))
        return true;
    if (!rv_grow(&f->equations, f->n_equations, sizeof *f->equations))
        return false;
    const rv_survey *survey = &f->results->survey;
    rv_instant t = rv_scan_middle(&survey->scans[fringe->scan]);
    equation e = {{fringe->antennas[0], fringe->antennas[1]},
                  term,
                  rv_seconds_from(f->epoch, t),
                  value,
                  error};

    /* Another entry of the schedule may have been applied to this scan. */
    for (int end = 0; end < 2; end++) {
        rv_station_clock then;
        applied_at(survey, e.antennas[end], t, &then);
        const rv_station_clock *base = &f->stations[e.antennas[end]].applied;
        e.value += (end ? 1 : -1) * (term == RATE
                                         ? then.rate - base->rate
                                         : then.offset_s - base->offset_s - base->rate * e.time_s);
    }
    f->correlations += fringe->is_normalised ? fmin(fringe->amplitude, 1) : 0;
    f->equations[f->n_equations++] = e;
    return true;
}

static bool add_fringe(fit *f, const rv_fringe *fringe, bool takes_multiband)
{
    double per_hz = f->results->survey.has_sky_frequencies ? 1 / fringe->frequency_hz : 0;
    f->results->n_multiband_delays += takes_multiband;
    return add_equation(f, fringe, OFFSET,
                        takes_multiband ? fringe->delay_s : fringe->single_delay_s,
                        takes_multiband ? fringe->delay_error_s : fringe->single_error_s) &&
           add_equation(f, fringe, RATE, fringe->rate_hz * per_hz, fringe->rate_error_hz * per_hz);
}

/* The searches of one product on one baseline and scan. Their data count once. */
static bool add_group(fit *f, const rv_fringe *first, const rv_fringe *end)
{
    const double least_coherence = 0.9, sigmas = 3;
    const rv_fringe *across = end[-1].band < 0 && end[-1].detected ? &end[-1] : NULL;
    if (across && across->is_unambiguous && rv_fringe_coherence(across) > least_coherence &&
        fabs(across->delay_s - across->single_delay_s) < sigmas * across->single_error_s)
        return add_fringe(f, across, true);
    size_t before = f->n_equations;
    for (const rv_fringe *fringe = first; fringe < end; fringe++)
        if (fringe->detected && (fringe->band >= 0 || f->n_equations == before) &&
            !add_fringe(f, fringe, false))
            return false;
    return true;
}

static bool is_parallel(const rv_survey *survey, const rv_fringe *fringe)
{
    int code = survey->products[fringe->product];
    return code == 1 || (code < 0 && rv_product_hand(code, 0) == rv_product_hand(code, 1));
}

static bool share_baseline(const rv_fringe *a, const rv_fringe *b)
{
    return a->scan == b->scan && a->antennas[0] == b->antennas[0] &&
           a->antennas[1] == b->antennas[1];
}

/* Cross hands also hold the delay between a station's polarisations, so they serve only where the
 * parallel ones found nothing. */
static rv_status list_equations(fit *f, rv_error *err)
{
    const rv_fringe *all = f->results->fringes, *end = all + f->results->n_fringes;
    for (const rv_fringe *first = all, *next; first < end; first = next) {
        bool has_parallel = false;
        for (next = first; next < end && share_baseline(first, next); next++)
            has_parallel |= next->detected && is_parallel(&f->results->survey, next);
        size_t before = f->n_equations;
        for (const rv_fringe *group = first, *after; group < next; group = after) {
            for (after = group; after < next && after->product == group->product;)
                after++;
            if (has_parallel == is_parallel(&f->results->survey, group) &&
                !add_group(f, group, after))
                return rv_out_of_memory(err);
        }
        for (int i = 0; i < 2; i++)
            f->stations[first->antennas[i]].n_baselines += f->n_equations > before;
    }
    return RV_OK;
}

/* A term is solved for if a chain of baselines ties it to the reference. */
static void place_unknowns(fit *f)
{
    f->stations[f->reference].is_tied[OFFSET] = f->stations[f->reference].is_tied[RATE] = true;
    for (bool grew = true; grew;) {
        grew = false;
        for (const equation *e = f->equations; e < f->equations + f->n_equations; e++) {
            bool *a = &f->stations[e->antennas[0]].is_tied[e->term];
            bool *b = &f->stations[e->antennas[1]].is_tied[e->term];
            grew |= *a != *b;
            *a = *b = *a || *b;
        }
    }
    for (int a = 0; a < f->results->survey.n_antennas; a++) {
        f->n_tied += f->stations[a].is_tied[OFFSET];
        for (int term = 0; term < N_TERMS; term++)
            f->stations[a].unknowns[term] =
                a != f->reference && f->stations[a].is_tied[term] ? f->n_unknowns++ : -1;
    }
}

/* The unknowns of an equation, and their factors over its error. */
static int terms_of(const fit *f, const equation *e, int places[4], double factors[4])
{
    int n = 0;
    for (int end = 0; end < 2 && f->stations[e->antennas[0]].is_tied[e->term]; end++) {
        for (int term = e->term; term < N_TERMS; term++) {
            places[n] = f->stations[e->antennas[end]].unknowns[term];
            factors[n] = (end ? 1 : -1) * (term == e->term ? 1 : e->time_s) / e->error;
            n += places[n] >= 0;
        }
    }
    return n;
}

static bool solve(fit *f)
{
    int places[4];
    double factors[4], squares = 0, freedom = -f->n_unknowns;
    for (const equation *e = f->equations; e < f->equations + f->n_equations; e++) {
        for (int i = 0, n = terms_of(f, e, places, factors); i < n; i++) {
            f->solution[places[i]] += factors[i] * e->value / e->error;
            for (int j = 0; j < n; j++)
                f->matrix[(ptrdiff_t)places[i] * f->n_unknowns + places[j]] +=
                    factors[i] * factors[j];
        }
    }
    if (!rv_factorise(f->matrix, f->n_unknowns))
        return false;
    rv_solve(f->matrix, f->n_unknowns, f->solution);
    for (const equation *e = f->equations; e < f->equations + f->n_equations; e++) {
        double left = e->value / e->error;
        int n = terms_of(f, e, places, factors);
        for (int i = 0; i < n; i++)
            left -= factors[i] * f->solution[places[i]];
        squares += n ? left * left : 0;
        freedom += n > 0;
    }
    f->results->reduced_chi_square = freedom > 0 ? squares / freedom : NAN;
    return true;
}

/* Errors grow with the misfit: bands and polarisations have delays of their own. They also grow
 * with the correlation, since that much of a station's noise is common to all its baselines. */
static rv_clock_solution solution_of(const fit *f, int antenna)
{
    double residuals[N_TERMS], errors[N_TERMS];
    double growth = fmax(f->results->reduced_chi_square, 1) *
                    (1 + f->correlations / (double)f->n_equations * fmax(f->n_tied - 2, 0));
    for (int term = 0; term < N_TERMS; term++) {
        int place = f->stations[antenna].unknowns[term];
        residuals[term] = place < 0 ? 0 : f->solution[place];
        errors[term] = place < 0
                           ? NAN
                           : sqrt(growth * rv_inverse_diagonal(f->matrix, f->n_unknowns, place,
                                                               f->solution + f->n_unknowns));
    }
    rv_station_clock clock = f->stations[antenna].applied;
    clock.offset_s += residuals[OFFSET];
    clock.rate += residuals[RATE];
    return (rv_clock_solution){antenna,         clock,          residuals[OFFSET],
                               residuals[RATE], errors[OFFSET], errors[RATE]};
}

static rv_status list_clocks(fit *f, rv_notes *notes, rv_error *err)
{
    rv_fringe_results *r = f->results;
    const rv_survey *survey = &r->survey;
    size_t n = (size_t)f->n_unknowns;
    f->matrix = calloc(n * n + 1, sizeof *f->matrix);
    f->solution = calloc(2 * n + 1, sizeof *f->solution);
    r->clocks = calloc((size_t)survey->n_antennas + 1, sizeof *r->clocks);
    if (!f->matrix || !f->solution || !r->clocks)
        return rv_out_of_memory(err);
    if (n == 0 || !solve(f)) {
        rv_note(notes, RV_WARNING,
                "the fringes give no clocks relative to %s. Choose another --reference.",
                survey->antennas[f->reference].name);
        return RV_OK;
    }
    r->clocks[r->n_clocks++] = solution_of(f, f->reference);
    for (int a = 0; a < survey->n_antennas; a++)
        if (a != f->reference && (f->stations[a].had_clock || f->stations[a].n_baselines > 0))
            r->clocks[r->n_clocks++] = solution_of(f, a);
    return RV_OK;
}

/* The middle of the scans that have fringes. */
static rv_instant choose_epoch(const rv_fringe_results *r)
{
    rv_fringe_scan span = {.first_jd = INFINITY};
    for (const rv_fringe *fringe = r->fringes; fringe < r->fringes + r->n_fringes; fringe++) {
        if (fringe->detected) {
            span.first_jd = fmin(span.first_jd, r->survey.scans[fringe->scan].first_jd);
            span.last_jd = fmax(span.last_jd, r->survey.scans[fringe->scan].last_jd);
        }
    }
    return rv_scan_middle(&span);
}

rv_status rv_solve_clocks(rv_fringe_results *results, int reference, rv_notes *notes, rv_error *err)
{
    int n = results->survey.n_antennas;
    fit f = {.results = results, .epoch = choose_epoch(results), .reference = RV_MAX(reference, 0)};
    results->reduced_chi_square = NAN;
    if (!(f.stations = calloc((size_t)n, sizeof *f.stations)))
        return rv_out_of_memory(err);
    for (int a = 0; a < n; a++)
        f.stations[a].had_clock = applied_at(&results->survey, a, f.epoch, &f.stations[a].applied);
    rv_status st = list_equations(&f, err);
    for (int a = 0; reference < 0 && a < n; a++)
        if (f.stations[a].n_baselines > f.stations[f.reference].n_baselines)
            f.reference = a;
    if (st == RV_OK && f.n_equations > 0) {
        place_unknowns(&f);
        st = list_clocks(&f, notes, err);
    }
    free(f.stations);
    free(f.equations);
    free(f.matrix);
    free(f.solution);
    return st;
}
