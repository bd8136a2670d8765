#include "formats/mwa/catalogue.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/mwa/mwa.h"

#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { TAR_BLOCK = 512 };

/* Reads up to `max_digits` digits and then `ending`, and steps over both. */
static bool take_number(const char **text, size_t max_digits, const char *ending, int64_t *value)
{
    size_t n_digits = strspn(*text, "0123456789");
    if (n_digits == 0 || n_digits > max_digits ||
        strncasecmp(*text + n_digits, ending, strlen(ending)) != 0)
        return false;
    *value = strtoll(*text, NULL, 10);
    *text += n_digits + strlen(ending);
    return true;
}

rv_mwa_name rv_mwa_parse_name(const char *path)
{
    rv_mwa_name name = {.kind = RV_MWA_OTHER};
    const char *rest = rv_base_name(path);
    int64_t channel;
    if (strcasestr(rest, "metafits") &&
        (rv_ends_with(rest, "metafits") || rv_ends_with(rest, ".fits")))
        name.kind = RV_MWA_METAFITS;
    else if (!take_number(&rest, 10, "_", &name.obsid) || !take_number(&rest, 10, "_", &name.gps_s))
        name.kind = RV_MWA_OTHER;
    else if (strcasecmp(rest, "combined.tar") == 0)
        name.kind = RV_MWA_TAR;
    else if (strcasecmp(rest, "ics.dat") == 0)
        name.kind = RV_MWA_ICS;
    else if (take_number(&rest, 3, ".sub", &channel))
        name = (rv_mwa_name){!*rest && channel < RV_MWA_CHANNELS ? RV_MWA_SUB : RV_MWA_OTHER,
                             name.obsid, name.gps_s, (int)channel};
    else if (strncasecmp(rest, "ch", 2) == 0 && (rest += 2) &&
             take_number(&rest, 3, ".dat", &channel) && !*rest && channel < RV_MWA_CHANNELS)
        name = (rv_mwa_name){RV_MWA_DAT, name.obsid, name.gps_s, (int)channel};
    return name;
}

static rv_status refuse_raw_capture(const char *path, rv_error *err)
{
    return rv_fail(err, RV_INPUT,
                   "%s: it has the size of a raw VCS capture, whose packets are not yet in order. "
                   "Run the MWA's recombine on it first.",
                   path);
}

/* `present` of the `size` bytes of a .dat file lie at `offset` in `path`. */
static rv_status add_second(rv_vcs_catalogue *catalogue, rv_mwa_name name, const char *path,
                            int64_t offset, int64_t size, int64_t present, rv_error *err)
{
    if (size == RV_VCS_RAW_CAPTURE_BYTES)
        return refuse_raw_capture(path, err);
    if (size > RV_VCS_FILE_BYTES)
        return rv_fail(err, RV_INPUT,
                       "%s: channel %d has %" PRId64 " bytes, but a second of legacy VCS data has "
                       "%d. Fetch the file again.",
                       path, name.channel, size, RV_VCS_FILE_BYTES);
    if (catalogue->n_seconds > 0 && name.obsid != catalogue->obsid)
        return rv_fail(err, RV_INPUT,
                       "%s is of observation %" PRId64 ", but %s is of %" PRId64
                       ". Give one observation at a time.",
                       path, name.obsid, catalogue->seconds[0].path, catalogue->obsid);
    if (!rv_grow(&catalogue->seconds, catalogue->n_seconds, sizeof *catalogue->seconds))
        return rv_out_of_memory(err);
    catalogue->obsid = name.obsid;
    catalogue->seconds[catalogue->n_seconds++] =
        (rv_vcs_second){name.gps_s, name.channel, (int)(present / RV_VCS_STEP_BYTES), path, offset};
    return RV_OK;
}

static rv_status add_members(rv_vcs_catalogue *catalogue, struct archive *tar,
                             const rv_input_file *file, rv_notes *notes, rv_error *err)
{
    size_t before = catalogue->n_seconds;
    struct archive_entry *member;
    int result;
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
                           file->path);
        int64_t offset = archive_filter_bytes(tar, 0), size = archive_entry_size(member);
        RV_TRY(add_second(catalogue, name, file->path, offset, size,
                          rv_clamp(file->size - offset, 0, RV_MAX(size, 0)), err));
    }
    if (catalogue->n_seconds == before)
        return rv_fail(err, RV_INPUT,
                       "%s: not an uncompressed tar of OBSID_GPS_chNNN.dat files. Fetch it again, "
                       "unpack it, or leave it out.",
                       file->path);
    /* libarchive does not miss the blocks of zeros that end a whole tar. */
    if (result != ARCHIVE_EOF || archive_read_header_position(tar) >= file->size) {
        catalogue->cut_archive = file->path;
        rv_note(notes, RV_WARNING, "%s: cut short or damaged after %zu channels; the rest is lost.",
                file->path, catalogue->n_seconds - before);
    }
    return RV_OK;
}

