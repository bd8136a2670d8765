/* Serves blocks of [selected input][time] from .sub files.
 *
 * The recorder shifts each row by whole samples, and by different amounts in different files. A
 * sample received near the end of one file's time may therefore lie in that file's voltages, in
 * its margins, or in either part of the next file. */
#include "formats/mwa/sub.h"

#include "base/arith.h"
#include "base/infile.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    const rv_sub_recording *rec;
    int channel;
    rv_block *block;
    const rv_sub_file *open_file;
    int fd;

    /* The input being read. `first` is the sample that starts its part of the block. */
    int position, row;
    int64_t first;
} reader;

/* Samples that one part of one file holds. */
typedef struct {
    const rv_sub_file *file;
    const rv_sub_row *row;
    rv_span samples;
    int64_t margin_at;    /* where the first of them lies in the file; 0 if among the voltages */
    int64_t packet_start; /* the sample with which the file's packet 0 starts */
} window;

enum { MAX_WINDOWS = 6 };

static uint8_t *place_of(const reader *r, int64_t sample)
{
    return r->block->data + 2 * (r->position * r->block->n_samples + sample - r->first);
}

static rv_status lose(reader *r, rv_span samples, rv_loss_cause cause, rv_error *err)
{
    memset(place_of(r, samples.first), 0, 2 * (size_t)(samples.end - samples.first));
    rv_loss loss = {r->position, 0, 1, cause, {samples.first - r->first, samples.end - r->first}};
    return rv_block_add_loss(r->block, loss, err);
}

static rv_status use_file(reader *r, const rv_sub_file *file, rv_error *err)
{
    if (r->open_file == file)
        return RV_OK;
    if (r->open_file)
        close(r->fd);
    r->open_file = NULL;
    RV_TRY(rv_infile_open(file->path, &r->fd, NULL, err));
    r->open_file = file;
    return RV_OK;
}

static rv_status copy(reader *r, const window *w, rv_span samples, rv_error *err)
{
    const rv_sub_file *file = w->file;
    int64_t length = rv_sub_block_samples(file);
    for (int64_t at = samples.first, count; at < samples.end; at += count) {
        int64_t s = at - w->samples.first, offset = w->margin_at + 2 * s;
        count = RV_MIN(samples.end - at, length - s % length);
        if (!w->margin_at)
            offset = RV_SUB_HEADER_BYTES + (1 + s / length) * rv_sub_block_bytes(file) +
                     2 * (r->row * length + s % length);
        RV_TRY(rv_infile_read(r->fd, file->path, place_of(r, at), 2 * (size_t)count, offset, err));
    }
    return RV_OK;
}

/* Serves `samples`, which the window holds. Packets that never came are lost to `cause`. */
static rv_status serve(reader *r, const window *w, rv_span samples, rv_loss_cause cause,
                       rv_error *err)
{
    uint8_t map[RV_SUB_MAX_MAP_BYTES];
    RV_TRY(use_file(r, w->file, err));
    RV_TRY(copy(r, w, samples, err));
    if (w->row->lost_within)
        RV_TRY(rv_sub_map_read(w->file, r->fd, r->row, map, err));
    int64_t n_packets = 8 * rv_sub_map_bytes(w->file);
    for (int64_t at = samples.first, end; at < samples.end; at = end) {
        int64_t packet = rv_floor_div(at - w->packet_start, RV_SUB_PACKET);
        end = RV_MIN(samples.end, w->packet_start + (packet + 1) * RV_SUB_PACKET);
        bool lost = packet < 0            ? w->row->lost_before
                    : packet >= n_packets ? w->row->lost_after
                                          : w->row->lost_within && !rv_sub_arrived(map, packet);
        if (lost)
            RV_TRY(lose(r, (rv_span){at, end}, cause, err));
        else
            r->block->empty = false;
    }
    return RV_OK;
}

/* Appends those of the file with this index in time. A margin counts only if the voltages next to
 * it are there. */
static rv_status add_windows(const reader *r, int64_t index, window *windows, int *count,
                             rv_error *err)
{
    rv_sub_entry *entry = rv_sub_find(r->rec, index, r->channel);
    if (!entry || entry->file.n_blocks == 0)
        return RV_OK;
    const rv_sub_tables *tables;
    RV_TRY(rv_sub_load(r->rec, entry, &tables, err));
    const rv_sub_file *file = &tables->file;
    if (file->n_blocks == 0)
        return RV_OK;

    const rv_sub_row *row = &tables->rows[r->row];
    int64_t start = index * rv_sub_samples(file), end = start + rv_sub_samples(file);
    int64_t first = r->block->shifts ? start + row->shift : start;
    rv_span voltages = {first, first + file->n_blocks * rv_sub_block_samples(file)};
    windows[(*count)++] = (window){file, row, voltages, 0, first - row->shift};
    if (!r->block->shifts || !file->margins_at)
        return RV_OK;
    int64_t at = file->margins_at + (int64_t)r->row * RV_SUB_MARGIN_BYTES;
    rv_span head = {start - RV_SUB_PACKET, start + RV_SUB_PACKET};
    rv_span tail = {end - RV_SUB_PACKET, end + RV_SUB_PACKET};
    windows[(*count)++] = (window){file, row, head, at, start};
    if (file->n_blocks == RV_SUB_BLOCKS)
        windows[(*count)++] = (window){file, row, tail, at + RV_SUB_MARGIN_BYTES / 2, start};
    return RV_OK;
}

