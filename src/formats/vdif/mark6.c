/* One file of a Mark6 scatter-gather set: a header, then numbered blocks of whole packets. */
#include "formats/vdif/volume.h"

#include "base/arith.h"
#include "base/infile.h"
#include "formats/vdif/facts.h"

#include <fcntl.h>
#include <unistd.h>

enum { END_BLOCKS = 16, MARK5B_PACKETS = 1, MAX_NUMBER_STEP = 1 << 16 };
static const uint32_t SYNC_WORD = 0xfeed6666;

typedef struct {
    uint32_t sync;
    int32_t version, block_bytes, packet_format, packet_bytes;
} file_header;

typedef struct {
    int32_t number, bytes; /* header included; only version 2 stores them */
} block_header;

typedef struct {
    const char *path;
    int fd;
    int64_t size;
    int header_bytes;    /* of a block */
    int32_t usual_bytes; /* and in version 1 the only length */
} disk;

bool rv_mark6_claims(const char *path)
{
    uint32_t sync;
    rv_error ignored;
    return rv_infile_read_at(path, &sync, sizeof sync, 0, &ignored) == RV_OK && sync == SYNC_WORD;
}

/* Gives a number of -1 where there is no possible header. */
static rv_status read_block_header(const disk *d, int64_t at, block_header *block, rv_error *err)
{
    *block = (block_header){-1, d->usual_bytes};
    if (at + d->header_bytes <= d->size)
        RV_TRY(rv_infile_read(d->fd, d->path, block, (size_t)d->header_bytes, at, err));
    if (block->number < 0 || block->bytes < d->header_bytes)
        block->number = -1;
    return RV_OK;
}

static rv_status read_file_header(disk *d, rv_error *err)
{
    file_header h = {0};
    if (d->size >= (int64_t)sizeof h)
        RV_TRY(rv_infile_read(d->fd, d->path, &h, sizeof h, 0, err));
    if (h.version < 1 || h.version > 2 || h.packet_bytes <= 0 || h.block_bytes <= h.packet_bytes ||
        h.block_bytes < (int)sizeof h)
        return rv_fail(err, RV_INPUT,
                       "%s: its Mark6 header gives version %d, and packets of %d bytes in blocks "
                       "of %d. revis reads versions 1 and 2. Fetch it again, or leave it out.",
                       d->path, h.version, h.packet_bytes, h.block_bytes);
    if (h.packet_format == MARK5B_PACKETS)
        return rv_fail(err, RV_INPUT,
                       "%s: this Mark6 file holds Mark5B packets, not VDIF. Convert it, or leave "
                       "it out.",
                       d->path);
    d->header_bytes = 4 * h.version;
    d->usual_bytes = h.block_bytes;

    /* The block size of version 1 may leave room after the last packet that is not in the file. */
    int32_t packed = h.block_bytes - (h.block_bytes - d->header_bytes) % h.packet_bytes;
    block_header first, second;
    RV_TRY(read_block_header(d, sizeof h, &first, err));
    RV_TRY(read_block_header(d, (int64_t)sizeof h + packed, &second, err));
    if (h.version == 2 && first.number >= 0)
        d->usual_bytes = first.bytes;
    else if (second.number > first.number && second.number - MAX_NUMBER_STEP <= first.number)
        d->usual_bytes = packed;
    return RV_OK;
}

/* Moves `*at` to `n_kept` blocks before the end, if the blocks between are of the usual length. */
static rv_status skip_to_end(const disk *d, int64_t *at, int number, int n_kept, rv_error *err)
{
    int64_t n_skipped = (d->size - *at) / d->usual_bytes - n_kept;
    if (n_skipped <= 0)
        return RV_OK;
    block_header block;
    RV_TRY(read_block_header(d, *at + n_skipped * d->usual_bytes, &block, err));
    if (block.number > number && block.bytes == d->usual_bytes)
        *at += n_skipped * d->usual_bytes;
    return RV_OK;
}

static rv_status add_blocks(rv_vdif_volume *volume, const disk *d, int file, int n_kept,
                            rv_error *err)
{
    block_header block = {0};
    for (int64_t at = sizeof(file_header), i = 0; at + d->header_bytes < d->size; i++) {
        int last_number = block.number;
        if (i == n_kept)
            RV_TRY(skip_to_end(d, &at, last_number, n_kept, err));
        RV_TRY(read_block_header(d, at, &block, err));
        int64_t first = at + d->header_bytes, end = at + block.bytes;
        if (block.number < 0) { /* the frames in the rest can still be found one by one */
            volume->damaged = d->path;
            block.number = last_number;
            first = at;
            end = INT64_MAX;
        }
        rv_vdif_piece piece = {
            {0, RV_MIN(end, d->size) - first}, first, file, block.number, end > d->size};
        RV_TRY(rv_vdif_add_piece(volume, piece, err));
        at = RV_MIN(end, d->size);
    }
    return RV_OK;
}

static rv_status read_blocks(rv_vdif_volume *volume, int file, int n_kept, rv_error *err)
{
    disk d = {.path = volume->files[file]->path};
    RV_TRY(rv_infile_open(d.path, &d.fd, &d.size, err));
    posix_fadvise(d.fd, 0, 0, POSIX_FADV_RANDOM);
    rv_status st = read_file_header(&d, err);
    if (st == RV_OK)
        st = add_blocks(volume, &d, file, n_kept, err);
    close(d.fd);
    return st;
}

rv_status rv_mark6_add_blocks(rv_vdif_volume *volume, int file, bool only_ends, rv_error *err)
{
    int n_kept = only_ends ? 1 + END_BLOCKS / (int)volume->n_files : -1;
    size_t first = volume->n_pieces;
    rv_fact fact = rv_fact_about("Mark6 blocks", volume->files[file]);
    rv_fact_given(&fact, n_kept);
    if (!rv_fact_recall(&fact))
        RV_TRY(read_blocks(volume, file, n_kept, err));
    return rv_vdif_code_blocks(&fact, volume, file, first, err);
}
