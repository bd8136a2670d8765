/* What the libFuzzer targets share. */
#ifndef RV_TESTS_FUZZ_H
#define RV_TESTS_FUZZ_H

#include "base/inputs.h"
#include "obs/source.h"

#undef NDEBUG
#include <assert.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A directory under the current one, made on first use and removed at exit. */
const char *fuzz_scratch(void);

/* Writes a file there, and adds it to `inputs` unless that is NULL. */
void fuzz_write(rv_inputs *inputs, const char *name, const void *data, size_t size);

/* A new copy with a NUL after it. */
char *fuzz_copy(const uint8_t *data, size_t size);

/* A new copy of what comes before the next NUL, or of all. The input is moved on past that. */
char *fuzz_take_text(const uint8_t **data, size_t *size);

/* Asserts that the losses lie within a block of `n_chans` channels, and cover an empty one. */
void fuzz_check_losses(const rv_obs *obs, const rv_block *block, int n_chans);

#endif
