/* A FITS piece. Its checksums are mended first, so that merging gets past them. */
#include "outputs.h"

#include "base/infile.h"
#include "formats/verify.h"

#include <stdio.h>
#include <unistd.h>

static void mend_sums(const char *path, char *bytes)
{
    rv_error err;
    rv_file_window file = {.path = path};
    assert(rv_infile_open(path, &file.fd, &file.size, &err) == RV_OK);
    for (int64_t offset = 0; offset < file.size;) {
        rv_hdu hdu;
        uint32_t sum = 0;
        bool is_whole =
            rv_hdu_read(&hdu, &file, offset, &err) == RV_OK &&
            rv_sum_file(&file, (rv_span){hdu.data_offset, hdu.end}, &sum, &err) == RV_OK;
        if (is_whole)
            rv_fits_seal(&(rv_fits_cards){bytes + offset, hdu.cards.size}, sum);
        offset = is_whole ? hdu.end : file.size;
        free(hdu.cards.text);
    }
    close(file.fd);
    free(file.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 6 || memcmp(data, "SIMPLE", 6) != 0)
        return 0;
    char path[4096], *mended = fuzz_copy(data, size);
    snprintf(path, sizeof path, "%s/piece_0of1", fuzz_scratch());
    fuzz_write(NULL, "piece_0of1", data, size);
    (void)rv_verify(path, &(rv_verdict){0}, &(rv_error){""});
    mend_sums(path, mended);
    fuzz_write(NULL, "piece_0of1", mended, size);
    fuzz_merge(path, "out.uvfits");
    fuzz_merge(path, "out.idifits");
    fuzz_merge(path, "out.sf");
    free(mended);
    return 0;
}
