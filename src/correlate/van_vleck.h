/* The Van Vleck correction for samples rounded to whole numbers and clipped at +-7.
 *
 * The quantiser is expanded in Hermite polynomials. The mean product of two quantised Gaussians of
 * correlation r is then the sum, over odd n, of a_n b_n r^n. */
#ifndef RV_CORRELATE_VAN_VLECK_H
#define RV_CORRELATE_VAN_VLECK_H

enum { RV_VAN_VLECK_TERMS = 16 };

typedef struct {
    double sigma; /* before quantising; 0 if that cannot be told */
    double terms[RV_VAN_VLECK_TERMS];
} rv_quantised;

/* From the mean square of one real component. */
rv_quantised rv_van_vleck_input(double mean_square);

/* From the mean product of two real components, to what it was before quantising. */
double rv_van_vleck_product(const rv_quantised *a, const rv_quantised *b, double mean_product);

#endif
