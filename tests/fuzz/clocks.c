/* A file of clocks, which must read the same once it is written again. */
#include "formats/clocks.h"

#include "fuzz.h"

#include <math.h>
#include <unistd.h>

static rv_status read_clocks(rv_clock_list *list, const void *data, size_t size)
{
    fuzz_write(NULL, "clocks", data, size);
    assert(chdir(fuzz_scratch()) == 0);
    rv_status st = rv_clocks_add(list, "@clocks", &(rv_error){""});
    assert(chdir("..") == 0);
    return st;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rv_clock_list list = {0}, again = {0};
    rv_status st = read_clocks(&list, data, size);
    assert(st == RV_INPUT || (st == RV_OK && list.n_clocks > 0));
    if (st == RV_OK) {
        char *text = rv_clocks_text(&(rv_clock_list){list.clocks, 1});
        assert(read_clocks(&again, text, strlen(text)) == RV_OK && again.n_clocks == 1);
        const rv_station_clock *a = &list.clocks->clock, *b = &again.clocks->clock;
        assert(fabs(a->offset_s - b->offset_s) <= 1e-14 + 1e-15 * fabs(a->offset_s));
        assert(fabs(a->rate - b->rate) <= 1e-300 + 1e-8 * fabs(a->rate));
        free(text);
    }
    free(list.clocks);
    free(again.clocks);
    return 0;
}
