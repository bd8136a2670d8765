#include "formats/mwa/tar.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/memory.h"
#include "formats/mwa/mwa.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <unistd.h>

enum { TAR_BLOCK = 512 };

/* libarchive reads through this, so that errors are tried again and are not taken for the end. */
typedef struct {
    const rv_input_file *file;
    int fd;
    int64_t at;
    rv_status status;
    rv_error *err;
    char block[TAR_BLOCK];
} reader;

static la_int64_t skip_bytes(struct archive *tar, void *context, la_int64_t wanted)
{
    (void)tar;
    reader *r = context;
    int64_t count = rv_clamp(wanted, 0, r->file->size - r->at);
    r->at += count;
    return count;
}

static la_ssize_t read_block(struct archive *tar, void *context, const void **block)
{
    reader *r = context;
    int64_t at = r->at, count = skip_bytes(tar, r, TAR_BLOCK);
    *block = r->block;
    if (r->status == RV_OK)
        r->status = rv_infile_read(r->fd, r->file->path, r->block, (size_t)count, at, r->err);
    return r->status == RV_OK ? count : ARCHIVE_FATAL;
}

static rv_status list_members(rv_tar_listing *listing, struct archive *tar, reader *r,
                              rv_error *err)
{
    struct archive_entry *member;
    int result;
    archive_read_support_format_tar(tar);
    archive_read_open2(tar, r, NULL, read_block, skip_bytes, NULL); /* a failure shows next */
    while ((result = archive_read_next_header(tar, &member)) == ARCHIVE_OK ||
           result == ARCHIVE_WARN) {
        const char *member_path = archive_entry_pathname(member);
        rv_mwa_name name = rv_mwa_parse_name(member_path ? member_path : "");
        if (name.kind != RV_MWA_DAT || archive_entry_filetype(member) != AE_IFREG)
            continue;
        if (archive_entry_sparse_count(member) > 0)
            return rv_fail(err, RV_INPUT,
                           "%s: its members are stored sparse, so they cannot be read in place. "
                           "Unpack it with tar.",
                           r->file->path);
        if (!rv_grow(&listing->members, listing->n_members, sizeof *listing->members))
            return rv_out_of_memory(err);
        listing->members[listing->n_members++] = (rv_tar_member){
            name, archive_filter_bytes(tar, 0), RV_MAX(archive_entry_size(member), 0)};
    }
    RV_TRY(r->status);
    if (listing->n_members == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: not an uncompressed tar of OBSID_GPS_chNNN.dat files. Fetch it again, "
                       "unpack it, or leave it out.",
                       r->file->path);
    /* libarchive does not miss the blocks of zeros that end a whole tar. */
    listing->is_cut = result != ARCHIVE_EOF || archive_read_header_position(tar) >= r->file->size;
    return RV_OK;
}

rv_status rv_tar_list(rv_tar_listing *listing, const rv_input_file *file, rv_error *err)
{
    reader r = {file, .err = err};
    RV_TRY(rv_infile_open(file->path, &r.fd, NULL, err));
    posix_fadvise(r.fd, 0, 0, POSIX_FADV_RANDOM);
    struct archive *tar = archive_read_new();
    rv_status st = tar ? list_members(listing, tar, &r, err) : rv_out_of_memory(err);
    archive_read_free(tar);
    close(r.fd);
    return st;
}

rv_status rv_tar_code(rv_fact *fact, rv_tar_listing *listing, rv_error *err)
{
    rv_tar_member last = {0};
    RV_FACT(fact, listing->is_cut, 0, 1);
    rv_fact_array(fact, &listing->members, &listing->n_members, 0, sizeof last);
    for (size_t i = 0; i < listing->n_members; last = listing->members[i++]) {
        rv_tar_member *m = &listing->members[i];
        RV_FACT_NEAR(fact, m->name.obsid, last.name.obsid, 0, RV_MWA_LAST_GPS_S);
        RV_FACT_NEAR(fact, m->name.gps_s, last.name.gps_s, 0, RV_MWA_LAST_GPS_S);
        RV_FACT_NEAR(fact, m->name.channel, last.name.channel, 0, RV_MWA_CHANNELS - 1);
        RV_FACT_NEAR(fact, m->size, last.size, 0, INT64_MAX);
        RV_FACT_NEAR(fact, m->offset, last.offset + RV_MIN(last.size, INT32_MAX), 0, INT64_MAX / 2);
    }
    fact->has_failed |= listing->n_members == 0;
    return rv_fact_end(fact, err);
}
