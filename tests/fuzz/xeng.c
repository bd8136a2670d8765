/* A capture of X-engine output, compared with itself. Two bytes before it choose the layout and the
 * number of antennas. */
#include "compare/compare.h"
#include "fuzz.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    fuzz_write(NULL, "capture", data + 2, size - 2);
    char path[4096];
    snprintf(path, sizeof path, "%s/capture", fuzz_scratch());

    rv_xeng_reading reading = {(rv_xeng_kind)(data[0] % 3), data[1] % 16, NULL};
    rv_compare_options options = {{path, path}, {reading, reading}, 0};
    json_t *report;
    rv_error err;
    rv_status st = rv_compare(&report, &options, &(rv_notes){0}, &err);
    assert(st == RV_OK || st == RV_USAGE || st == RV_INPUT);
    assert((st == RV_OK) == (report != NULL));
    json_decref(report);
    return 0;
}
