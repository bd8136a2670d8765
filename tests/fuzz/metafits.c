/* A metafits, as `revis inspect` reads it. */
#include "fuzz.h"

#include "inspect/inspect.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rv_inputs inputs = {0};
    rv_error err;
    json_t *facts;
    fuzz_write(&inputs, "1.metafits", data, size);
    if (rv_inspect(&facts, &inputs, &(rv_source_options){0}, &(rv_notes){0}, &err) == RV_OK)
        assert(json_object_get(facts, "metafits") && json_object_get(facts, "antennas"));
    json_decref(facts);
    rv_inputs_free(&inputs);
    return 0;
}
