#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

void *rv_buffer_new(size_t bytes)
{
    bool huge = bytes >= HUGE_PAGE / 2;
    if (huge)
        bytes = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    void *buffer = NULL;
    if (posix_memalign(&buffer, huge ? HUGE_PAGE : CACHE_LINE, bytes ? bytes : 1) != 0)
        return NULL;
    /* Only advice: it saves page faults, and TLB misses on the strided reads of a corner turn. */
    if (huge)
        madvise(buffer, bytes, MADV_HUGEPAGE);
    return buffer;
}

void *rv_buffer_zeroed(size_t bytes)
{
    void *buffer = rv_buffer_new(bytes);
    return buffer ? memset(buffer, 0, bytes) : NULL;
}

bool rv_grow(void *array, size_t count, size_t element_bytes)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if (count & (count - 1))
        return true;
    void *elements;
    memcpy(&elements, array, sizeof elements);
    elements = reallocarray(elements, count ? 2 * count : 1, element_bytes);
    if (!elements)
        return false;
    memcpy(array, &elements, sizeof elements);
    return true;
}
