/* What revis does with a file that it may have written. Any of it may be refused. */
#ifndef RV_TESTS_FUZZ_OUTPUTS_H
#define RV_TESTS_FUZZ_OUTPUTS_H

#include "fuzz.h"

/* Compares visibilities with themselves, and reads their table's last row. Gives whether there is
 * a table whose row cannot be read. */
bool fuzz_visibilities(const char *path);

/* Merges a lone piece into a file of this name, in the scratch directory, and removes that. */
void fuzz_merge(char *piece, const char *name);

#endif
