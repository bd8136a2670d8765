#include "unit.h"

#include "pipeline/weights.h"

enum { N_GROUPS = 4, N_CHANS = 6, N_SPECTRA = 140, MAX_LENGTH = 8 };

typedef struct {
    rv_block block;
    int length; /* of a spectrum */
    bool lost[N_GROUPS][N_CHANS][N_SPECTRA * MAX_LENGTH];
} lossy_block;

static rv_span any_span(uint64_t *seed, int count)
{
    int a = rv_random_below(seed, count), b = rv_random_below(seed, count);
    return (rv_span){RV_MIN(a, b), RV_MAX(a, b) + 1};
}

/* Each group is cut into stretches of time, some of which lose some channels. */
static void lose_some(lossy_block *b, uint64_t *seed)
{
    rv_error err;
    int n_samples = N_SPECTRA * b->length, rarity = 1 + rv_random_below(seed, 6);
    for (int group = 0; group < N_GROUPS; group++) {
        for (int first = 0, end; first < n_samples; first = end) {
            end = first + 1 + rv_random_below(seed, n_samples - first);
            rv_span chans =
                rv_random_below(seed, 2) ? (rv_span){0, N_CHANS} : any_span(seed, N_CHANS);
            if (rv_random_below(seed, rarity))
                continue;
            rv_loss loss = {
                group, (int)chans.first, (int)chans.end, RV_LOST_MISSING_FRAME, {first, end}};
            assert_int_equal(rv_block_add_loss(&b->block, loss, &err), RV_OK);
            for (int64_t chan = chans.first; chan < chans.end; chan++)
                memset(&b->lost[group][chan][first], true, (size_t)(end - first));
        }
    }
}

static double valid_fraction(const lossy_block *b, int group, int chan, int64_t spectrum)
{
    int n_valid = 0;
    for (int i = 0; i < b->length; i++)
        n_valid += !b->lost[group][chan][spectrum * b->length + i];
    return (double)n_valid / b->length;
}

static void check(rv_weigher *w, const lossy_block *b, int chan, rv_span spectra)
{
    const double *lost = rv_weigh(w, &b->block, chan, spectra);
    bool any = false;
    for (int x = 0; x < N_GROUPS; x++) {
        for (int y = 0; y < N_GROUPS; y++) {
            double expected = 0;
            for (int64_t s = spectra.first; s < spectra.end; s++)
                expected += 1 - valid_fraction(b, x, chan, s) *
                                    (x == y ? 1 : valid_fraction(b, y, chan, s));
            assert_near(lost ? lost[rv_group_pair(x, y)] : 0, expected, b->length > 1 ? 1e-12 : 0);
            any |= expected > 0;
        }
    }
    assert_int_equal(lost != NULL, any);
}

TEST(weights_equal_a_count_of_samples)
{
    uint64_t seed = 1;
    for (int length = 1; length <= MAX_LENGTH; length++) {
        rv_weigher w;
        rv_span spectra = {0, N_SPECTRA};
        assert_true(rv_weigher_init(&w, N_GROUPS, length, N_SPECTRA));
        for (int trial = 0; trial < 100; trial++) {
            lossy_block b = {.length = length};
            lose_some(&b, &seed);
            rv_weigher_forget(&w);
            /* Most questions keep the spectra of the last, whose answer the weigher may reuse. */
            for (int question = 0; question < 16; question++) {
                if (rv_random_below(&seed, 4) == 0)
                    spectra = any_span(&seed, N_SPECTRA);
                check(&w, &b, rv_random_below(&seed, N_CHANS), spectra);
            }
            free(b.block.losses);
        }
        rv_weigher_free(&w);
    }
}

int test_weights(void)
{
    const struct CMUnitTest weights[] = {cmocka_unit_test(weights_equal_a_count_of_samples)};
    return cmocka_run_group_tests(weights, NULL, NULL);
}
