/* The names of a job's files. In out_03of16_00002_ch62-63.uvfits, "out" is the stem,
 * "_03of16_00002" marks the third piece of --shard 3/16, and "_ch62-63" one of that piece's files.
 */
#ifndef RV_OBS_PIECE_NAME_H
#define RV_OBS_PIECE_NAME_H

#include "base/units.h"

#define RV_BEAM_ENDING "_beam%03d"
#define RV_FIRST_BEAM_ENDING "_beam000"

typedef struct {
    int shard, n_shards; /* 0 without --shard */
    int64_t number;      /* -1 without --split */
} rv_piece_mark;

rv_label rv_piece_mark_label(rv_piece_mark mark);

/* These read the text from `start` to `end` backwards, and give `end` if it lacks what they look
 * for: where a piece's mark begins, and where the ending for some channels or a beam does. */
const char *rv_find_piece_mark(const char *start, const char *end, rv_piece_mark *mark);
const char *rv_find_file_ending(const char *start, const char *end);

/* Where the extension of a file's name begins, at its dot; or where the name ends. */
const char *rv_find_extension(const char *path);

/* A new name: `path` with `ending` put before its extension, or at its end if it is a folder's. */
char *rv_piece_path(const char *path, bool is_folder, const char *ending);

#endif
