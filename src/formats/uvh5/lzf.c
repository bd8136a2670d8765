#include "formats/uvh5/lzf.h"

#include <lzf.h>

enum { LZF_FILTER = 32000, CHUNK_BYTES_PARAMETER = 2 };

static size_t filter(unsigned flags, size_t n_parameters, const unsigned parameters[], size_t bytes,
                     size_t *capacity, void **buffer)
{
    if (!(flags & H5Z_FLAG_REVERSE) || n_parameters <= CHUNK_BYTES_PARAMETER)
        return 0;
    unsigned room = parameters[CHUNK_BYTES_PARAMETER];
    void *out = H5allocate_memory(room, false);
    if (!out || lzf_decompress(*buffer, (unsigned)bytes, out, room) != room) {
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
