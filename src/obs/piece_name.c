#include "obs/piece_name.h"

#include "base/arith.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NUMBER_DIGITS = 5, BEAM_DIGITS = 3 };

rv_label rv_piece_mark_label(rv_piece_mark mark)
{
    rv_label label = {""};
    if (mark.n_shards > 0)
        rv_append(label.text, sizeof label.text, "_%0*dof%d",
                  snprintf(NULL, 0, "%d", mark.n_shards), mark.shard, mark.n_shards);
    if (mark.number >= 0)
        rv_append(label.text, sizeof label.text, "_%0*" PRId64, NUMBER_DIGITS, mark.number);
    return label;
}

/* Where a text that ends at `end` has `lead` and then at least `least` digits, or NULL. */
static const char *before_digits(const char *start, const char *end, const char *lead, int least)
{
    const char *at = end;
    ptrdiff_t length = (ptrdiff_t)strlen(lead);
    while (at && at > start && isdigit((unsigned char)at[-1]))
        at--;
    return at && end - at >= least && at - start >= length &&
                   memcmp(at - length, lead, (size_t)length) == 0
               ? at - length
               : NULL;
}

static int number_at(const char *digits)
{
    return (int)rv_clamp(strtoll(digits, NULL, 10), 0, INT32_MAX);
}

const char *rv_find_piece_mark(const char *start, const char *end, rv_piece_mark *mark)
{
    const char *number = before_digits(start, end, "_", NUMBER_DIGITS);
    end = number ? number : end;
    const char *count = before_digits(start, end, "of", 1),
               *shard = before_digits(start, count, "_", 1);
    *mark = (rv_piece_mark){.number = number ? number_at(number + 1) : -1};
    if (shard) {
        mark->shard = number_at(shard + 1);
        mark->n_shards = number_at(count + 2);
    }
    return shard ? shard : end;
}

const char *rv_find_file_ending(const char *start, const char *end)
{
    const char *at = end - start > 5 && memcmp(end - 5, "_last", 5) == 0 ? end - 5 : end;
    const char *dash = before_digits(start, at, "-", 1);
    at = before_digits(start, dash ? dash : at, "_ch", 1);
    at = at ? at : before_digits(start, end, "_beam", BEAM_DIGITS);
    return at ? at : end;
}

const char *rv_find_extension(const char *path)
{
    const char *name = rv_base_name(path), *dot = strrchr(name, '.');
    return dot && dot > name ? dot : name + strlen(name);
}

char *rv_piece_path(const char *path, bool is_folder, const char *ending)
{
    const char *end = path + strlen(path);
    while (is_folder && end > path + 1 && end[-1] == '/')
        end--;
    const char *dot = is_folder ? end : rv_find_extension(path);
    return rv_format("%.*s%s%.*s", (int)(dot - path), path, ending, (int)(end - dot), dot);
}
