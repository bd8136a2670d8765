/* Takes each scan in batches of baselines, and shares a batch's searches among threads. A plot
 * needs a second pass, over the baselines that it shows. */
#include "fringe/fringe.h"

#include "base/host.h"
#include "base/memory.h"
#include "fringe/finder.h"
#include "fringe/picture.h"
#include "fringe/solve.h"
#include "pipeline/share.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

static const double USUAL_BATCH_BYTES = 512.0 * RV_MIB, PROGRAM_BYTES = 64.0 * RV_MIB;

typedef struct {
    rv_fringe_results *results;
    const rv_fringe_options *options;
    double limit_bytes;
    rv_pages pages; /* in the second pass */

    rv_fringe_batch batch;
    rv_transforms *transforms;
    rv_finder **finders;
    int n_finders;
    rv_fringe *found; /* [turn][band + 1] */
    int *n_found;     /* [turn] */
    atomic_bool is_stopped;
} job;

static double fraction_done(const job *j, double n_baselines)
{
    const rv_survey *survey = &j->results->survey;
    if (j->pages.n_pages)
        return 1;
    return ((double)(j->batch.scan - survey->scans) + n_baselines / j->batch.n_baselines) /
           survey->n_scans;
}

static void take_turn(void *context, int worker, size_t turn)
{
    job *j = context;
    const rv_survey *survey = &j->results->survey;
    int index = j->batch.first + (int)(turn / (size_t)survey->n_products);
    const rv_baseline *baseline = &j->batch.baselines[index];
    int product = (int)(turn % (size_t)survey->n_products);
    if (worker == 0 && j->options->progress && !j->options->progress(fraction_done(j, index)))
        j->is_stopped = true;
    rv_portrait *page =
        rv_pages_find(&j->pages, (int)(j->batch.scan - survey->scans), baseline->antennas, product);
    if (j->is_stopped || (j->pages.n_pages && !page))
        return;
    int n = rv_finder_search(j->finders[worker], baseline, product,
                             j->found + turn * (size_t)(survey->n_bands + 1));
    if (page && n > 0)
        rv_finder_portray(j->finders[worker], page);
    else
        j->n_found[turn] = n;
}

static rv_status refuse_size(const job *j, double bytes, rv_error *err)
{
    return rv_fail(err, RV_USAGE,
                   "%s: one baseline of scan %d needs %s, which is more than %s. Search shorter "
                   "intervals with --time-res, or fewer --bands or --pols.",
                   j->options->path, j->batch.scan->number, rv_quantity_label(bytes, RV_BYTES).text,
                   j->options->memory_bytes > 0 ? "--memory" : "this job's memory");
}

/* As many threads as are asked for and fit in the memory that the batch leaves. */
static rv_status hire_finders(job *j, size_t n_turns, rv_error *err)
{
    const rv_survey *survey = &j->results->survey;
    int n_rows = 1, n_steps = 1;
    double used = PROGRAM_BYTES + rv_autos_bytes(survey);
    for (int i = j->batch.first; i < j->batch.end; i++) {
        n_rows = RV_MAX(n_rows, j->batch.baselines[i].n_rows);
        n_steps = RV_MAX(n_steps, j->batch.baselines[i].n_steps);
        used += rv_baseline_bytes(survey, &j->batch.baselines[i]);
    }
    double each = rv_finder_bytes(survey, n_rows, n_steps);
    double wanted = rv_host_threads(j->options->n_threads);
    int n = (int)fmax(fmin(fmin(wanted, (double)n_turns), (j->limit_bytes - used) / each), 0);
    if (n == 0)
        return refuse_size(j, used + each, err);
    j->transforms = rv_transforms_new(survey, n_steps);
    j->finders = calloc((size_t)n, sizeof(rv_finder *));
    if (!j->transforms || !j->finders)
        return rv_out_of_memory(err);
    for (; j->n_finders < n; j->n_finders++)
        if (!(j->finders[j->n_finders] = rv_finder_new(&j->batch, j->transforms, n_rows, n_steps)))
            return rv_out_of_memory(err);
    return RV_OK;
}

static rv_status search_batch(job *j, rv_error *err)
{
    rv_fringe_results *r = j->results;
    size_t n_turns = (size_t)(j->batch.end - j->batch.first) * (size_t)r->survey.n_products;
    size_t room = (size_t)r->survey.n_bands + 1;
    j->n_found = calloc(n_turns + 1, sizeof *j->n_found);
    j->found = calloc(n_turns + 1, room * sizeof *j->found);
    if (!j->n_found || !j->found)
        return rv_out_of_memory(err);
    RV_TRY(hire_finders(j, n_turns, err));
    RV_TRY(rv_share(j->n_finders, n_turns, take_turn, j, err));
    RV_TRY(rv_fringe_report(j->options, fraction_done(j, j->batch.end), err));
    for (size_t turn = 0; turn < n_turns; turn++) {
        for (size_t i = 0; i < (size_t)j->n_found[turn]; i++) {
            if (!rv_grow(&r->fringes, r->n_fringes, sizeof *r->fringes))
                return rv_out_of_memory(err);
            r->fringes[r->n_fringes++] = j->found[turn * room + i];
        }
    }
    return RV_OK;
}

