/* The pages of a plot: which fringes they show, and drawing them. */
#ifndef RV_FRINGE_PICTURE_H
#define RV_FRINGE_PICTURE_H

#include "fringe/trace.h"

typedef struct {
    rv_portrait *pages; /* by baseline */
    int n_pages;
    bool *chosen_pairs; /* as in the survey: those that show the present scan */
} rv_pages;

/* The best fringe of each baseline, or for a format of one page the best of all. Free zeroed
 * `pages` even on failure. */
rv_status rv_pages_choose(rv_pages *pages, const rv_fringe_results *results, const char *path,
                          rv_notes *notes, rv_error *err);

/* Sets `chosen_pairs`. False if no page shows this scan. */
bool rv_pages_turn_to(rv_pages *pages, const rv_survey *survey, int scan);

/* NULL if no page shows it. */
rv_portrait *rv_pages_find(const rv_pages *pages, int scan, const int antennas[2], int product);

rv_status rv_pages_draw(const rv_pages *pages, const rv_survey *survey, rv_outfile *file,
                        rv_error *err);

void rv_pages_free(rv_pages *pages);

#endif
