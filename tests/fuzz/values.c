/* The values of options: quantities, times, directions and lists. */
#include "fuzz.h"

#include "base/time.h"

#include <math.h>

static rv_status take_range(void *context, const char *item, rv_error *err)
{
    (void)context, (void)err;
    int first, last;
    assert(*item && !strchr(item, ','));
    assert(!rv_parse_range(item, &first, &last) || (0 <= first && first <= last));
    return RV_OK;
}

static void check_when(rv_when when)
{
    rv_error err;
    rv_when back;
    assert(when.offset_s >= 0);
    if (!when.absolute)
        return;
    rv_instant t = when.instant;
    assert(t.fraction_s >= 0 && t.fraction_s < 1);
    t.fraction_s = floor(t.fraction_s * 8) / 8;
    assert(rv_parse_when("", rv_instant_label(t).text, &back, &err) == RV_OK);
    assert(back.instant.gps_s == t.gps_s && back.instant.fraction_s == t.fraction_s);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_copy(data, size);
    rv_error err;
    rv_when when;
    double value, ra, dec;
    int64_t number;
    for (rv_unit unit = RV_SECONDS; unit <= RV_RADIANS; unit++)
        if (rv_parse_quantity("", text, unit, &value, &err) == RV_OK)
            assert(isfinite(value) && value >= 0 && *rv_quantity_label(value, unit).text != '?');
    if (rv_parse_integer("", text, -5, 5000, &number, &err) == RV_OK)
        assert(number >= -5 && number <= 5000);
    if (rv_parse_direction("", text, &ra, &dec, &err) == RV_OK)
        assert(fabs(ra) <= 2 * M_PI && fabs(dec) <= M_PI / 2);
    if (rv_parse_when("", text, &when, &err) == RV_OK)
        check_when(when);
    rv_parse_list("", text, take_range, NULL, &err);
    free(text);
    return 0;
}
