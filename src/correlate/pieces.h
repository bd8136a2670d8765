/* A sink for live input, which rolls visibilities into finished files of another format.
 *
 * A format must know how many integrations a file has, and the last piece's count shows only at
 * the end. So tiles wait in a nameless file beside the output until their piece is whole. */
#ifndef RV_CORRELATE_PIECES_H
#define RV_CORRELATE_PIECES_H

#include "obs/sink.h"

/* Whether the first piece could be created. */
rv_status rv_pieces_check(const char *path, double split_s, bool overwrite, rv_error *err);

/* Tiles must each be one integration of all channels. With `split_s` at 0 there is one piece, under
 * the output's own name; otherwise out.uvh5 gives out_00000.uvh5 and so on. `paths` lists the
 * pieces that are finished. Sets `*out` even on failure. */
rv_status rv_pieces_plan(rv_sink **out, const rv_output *output, const rv_output_format *format,
                         double split_s, rv_notes *notes, rv_error *err);

#endif
