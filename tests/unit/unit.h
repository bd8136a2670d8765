/* What the unit tests share. Each file runs one group, and returns its number of failures. */
#ifndef RV_TESTS_UNIT_H
#define RV_TESTS_UNIT_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/random.h"

int test_allocation(void);
int test_geometry(void);
int test_grid(void);
int test_inputs(void);
int test_orientation(void);
int test_outfile(void);
int test_scheduler(void);
int test_text(void);
int test_time(void);
int test_units(void);
int test_weights(void);

#define assert_near(value, expected, tolerance)                                                    \
    do {                                                                                           \
        double value_ = (value), expected_ = (expected);                                           \
        if (!(fabs(value_ - expected_) <= (tolerance)))                                            \
            fail_msg("%s is %.17g, not %.17g", #value, value_, expected_);                         \
    } while (0)

/* The call returns `status`, and leaves `words` in the rv_error `err`. */
#define assert_refused(call, status, words)                                                        \
    do {                                                                                           \
        assert_int_equal(call, status);                                                            \
        if (!strstr(err.text, words))                                                              \
            fail_msg("'%s' lacks '%s'", err.text, words);                                          \
    } while (0)

#define TEST(name) static void name(void **state __attribute__((unused)))

/* A test that runs in an empty directory of its own. */
#define in_scratch(name) cmocka_unit_test_setup_teardown(name, enter_scratch, leave_scratch)
int enter_scratch(void **state);
int leave_scratch(void **state);

void write_bytes(const char *path, const char *bytes, size_t size);
void write_text(const char *path, const char *text);

#endif
