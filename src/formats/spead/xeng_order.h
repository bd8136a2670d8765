/* How each kind of X-engine lays out one channel of xeng_raw. */
#ifndef RV_FORMATS_SPEAD_XENG_ORDER_H
#define RV_FORMATS_SPEAD_XENG_ORDER_H

#include "obs/visibilities.h"

typedef enum { RV_XENG_KATGPUCBF, RV_XENG_SKARAB, RV_XENG_PROTOTYPE } rv_xeng_kind;

/* In that order, ending with NULL. */
extern const char *const rv_xeng_kind_names[];

enum { RV_XENG_VALUE_BYTES = 8 };

/* The size of a channel, or 0 if this kind cannot have that many antennas. */
int64_t rv_xeng_chan_bytes(rv_xeng_kind kind, int n_antennas);

/* Turns a channel into `out`, which starts zeroed. A byte of `arrived` is 1 where that of `raw`
 * came, and otherwise 0. */
void rv_xeng_decode(rv_xeng_kind kind, int n_antennas, const uint8_t *raw, const uint8_t *arrived,
                    rv_vis *out);

#endif
