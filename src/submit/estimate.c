#include "submit/estimate.h"

#include "base/arith.h"

#include <string.h>

/* Nanoseconds, from tests/bench/README.md: for a real multiply-add, and for reading and
 * channelising a complex sample of one input. The last row serves any other format. */
static const struct {
    const char *format;
    double multiply_ns, sample_ns;
} COSTS[] = {
    {"mwa", 0.0057, 0.6},
    {"spead", 0.0104, 1.6},
    {"vlbi", 0.025, 2.6},
    {"mwax", 0.0104, 5.3},
};

/* A byte of output goes to the checkpoint too. */
static const double OUTPUT_BYTE_NS = 3;

/* For a sample of one input, in one beam. */
static const double BEAM_NS = 0.1;

static double number(const json_t *plan, const char *key)
{
    return json_number_value(json_object_get(plan, key));
}

double rv_estimate_cpu_s(const json_t *plan)
{
    const char *format = json_object_get(plan, "scans")
                             ? "vlbi"
                             : json_string_value(json_object_get(plan, "input_format"));
    int row = 0;
    while (row < RV_COUNT(COSTS) - 1 && !(format && strcmp(format, COSTS[row].format) == 0))
        row++;
    double n_inputs = number(plan, "n_inputs");
    double n_samples = n_inputs * number(plan, "duration_s") * number(plan, "n_channels") *
                       number(plan, "freq_res_hz");
    double n_beams = (double)json_array_size(json_object_get(plan, "beams"));
    double products_ns =
        n_beams > 0 ? n_beams * BEAM_NS : 2 * (n_inputs + 1) * COSTS[row].multiply_ns;
    return 1e-9 * (n_samples * (products_ns + COSTS[row].sample_ns) +
                   number(plan, "output_bytes") * OUTPUT_BYTE_NS);
}
