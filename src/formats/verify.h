/* Checks an output against the checksums in it. */
#ifndef RV_FORMATS_VERIFY_H
#define RV_FORMATS_VERIFY_H

#include "formats/hdu.h"

/* Counts of HDUs or datasets. */
typedef struct {
    int64_t n_checked, n_unchecked;
} rv_verdict;

/* Reads the whole of a FITS, HDF5 or filterbank file. Fails with RV_INPUT, naming the first damaged
 * part. */
rv_status rv_verify(const char *path, rv_verdict *verdict, rv_error *err);

/* "PATH: PART FAULT", and what to do. */
rv_status rv_refuse_damaged(const char *path, const char *part, const char *fault, rv_error *err);

/* Holds HDU `number`, from 0, to its checksums, given the sum of its data. Fails if it has none,
 * unless there is a `verdict` to count that in. */
rv_status rv_verify_hdu(const char *path, const rv_hdu *hdu, int64_t number, uint32_t data_sum,
                        rv_verdict *verdict, rv_error *err);

/* Adds some bytes of a file to `*sum`. */
rv_status rv_sum_file(rv_file_window *file, rv_span bytes, uint32_t *sum, rv_error *err);

#endif
