/* A set-up file. */
#include "formats/setup.h"

#include "experiment.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_experiment(rv_setup_read, data, size);
    return 0;
}
