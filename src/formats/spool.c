#include "formats/spool.h"

#include "base/arith.h"
#include "base/infile.h"

#include <assert.h>
#include <string.h>
#include <unistd.h>

enum { MAGIC = 0x656c6974, STORED_CAUSES = 15, LARGE_BYTES = 1 << 20 };

/* What comes before a tile's parts. --resume stores it, so it must stay as it is. */
typedef struct {
    uint32_t magic;
    int32_t n_integrations;
    int64_t number;
    uint8_t has_part[8];
    double total, lost[STORED_CAUSES];
} tile_head;

static_assert(sizeof(rv_tally) <= (1 + STORED_CAUSES) * sizeof(double), "a head holds a tally");

rv_spool rv_spool_of(const rv_sink *sink)
{
    const rv_output *output = sink->output;
    const rv_axes *axes = output->axes;
    size_t n_values = rv_tile_values(output, &sink->layout);
    size_t n_tones = axes->vlbi ? (size_t)(output->tile_chans / axes->n_chans) *
                                      (size_t)(rv_axes_n_inputs(axes) * axes->vlbi->max_tones)
                                : 0;
    return (rv_spool){output->tile_integrations,
                      output->tile_chans,
                      axes->n_bands * axes->n_chans / output->tile_chans,
                      {n_values * rv_layout_value_bytes(&sink->layout),
                       output->beams ? 0 : n_values * sizeof(float),
                       output->beams ? 0 : rv_tile_flag_count(output), n_tones * sizeof(rv_tone)},
                      .direct_fd = -1};
}

/* The parts of a large tile start on pages, as direct writes need. */
static size_t part_offset(const rv_spool *spool, int part)
{
    int64_t unit = spool->bytes[0] >= LARGE_BYTES ? RV_SPOOL_PAGE : 8;
    int64_t n_units = rv_ceil_div(sizeof(tile_head), unit);
    for (int i = 0; i < part; i++)
        n_units += rv_ceil_div((int64_t)spool->bytes[i], unit);
    return (size_t)(n_units * unit);
}

size_t rv_spool_tile_bytes(const rv_spool *spool)
{
    return part_offset(spool, RV_SPOOL_PARTS);
}

int64_t rv_spool_tile_number(const rv_spool *spool, const rv_tile *tile)
{
    return tile->first_integration / spool->tile_integrations * spool->n_tiles_across +
           tile->first_chan / spool->tile_chans;
}

/* Whatever a direct write leaves, for whatever reason, goes the ordinary way. */
static rv_status put_part(const rv_spool *spool, rv_outfile *file, const char *data, size_t bytes,
                          int64_t at, rv_error *err)
{
    ssize_t n = spool->direct_fd >= 0 && bytes >= LARGE_BYTES
                    ? pwrite(spool->direct_fd, data, bytes - bytes % RV_SPOOL_PAGE, at)
                    : 0;
    n = RV_MAX(n, 0);
    return rv_outfile_write(file, data + n, bytes - (size_t)n, at + n, err);
}

rv_status rv_spool_put(const rv_spool *spool, rv_outfile *file, const rv_tile *tile, rv_error *err)
{
    const void *parts[RV_SPOOL_PARTS] = {tile->values, tile->weights, tile->flags, tile->tones};
    tile_head head = {MAGIC, tile->n_integrations, rv_spool_tile_number(spool, tile),
                      .total = tile->tally->total};
    int64_t at = spool->offset + head.number * (int64_t)rv_spool_tile_bytes(spool);
    memcpy(head.lost, tile->tally->lost, sizeof tile->tally->lost);
    for (int i = 0; i < RV_SPOOL_PARTS; i++)
        if ((head.has_part[i] = parts[i] != NULL))
            RV_TRY(put_part(spool, file, parts[i], spool->bytes[i],
                            at + (int64_t)part_offset(spool, i), err));
    return rv_outfile_write(file, &head, sizeof head, at, err);
}

rv_status rv_spool_get(const rv_spool *spool, const rv_outfile *file, int64_t number, void *buffer,
                       rv_tile *tile, rv_error *err)
{
    int64_t at = spool->offset + number * (int64_t)rv_spool_tile_bytes(spool);
    void *parts[RV_SPOOL_PARTS] = {0};
    tile_head head;
    RV_TRY(rv_infile_read(file->fd, file->path, &head, sizeof head, at, err));
    if (head.magic != MAGIC || head.number != number || !head.has_part[0] ||
        head.n_integrations < 1 || head.n_integrations > spool->tile_integrations)
        return rv_fail(err, RV_IO, "%s: it is damaged. Remove it, and run again.", file->path);
    for (int i = 0; i < RV_SPOOL_PARTS; i++) {
        if (!head.has_part[i])
            continue;
        parts[i] = (char *)buffer + part_offset(spool, i);
        RV_TRY(rv_infile_read(file->fd, file->path, parts[i], spool->bytes[i],
                              at + (int64_t)part_offset(spool, i), err));
    }
    rv_tally *tally = buffer;
    tally->total = head.total;
    memcpy(tally->lost, head.lost, sizeof tally->lost);
    *tile = (rv_tile){number / spool->n_tiles_across * spool->tile_integrations,
                      head.n_integrations,
                      (int)(number % spool->n_tiles_across) * spool->tile_chans,
                      parts[0],
                      parts[1],
                      tally,
                      parts[2],
                      parts[3]};
    return RV_OK;
}
