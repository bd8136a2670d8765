#include "obs/source.h"

#include "base/infile.h"

#include <pthread.h>

enum { MAX_UNREAD_IN_A_ROW = 8, MAX_UNREAD = 32 };

static _Atomic int n_all_unread; /* in this run, by any source */

void rv_source_warn(const rv_source *source, const char *text)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    rv_note(source->notes, RV_WARNING, "%s", text);
    pthread_mutex_unlock(&lock);
}

/* `err` comes with the reader's complaint. */
static rv_status lose_block(rv_source *source, rv_span samples, rv_block *block, rv_error *err)
{
    const rv_obs *obs = &source->obs;
    rv_error cause = *err;
    if (++source->n_unread > MAX_UNREAD_IN_A_ROW || ++n_all_unread > MAX_UNREAD)
        return rv_fail(err, RV_IO,
                       "%.1800s More than %d reads in a row, or %d in all, have failed, so the "
                       "rest is not taken as lost.",
                       cause.text, MAX_UNREAD_IN_A_ROW, MAX_UNREAD);
    rv_error_set(
        err, "%.1800s Trying again did not help, so %s from %s count as lost.", cause.text,
        rv_quantity_label((double)block->n_samples / rv_clock_rate_hz(&obs->clock), RV_SECONDS)
            .text,
        rv_instant_label(rv_clock_instant(&obs->clock, samples.first)).text);
    rv_source_warn(source, err->text);

    int n_chans = obs->n_chans * (obs->bands_interleaved ? obs->n_bands : 1);
    block->empty = true;
    block->n_losses = 0;
    for (int group = 0; group < obs->n_loss_groups; group++)
        RV_TRY(rv_block_add_loss(
            block, (rv_loss){group, 0, n_chans, RV_LOST_READ_ERROR, {0, block->n_samples}}, err));
    return RV_OK;
}

rv_status rv_source_read(const rv_source *source, int band, rv_span samples, rv_block *block,
                         rv_error *err)
{
    rv_source *counting = (rv_source *)source;
    block->n_losses = 0;
    block->n_samples = samples.end - samples.first;
    rv_infile_take_fault();
    rv_status st = source->ops->read(source, band, samples, block, err);
    if (st == RV_OK) {
        if (!block->empty && source->n_unread)
            counting->n_unread = 0;
        return RV_OK;
    }
    rv_infile_fault fault = rv_infile_take_fault();
    if (fault == RV_INFILE_UNREADABLE)
        return lose_block(counting, samples, block, err);
    if (fault != RV_INFILE_REFUSED)
        return st;
    rv_error cause = *err;
    return rv_fail(err, RV_IO, "%.1900s It has gone or changed since the job began.", cause.text);
}