/* Why a sample in the time of this file is missing, if the file does not hold it. */
static rv_loss_cause cause_of(const reader *r, int64_t index, int64_t sample)
{
    const rv_obs *obs = &r->rec->base.obs;
    const rv_sub_entry *entry = rv_sub_find(r->rec, index, r->channel);
    if (entry) {
        int64_t offset = sample - index * rv_sub_samples(r->rec->model);
        int n_blocks = rv_sub_file_of(entry)->n_blocks;
        bool cut = n_blocks == 0 || (n_blocks < RV_SUB_BLOCKS && offset >= RV_SUB_PACKET);
        if (cut)
            return RV_LOST_SHORT_FILE;
        /* It was shifted out of a file without margins, towards one that is not there. */
        sample += offset < RV_SUB_PACKET ? -RV_SUB_PACKET : RV_SUB_PACKET;
        index += offset < RV_SUB_PACKET ? -1 : 1;
        entry = rv_sub_find(r->rec, index, r->channel);
    }
    if (entry)
        return rv_sub_file_of(entry)->n_blocks < RV_SUB_BLOCKS ? RV_LOST_SHORT_FILE
                                                               : RV_LOST_MISSING_PACKET;
    for (const rv_span *span = obs->spans; span < obs->spans + obs->n_spans; span++)
        if (sample >= span->first && sample < span->end)
            return RV_LOST_ABSENT_FILE;
    return RV_PAST_THE_ENDS;
}

/* Serves or loses samples from `samples->first` on, and moves that past them. */
static rv_status read_piece(reader *r, rv_span *samples, rv_error *err)
{
    int64_t length = rv_sub_samples(r->rec->model), at = samples->first;
    int64_t index = rv_floor_div(at, length), start = index * length;
    rv_span piece = {at, RV_MIN(samples->end, start + length)};

    /* The file in whose time a sample lies comes first, since its map tells of that sample. */
    window windows[MAX_WINDOWS];
    int n_own = 0;
    RV_TRY(add_windows(r, index, windows, &n_own, err));
    int count = n_own;
    if (r->block->shifts && at < start + RV_SUB_PACKET) {
        piece.end = RV_MIN(piece.end, start + RV_SUB_PACKET);
        RV_TRY(add_windows(r, index - 1, windows, &count, err));
    } else if (r->block->shifts && at < start + length - RV_SUB_PACKET) {
        piece.end = RV_MIN(piece.end, start + length - RV_SUB_PACKET);
    } else if (r->block->shifts) {
        RV_TRY(add_windows(r, index + 1, windows, &count, err));
    }

    int i = 0;
    for (; i < count && !(windows[i].samples.first <= at && at < windows[i].samples.end); i++)
        if (windows[i].samples.first > at)
            piece.end = RV_MIN(piece.end, windows[i].samples.first);
    if (i < count)
        piece.end = RV_MIN(piece.end, windows[i].samples.end);
    samples->first = piece.end;
    if (i < n_own)
        return serve(r, &windows[i], piece, RV_LOST_MISSING_PACKET, err);
    rv_loss_cause cause = cause_of(r, index, at);
    return i < count ? serve(r, &windows[i], piece, cause, err) : lose(r, piece, cause, err);
}

rv_status rv_sub_read(const rv_source *source, int band, rv_span samples, rv_block *block,
                      rv_error *err)
{
    reader r = {(const rv_sub_recording *)source, source->obs.bands[band].id, .block = block};
    block->first_bit = block->chan_bits = 0;
    block->time_bits = 16;
    block->position_bits = 16 * (size_t)block->n_samples;
    block->first_band = band;
    block->empty = true;

    rv_status st = RV_OK;
    for (; st == RV_OK && r.position < r.rec->n_selected; r.position++) {
        r.row = r.rec->selected[r.position];
        r.first = samples.first + (block->shifts ? block->shifts[r.row] : 0);
        rv_span rest = {r.first, r.first + block->n_samples};
        while (st == RV_OK && rest.first < rest.end)
            st = read_piece(&r, &rest, err);
    }
    if (r.open_file)
        close(r.fd);
    return st;
}
