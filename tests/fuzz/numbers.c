/* A table of a passband or of taps. */
#include "formats/numbers.h"

#include "fuzz.h"

#include <math.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_write(NULL, "numbers", data, size);
    assert(chdir(fuzz_scratch()) == 0);
    double *numbers;
    int count = 0;
    rv_error err;
    rv_status st = rv_read_numbers("numbers", "taps", &numbers, &count, &err);
    assert(st == RV_INPUT || (st == RV_OK && count > 0 && (size_t)count <= size));
    for (int i = 0; st == RV_OK && i < count; i++)
        assert(isfinite(numbers[i]));
    free(numbers);
    assert(chdir("..") == 0);
    return 0;
}
