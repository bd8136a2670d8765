/* The checksum of every output: the ones' complement sum of big-endian 32-bit words that FITS
 * defines. Parts of the data may be summed in any order. */
#ifndef RV_FORMATS_SUM_H
#define RV_FORMATS_SUM_H

#include <stddef.h>
#include <stdint.h>

/* Of bytes that lie `offset` bytes into the data. */
uint32_t rv_sum_of(const void *bytes, size_t size, int64_t offset);

static inline uint32_t rv_sum_add(uint32_t a, uint32_t b)
{
    return a + b + (a + b < a);
}

/* For any thread. */
void rv_sum_gather(_Atomic uint32_t *total, uint32_t sum);

#endif
