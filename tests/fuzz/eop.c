/* A table of Earth orientation. */
#include "formats/eop.h"

#include "experiment.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rv_eop_table table = {0};
    rv_error err;
    rv_status st = rv_eop_read(&table, fuzz_save(data, size), &err);
    assert(st == (table.n_rows > 0 ? RV_OK : RV_INPUT));
    fuzz_check_eop(&table);
    free(table.rows);
    return 0;
}
