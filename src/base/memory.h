/* Large buffers and growing arrays. */
#ifndef RV_BASE_MEMORY_H
#define RV_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Uninitialised memory aligned for any vector, on huge pages when large. Release with free(). */
void *rv_buffer_new(size_t bytes);

/* The same, full of zeros. */
void *rv_buffer_zeroed(size_t bytes);

/* Makes room for element number `count` in the malloc'ed array whose pointer is at `array`.
 * The array must have grown only through this function. False without memory. */
bool rv_grow(void *array, size_t count, size_t element_bytes);

#endif