static void end_batch(job *j)
{
    while (j->n_finders > 0)
        rv_finder_free(j->finders[--j->n_finders]);
    rv_transforms_free(j->transforms);
    free(j->finders);
    free(j->found);
    free(j->n_found);
    j->transforms = NULL;
    j->finders = NULL;
    j->found = NULL;
    j->n_found = NULL;
}

static rv_status search_scan(job *j, const bool *chosen_pairs, rv_error *err)
{
    const rv_survey *survey = &j->results->survey;
    rv_fringe_batch *batch = &j->batch;
    RV_TRY(rv_fringe_batch_open(batch, chosen_pairs, err));
    double spare = j->limit_bytes - PROGRAM_BYTES - rv_autos_bytes(survey), finder_bytes = 0;
    for (const rv_baseline *b = batch->baselines; b && b < batch->baselines + batch->n_baselines;
         b++) {
        finder_bytes = fmax(finder_bytes, rv_finder_bytes(survey, b->n_rows, b->n_rows));
        double lacking = rv_baseline_bytes(survey, b) + finder_bytes - spare;
        if (lacking > 0)
            return refuse_size(j, j->limit_bytes + lacking, err);
    }
    while (batch->end < batch->n_baselines) {
        RV_TRY(rv_fringe_batch_next(batch, fmin((spare - finder_bytes) / 2, USUAL_BATCH_BYTES),
                                    fraction_done(j, batch->end), err));
        rv_status st = search_batch(j, err);
        end_batch(j);
        RV_TRY(st);
    }
    return RV_OK;
}

static rv_status search_scans(job *j, rv_error *err)
{
    const rv_survey *survey = &j->results->survey;
    rv_status st = RV_OK;
    for (int i = 0; st == RV_OK && i < survey->n_scans; i++) {
        if (j->pages.n_pages && !rv_pages_turn_to(&j->pages, survey, i))
            continue;
        j->batch = (rv_fringe_batch){survey, j->options, .scan = &survey->scans[i]};
        st = search_scan(j, j->pages.n_pages ? j->pages.chosen_pairs : survey->chosen_pairs, err);
        rv_fringe_batch_free(&j->batch);
    }
    return st;
}

static void say_limits(const rv_fringe_results *r, rv_notes *notes)
{
    size_t n_bounded = 0, n_across = 0;
    for (size_t i = 0; i < r->n_fringes; i++) {
        n_bounded += r->fringes[i].tones == RV_TONES_BOUNDED;
        n_across += r->fringes[i].band < 0;
    }
    if (r->survey.n_bands > 1 && n_across == 0)
        rv_note(notes, RV_NOTE,
                "there was no search across bands. That needs their sky frequencies, one channel "
                "width, and a span of under 2000 times their width.");
    if (n_bounded)
        rv_note(notes, RV_WARNING,
                "in %zu of %zu searches the channels are too wide to notch the tones, so a fringe "
                "must be stronger than any that tones could give. For weaker ones, correlate with "
                "at least 8 channels from tone to tone.",
                n_bounded, r->n_fringes);
}

rv_status rv_fringe_search(rv_fringe_results *results, const rv_fringe_options *options,
                           rv_outfile *plot, rv_notes *notes, rv_error *err)
{
    job j = {.results = results,
             .options = options,
             .limit_bytes = rv_host_memory_limit(options->memory_bytes)};
    rv_survey *survey = &results->survey;
    RV_TRY(rv_survey_open(survey, options, err));
    int reference = options->reference ? rv_survey_antenna_named(survey, options->reference) : -1;
    if (options->reference && reference < 0)
        return rv_survey_refuse_antenna(survey, "--reference", options->reference, err);

    RV_TRY(search_scans(&j, err));
    if (results->n_fringes == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: every selected visibility between two antennas is flagged, zero or "
                       "absent. Search another part of the observation.",
                       options->path);
    say_limits(results, notes);
    RV_TRY(rv_solve_clocks(results, reference, notes, err));
    if (!plot)
        return RV_OK;
    rv_status st = rv_pages_choose(&j.pages, results, plot->path, notes, err);
    if (st == RV_OK && (st = search_scans(&j, err)) == RV_OK)
        st = rv_pages_draw(&j.pages, survey, plot, err);
    rv_pages_free(&j.pages);
    return st;
}

void rv_fringe_results_free(rv_fringe_results *results)
{
    rv_survey_free(&results->survey);
    free(results->fringes);
    free(results->clocks);
}
