/* A VEX schedule. */
#include "formats/vex/vex.h"

#include "experiment.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_experiment(rv_vex_read, data, size);
    return 0;
}
