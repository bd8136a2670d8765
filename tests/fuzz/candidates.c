/* A typed list, as candidates, as pointings and as weights. */
#include "formats/pulsar/candidates.h"

#include "base/text.h"
#include "formats/pulsar/lists.h"
#include "fuzz.h"

#include <math.h>

static void read_candidates(const char *path)
{
    rv_candidate_list list = {0};
    rv_status st = rv_candidates_read(&list, path, &(rv_error){""});
    assert(st == RV_OK || st == RV_INPUT);
    for (int i = 0; st == RV_OK && i < list.count; i++) {
        const rv_pulsar *p = &list.candidates[i].pulsar;
        assert(p->period_s > 0 && isfinite(p->period_s) && isfinite(p->pdot) && !(p->dm < 0));
    }
    free(list.candidates);
}

static void read_pointings(const char *path)
{
    rv_pointing_list list = {0};
    rv_status st = rv_pointings_read(&list, path, &(rv_error){""});
    assert(st == RV_INPUT || (st == RV_OK && list.count > 0));
    for (int i = 0; i < list.count; i++)
        assert(*list.pointings[i].name && fabs(list.pointings[i].direction.dec_rad) < 1.571);
    free(list.pointings);
}

static void read_weights(const char *path)
{
    rv_antenna antennas[] = {{.name = "a", .number = 1}, {.name = "1", .number = 7}};
    double weights[] = {1, 1};
    rv_status st = rv_weights_read(weights, &(rv_obs){.antennas = antennas, .n_antennas = 2}, path,
                                   &(rv_error){""});
    assert((st == RV_OK || st == RV_INPUT) && weights[0] >= 0 && weights[1] >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *path = rv_format("%s/list", fuzz_scratch());
    fuzz_write(NULL, "list", data, size);
    read_candidates(path);
    read_pointings(path);
    read_weights(path);
    free(path);
    return 0;
}
