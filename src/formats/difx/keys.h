/* DiFX's text files, which are lines of "KEY: value". */
#ifndef RV_FORMATS_DIFX_KEYS_H
#define RV_FORMATS_DIFX_KEYS_H

#include "formats/lines.h"
#include "obs/delay_track.h"

typedef struct {
    rv_place place;
    char pattern[64]; /* the key in capitals, with single spaces and "#" for each index */
    int index[2];
    char *value;
} rv_difx_key;

/* Moves to the next line that has a key. False at the end. */
bool rv_difx_next_key(rv_lines *lines, rv_difx_key *key);

typedef struct {
    char text[96];
} rv_difx_label;

/* A pattern with its indices filled in. */
rv_difx_label rv_difx_key_label(const char *pattern, const int index[2]);

bool rv_difx_key_is(const rv_difx_key *key, const char *pattern);

rv_status rv_difx_integer(const rv_difx_key *key, int low, int high, int *value, rv_error *err);

/* For a name of `size` bytes. */
rv_status rv_difx_name(const rv_difx_key *key, char *name, size_t size, rv_error *err);

/* What a .im file calls each quantity, and how many of its units make one of ours. */
typedef struct {
    const char *name;
    double scale;
} rv_im_quantity;

extern const rv_im_quantity rv_im_quantities[RV_N_POLY_QUANTITIES];

#endif
