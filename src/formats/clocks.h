/* Station clocks as `correlate --clock` takes them and `fringe` writes them. */
#ifndef RV_FORMATS_CLOCKS_H
#define RV_FORMATS_CLOCKS_H

#include "obs/experiment.h"

typedef struct {
    char code[48];
    rv_station_clock clock; /* valid from the first; its epoch is zero if none was given */
} rv_named_clock;

typedef struct {
    rv_named_clock *clocks; /* release with free() */
    int n_clocks;
} rv_clock_list;

/* Adds "CODE=OFFSET[,RATE[,EPOCH]]", or every such line of "@FILE". A later clock replaces an
 * earlier one of the same code. Start from a zeroed list. */
rv_status rv_clocks_add(rv_clock_list *list, const char *text, rv_error *err);

typedef struct {
    char text[160];
} rv_clock_text;

/* One clock in that form. */
rv_clock_text rv_clock_as_text(const rv_named_clock *named);

/* A new text for such a file, or NULL without memory. */
char *rv_clocks_text(const rv_clock_list *list);

#endif
