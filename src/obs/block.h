/* A block: a stretch of samples in the file's own packing, and which of them are lost. */
#ifndef RV_OBS_BLOCK_H
#define RV_OBS_BLOCK_H

#include "base/time.h"

#include <stddef.h>
#include <stdint.h>

typedef enum {
    RV_LOST_ABSENT_FILE,
    RV_LOST_SHORT_FILE,
    RV_LOST_ZERO_FILLED,
    RV_LOST_MISSING_FRAME,
    RV_LOST_INVALID_CHANNEL,
    RV_LOST_MISSING_PACKET,
    RV_LOST_READ_ERROR,
    RV_N_LOSS_CAUSES,

    /* A shift or a filter reached past the first or last sample. It lowers weights, but nothing
     * that was recorded is lost, so it is not counted. */
    RV_PAST_THE_ENDS
} rv_loss_cause;

/* A JSON key, such as "short_file". */
const char *rv_loss_cause_name(rv_loss_cause cause);

/* A block's channels are numbered through its bands: (band - first_band) * n_chans + channel. */
typedef struct {
    int group;
    int first_chan, end_chan;
    rv_loss_cause cause;
    rv_span samples; /* counted from the start of the block */
} rv_loss;

typedef struct {
    uint8_t *data; /* owned by the caller of the source */

    /* Set by the caller, if the observation `can_shift`: for each of its inputs, sample s of the
     * block is to be the one received at s + shifts[input], whatever shift the recorder made. The
     * samples asked for may then lie outside the recording. NULL asks for them as stored. */
    const int *shifts;

    /* A sample starts at bit first_bit + position * position_bits + channel * chan_bits
     * + time * time_bits, counting from the low bit of each byte. A lost sample of whole bytes
     * holds the code for zero, if the coding has one. */
    size_t first_bit, position_bits, chan_bits, time_bits;
    int first_band;
    int64_t n_samples;

    bool empty;      /* every sample is lost, and `data` is undefined */
    rv_loss *losses; /* no two overlap */
    size_t n_losses;
} rv_block;

/* Records a loss, joining it to the last one if it continues that in time. */
rv_status rv_block_add_loss(rv_block *block, rv_loss loss, rv_error *err);

/* Samples that are known to be missing before any are read. */
typedef struct {
    rv_span samples;
    rv_loss_cause cause;
    int band, antenna; /* a band's id and an antenna's index; -1 for all */
} rv_gap;

enum { RV_MAX_LISTED_GAPS = 1000 };

typedef struct {
    rv_gap gaps[RV_MAX_LISTED_GAPS];
    int n_gaps;
    bool more; /* than are listed */
} rv_gap_list;

/* Lists a gap, joining it to the last one if it continues that in time. */
void rv_gap_list_add(rv_gap_list *list, rv_gap gap);

/* The code of the component that starts at `bit`. */
static inline unsigned rv_code_at(const uint8_t *data, size_t bit, int bits)
{
    return (unsigned)(data[bit / 8] >> (bit % 8)) & ((1u << bits) - 1);
}

#endif
