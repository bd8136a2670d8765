#include "formats/uvh5/lzf.h"

#include <stdint.h>
#include <string.h>

enum { LZF_FILTER = 32000, CHUNK_BYTES_PARAMETER = 2, LONG_MATCH = 7 };

/* A control byte below 32 starts a run of literals. Any other holds the length of a match in its
 * top three bits, and the top of its distance in the rest. Gives the size, or 0 if it is damaged.
 */
static size_t expand(const uint8_t *in, size_t n_in, uint8_t *out, size_t room)
{
    size_t i = 0, n_out = 0;
    while (i < n_in) {
        size_t control = in[i++], length = control >> 5;
        if (!length) {
            length = control + 1;
            if (length > n_in - i || length > room - n_out)
                return 0;
            memcpy(out + n_out, in + i, length);
            i += length;
            n_out += length;
            continue;
        }
        if (length == LONG_MATCH && i < n_in)
            length += in[i++];
        if (i == n_in)
            return 0;
        size_t distance = ((control & 31) << 8 | in[i++]) + 1;
        length += 2;
        if (distance > n_out || length > room - n_out)
            return 0;
        for (; length; length--, n_out++)
            out[n_out] = out[n_out - distance];
    }
    return n_out;
}

static size_t filter(unsigned flags, size_t n_parameters, const unsigned parameters[], size_t bytes,
                     size_t *capacity, void **buffer)
{
    if (!(flags & H5Z_FLAG_REVERSE) || n_parameters <= CHUNK_BYTES_PARAMETER)
        return 0;
    size_t room = parameters[CHUNK_BYTES_PARAMETER];
    uint8_t *out = H5allocate_memory(room, false);
    if (!out || expand(*buffer, bytes, out, room) != room) {
        H5free_memory(out);
        return 0;
    }
    H5free_memory(*buffer);
    *buffer = out;
    *capacity = room;
    return room;
}

herr_t rv_h5_register_lzf(void)
{
    static const H5Z_class2_t lzf = {H5Z_CLASS_T_VERS, LZF_FILTER, .decoder_present = 1,
                                     .name = "lzf", .filter = filter};
    return H5Zregister(&lzf);
}
