#include "formats/sum.h"

#include "base/arith.h"

#include <endian.h>
#include <stdatomic.h>
#include <string.h>

typedef uint16_t lanes __attribute__((vector_size(16)));

enum { N_LANES = 8, STEP_BYTES = 4 * sizeof(lanes), MAX_STEPS = 64 /* before a lane is full */ };

/* Adds up the bytes at each of a word's four places, which needs no swapping. A lane's lower bytes
 * are what is left of its sum without the upper ones. */
static void add_steps(const uint8_t *bytes, size_t n_steps, uint64_t places[4])
{
    lanes both = {0}, upper = {0}, a, b, c, d;
    for (; n_steps > 0; n_steps--, bytes += STEP_BYTES) {
        memcpy(&a, bytes, sizeof a);
        memcpy(&b, bytes + sizeof a, sizeof a);
        memcpy(&c, bytes + 2 * sizeof a, sizeof a);
        memcpy(&d, bytes + 3 * sizeof a, sizeof a);
        both += (a + b) + (c + d);
        upper += ((a >> 8) + (b >> 8)) + ((c >> 8) + (d >> 8));
    }
    lanes lower = both - (upper << 8);
    int upper_place = BYTE_ORDER == LITTLE_ENDIAN;
    for (int i = 0; i < N_LANES; i++) {
        places[i % 2 * 2 + upper_place] += upper[i];
        places[i % 2 * 2 + 1 - upper_place] += lower[i];
    }
}

uint32_t rv_sum_of(const void *bytes, size_t size, int64_t offset)
{
    const uint8_t *data = bytes;
    uint64_t places[4] = {0}, sum = 0;
    size_t at = 0;
    for (size_t n; (n = RV_MIN((size - at) / STEP_BYTES, MAX_STEPS)) > 0; at += n * STEP_BYTES)
        add_steps(data + at, n, places);
    for (; at < size; at++)
        places[at % 4] += data[at];
    for (int i = 0; i < 4; i++)
        sum += ((places[i] & UINT32_MAX) + (places[i] >> 32)) << 8 * (3 - (i + offset) % 4);
    return rv_sum_add((uint32_t)sum, (uint32_t)(sum >> 32));
}

void rv_sum_gather(_Atomic uint32_t *total, uint32_t sum)
{
    uint32_t before = atomic_load(total);
    while (!atomic_compare_exchange_weak(total, &before, rv_sum_add(before, sum)))
        continue;
}
