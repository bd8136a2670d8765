/* DiFX's .im and .calc files: each input is read as both. */
#include "formats/difx/im.h"

#include "experiment.h"
#include "formats/difx/calc.h"

#include <math.h>

/* The seeds cover these times. */
static void check_track(const rv_im *im, const char *station, const char *source)
{
    rv_instant first, last;
    assert(rv_instant_of_day_time((rv_day_time){59471, 32430}, &first));
    last = rv_instant_plus(first, 100);
    rv_delay_track track;
    rv_error err;
    rv_status st = rv_im_track(im, station, source, first, last, &track, &err);
    assert(st == (track.n_polys > 0 ? RV_OK : RV_INPUT));
    for (int i = 0; i < track.n_polys; i++) {
        const rv_delay_poly *poly = &track.polys[i];
        assert(rv_seconds_from(first, poly->start) <= 0);
        assert(fabs(rv_delay_track_at(&track, RV_POLY_DELAY_S, poly->start)) < 10);
        first = rv_instant_plus(poly->start, poly->length_s);
    }
    assert(st != RV_OK || rv_seconds_from(last, first) >= 0);
    free(track.polys);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = fuzz_save(data, size);
    rv_error err;
    rv_im *im;
    rv_status st = rv_im_read(&im, path, &err);
    assert(st == RV_OK || st == RV_INPUT);
    if (st == RV_OK) {
        check_track(im, "AA", "J0000-00");
        check_track(im, "bb", "another");
    }
    rv_im_free(im);

    rv_difx_job job;
    st = rv_calc_read(&job, path, &err);
    assert(st == RV_OK || st == RV_INPUT);
    if (st == RV_OK)
        fuzz_check_experiment(&job.experiment);
    rv_difx_job_free(&job);
    return 0;
}
