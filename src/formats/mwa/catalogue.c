#include "formats/mwa/catalogue.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/mwa/mwa.h"
#include "formats/mwa/tar.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* The tar that others of its size are presumed to be like. */
typedef struct {
    bool is_wanted;
    int64_t size;
    rv_tar_listing listing;
} usual_tar;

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

static int count_steps(const rv_tar_member *member, const rv_input_file *file)
{
    return (int)(rv_clamp(file->size - member->offset, 0, RV_MIN(member->size, RV_VCS_FILE_BYTES)) /
                 RV_VCS_STEP_BYTES);
}

/* A .dat file is its own only member. */
static rv_status add_second(rv_vcs_catalogue *catalogue, const rv_tar_member *member,
                            const rv_input_file *file, bool is_presumed, rv_error *err)
{
    const char *path = file->path;
    rv_mwa_name name = member->name;
    int64_t size = member->size;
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
    catalogue->seconds[catalogue->n_seconds++] = (rv_vcs_second){name.gps_s,
                                                                 name.channel,
                                                                 count_steps(member, file),
                                                                 path,
                                                                 is_presumed ? -1 : member->offset,
                                                                 file};
    return RV_OK;
}

static rv_status add_members(rv_vcs_catalogue *catalogue, const rv_tar_listing *listing,
                             const rv_input_file *file, rv_notes *notes, rv_error *err)
{
    for (size_t i = 0; i < listing->n_members; i++)
        RV_TRY(add_second(catalogue, &listing->members[i], file, false, err));
    if (listing->is_cut) {
        catalogue->cut_archive = file->path;
        rv_note(notes, RV_WARNING, "%s: cut short or damaged after %zu channels; the rest is lost.",
                file->path, listing->n_members);
    }
    return RV_OK;
}

static rv_status presume_members(rv_vcs_catalogue *catalogue, const rv_tar_listing *usual,
                                 const rv_input_file *file, rv_mwa_name name, rv_error *err)
{
    catalogue->n_usual_members = usual->n_members;
    for (size_t i = 0; i < usual->n_members; i++) {
        rv_tar_member member = usual->members[i];
        name.channel = member.name.channel;
        member.name = name;
        RV_TRY(add_second(catalogue, &member, file, true, err));
    }
    return RV_OK;
}

static bool suits_its_name(const rv_tar_listing *listing, rv_mwa_name name)
{
    bool suits = !listing->is_cut;
    for (const rv_tar_member *m = listing->members; m < listing->members + listing->n_members; m++)
        suits &= m->name.obsid == name.obsid && m->name.gps_s == name.gps_s;
    return suits;
}

static rv_status add_tar(rv_vcs_catalogue *catalogue, const rv_input_file *file, usual_tar *usual,
                         rv_notes *notes, rv_error *err)
{
    rv_mwa_name name = rv_mwa_parse_name(file->path);
    rv_tar_listing listing = {0};
    rv_fact fact = rv_fact_about("tar members", file);
    bool is_known = rv_fact_recall(&fact);
    if (!is_known && file->size == usual->size)
        return presume_members(catalogue, &usual->listing, file, name, err);
    rv_status st = is_known ? RV_OK : rv_tar_list(&listing, file, err);
    if (st == RV_OK)
        st = rv_tar_code(&fact, &listing, err);
    if (st == RV_OK)
        st = add_members(catalogue, &listing, file, notes, err);
    if (st == RV_OK && usual->is_wanted && suits_its_name(&listing, name))
        *usual = (usual_tar){false, file->size, listing};
    else
        free(listing.members);
    return st;
}

static rv_status add_file(rv_vcs_catalogue *catalogue, rv_input_file *file, usual_tar *usual,
                          rv_notes *notes, rv_error *err)
{
    rv_mwa_name name = rv_mwa_parse_name(file->path);
    catalogue->n_files += name.kind == RV_MWA_DAT || name.kind == RV_MWA_TAR;
    switch (name.kind) {
    case RV_MWA_DAT:
        if (access(file->path, R_OK) != 0 && errno == EACCES)
            return rv_fail(err, RV_INPUT, "%s: cannot read: %m. Check its permissions.",
                           file->path);
        return add_second(catalogue, &(rv_tar_member){name, 0, file->size}, file, false, err);
    case RV_MWA_TAR:
        if (file->size > 0)
            return add_tar(catalogue, file, usual, notes, err);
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
    usual_tar usual = {.is_wanted = rv_may_presume(inputs)};
    rv_status st = RV_OK;
    for (size_t i = 0; st == RV_OK && i < inputs->n_files; i++)
        st = add_file(catalogue, &inputs->files[i], &usual, notes, err);
    free(usual.listing.members);
    RV_TRY(st);
    if (catalogue->n_seconds > 0) {
        qsort(catalogue->seconds, catalogue->n_seconds, sizeof *catalogue->seconds,
              longest_copy_first);
        drop_copies(catalogue, notes);
    }
    return RV_OK;
}

rv_vcs_second *rv_vcs_find(const rv_vcs_catalogue *catalogue, int64_t gps_s, int channel)
{
    rv_vcs_second key = {.gps_s = gps_s, .channel = channel};
    return bsearch(&key, catalogue->seconds, catalogue->n_seconds, sizeof key, by_time_and_channel);
}

rv_status rv_vcs_confirm(const rv_vcs_catalogue *catalogue, const rv_vcs_second *second,
                         rv_error *err)
{
    rv_tar_listing listing = {0};
    rv_status st = rv_tar_list(&listing, second->tar, err);
    bool is_usual = st == RV_OK && listing.n_members == catalogue->n_usual_members &&
                    suits_its_name(&listing, rv_mwa_parse_name(second->path));
    for (size_t i = 0; is_usual && i < listing.n_members; i++) {
        const rv_tar_member *member = &listing.members[i];
        rv_vcs_second *held = rv_vcs_find(catalogue, second->gps_s, member->name.channel);
        int n_steps = count_steps(member, second->tar);
        is_usual = held &&
                   (held->tar == second->tar ? held->n_steps == n_steps : held->n_steps >= n_steps);
        int64_t unknown = -1;
        if (is_usual && held->tar == second->tar)
            atomic_compare_exchange_strong(&held->offset, &unknown, member->offset);
    }
    free(listing.members);
    RV_TRY(st);
    if (is_usual && second->offset >= 0)
        return RV_OK;
    return rv_fail(err, RV_INPUT,
                   "%s: it does not hold what its name and size suggest. Run the job once with "
                   "--dry-run --save-plan, which looks into every file.",
                   second->path);
}