static rv_status add_tar(rv_vcs_catalogue *catalogue, const rv_input_file *file, rv_notes *notes,
                         rv_error *err)
{
    int fd;
    RV_TRY(rv_infile_open(file->path, &fd, NULL, err));
    struct archive *tar = archive_read_new();
    rv_status st = tar ? RV_OK : rv_out_of_memory(err);
    if (tar) {
        archive_read_support_format_tar(tar);
        archive_read_open_fd(tar, fd, TAR_BLOCK); /* a failure shows at the first header */
        st = add_members(catalogue, tar, file, notes, err);
    }
    archive_read_free(tar);
    close(fd);
    return st;
}

static rv_status add_file(rv_vcs_catalogue *catalogue, rv_input_file *file, rv_notes *notes,
                          rv_error *err)
{
    rv_mwa_name name = rv_mwa_parse_name(file->path);
    catalogue->n_files += name.kind == RV_MWA_DAT || name.kind == RV_MWA_TAR;
    switch (name.kind) {
    case RV_MWA_DAT:
        if (access(file->path, R_OK) != 0)
            return rv_fail(err, RV_INPUT, "%s: cannot read: %m. Check its permissions.",
                           file->path);
        return add_second(catalogue, name, file->path, 0, file->size, file->size, err);
    case RV_MWA_TAR:
        if (file->size > 0)
            return add_tar(catalogue, file, notes, err);
        catalogue->cut_archive = file->path;
        rv_note(notes, RV_WARNING, "%s: the file is empty.", file->path);
        return RV_OK;
    case RV_MWA_METAFITS:
        if (file->named && catalogue->metafits)
            return rv_fail(err, RV_USAGE, "%s and %s: more than one metafits. Give only one.",
                           catalogue->metafits, file->path);
        if (file->named)
            catalogue->metafits = file->path;
        return RV_OK;
    case RV_MWA_ICS: return RV_OK;
    case RV_MWA_SUB:
    case RV_MWA_OTHER: break;
    }
    file->passed_over = !file->named;
    if (file->passed_over)
        return RV_OK;
    if (file->size == RV_VCS_RAW_CAPTURE_BYTES)
        return refuse_raw_capture(file->path, err);
    return rv_fail(err, RV_INPUT,
                   "%s: not named like MWA data, whose time and channel come from the name. Call "
                   "it OBSID_GPS_chNNN.dat or OBSID_GPS_combined.tar, or leave it out.",
                   file->path);
}

static int by_time_and_channel(const void *a, const void *b)
{
    const rv_vcs_second *x = a, *y = b;
    return x->gps_s != y->gps_s ? RV_ORDER(x->gps_s, y->gps_s) : RV_ORDER(x->channel, y->channel);
}

static int longest_copy_first(const void *a, const void *b)
{
    const rv_vcs_second *x = a, *y = b;
    int order = by_time_and_channel(a, b);
    return order                      ? order
           : x->n_steps != y->n_steps ? y->n_steps - x->n_steps
                                      : strcmp(x->path, y->path);
}

static void drop_copies(rv_vcs_catalogue *catalogue, rv_notes *notes)
{
    rv_vcs_second *seconds = catalogue->seconds;
    size_t n_kept = 1;
    for (size_t i = 1; i < catalogue->n_seconds; i++) {
        if (by_time_and_channel(&seconds[i], &seconds[n_kept - 1]) != 0)
            seconds[n_kept++] = seconds[i];
        else if (i == n_kept)
            rv_note(notes, RV_WARNING,
                    "%s and %s hold the same second of channel %d. Of any such copies, only the "
                    "longest is used.",
                    seconds[i - 1].path, seconds[i].path, seconds[i].channel);
    }
    catalogue->n_seconds = n_kept;
}

rv_status rv_vcs_catalogue_read(rv_vcs_catalogue *catalogue, const rv_inputs *inputs,
                                rv_notes *notes, rv_error *err)
{
    *catalogue = (rv_vcs_catalogue){0};
    for (size_t i = 0; i < inputs->n_files; i++)
        RV_TRY(add_file(catalogue, &inputs->files[i], notes, err));
    if (catalogue->n_seconds > 0) {
        qsort(catalogue->seconds, catalogue->n_seconds, sizeof *catalogue->seconds,
              longest_copy_first);
        drop_copies(catalogue, notes);
    }
    return RV_OK;
}

const rv_vcs_second *rv_vcs_find(const rv_vcs_catalogue *catalogue, int64_t gps_s, int channel)
{
    rv_vcs_second key = {.gps_s = gps_s, .channel = channel};
    return bsearch(&key, catalogue->seconds, catalogue->n_seconds, sizeof key, by_time_and_channel);
}
