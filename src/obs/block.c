#include "obs/block.h"

#include "base/memory.h"

const char *rv_loss_cause_name(rv_loss_cause cause)
{
    static const char *const names[RV_N_LOSS_CAUSES] = {
        [RV_LOST_ABSENT_FILE] = "absent_file",         [RV_LOST_SHORT_FILE] = "short_file",
        [RV_LOST_ZERO_FILLED] = "zero_filled",         [RV_LOST_MISSING_FRAME] = "missing_frame",
        [RV_LOST_INVALID_CHANNEL] = "invalid_channel", [RV_LOST_MISSING_PACKET] = "missing_packet",
        [RV_LOST_READ_ERROR] = "read_error",
    };
    return names[cause];
}

rv_status rv_block_add_loss(rv_block *block, rv_loss loss, rv_error *err)
{
    rv_loss *last = block->n_losses ? &block->losses[block->n_losses - 1] : NULL;
    if (last && last->group == loss.group && last->first_chan == loss.first_chan &&
        last->end_chan == loss.end_chan && last->cause == loss.cause &&
        last->samples.end == loss.samples.first) {
        last->samples.end = loss.samples.end;
        return RV_OK;
    }
    if (!rv_grow(&block->losses, block->n_losses, sizeof loss))
        return rv_out_of_memory(err);
    block->losses[block->n_losses++] = loss;
    return RV_OK;
}

void rv_gap_list_add(rv_gap_list *list, rv_gap gap)
{
    rv_gap *last = list->n_gaps ? &list->gaps[list->n_gaps - 1] : NULL;
    if (last && last->band == gap.band && last->antenna == gap.antenna &&
        last->cause == gap.cause && last->samples.end == gap.samples.first)
        last->samples.end = gap.samples.end;
    else if (list->n_gaps < RV_MAX_LISTED_GAPS)
        list->gaps[list->n_gaps++] = gap;
    else
        list->more = true;
}
