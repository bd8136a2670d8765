#ifndef RV_KERNELS_COUNT_H
#define RV_KERNELS_COUNT_H

/* What went into the sums of one channel of one integration. */
typedef struct {
    double n_spectra; /* before averaging, lost or not */
    int is_lossy;     /* some inputs lost some of them */
} rv_cell_count;

#endif
