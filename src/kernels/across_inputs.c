#include "kernels/across_inputs.h"

#include "base/arith.h"

#include <string.h>

enum {
    MAX_STEPS = RV_MAX_WORD_ROWS /
                2, /* in a panel: long enough to hide the combine step, and fits a cache */
    MIN_MIRRORED_STEPS = 24, /* below this, multiplying is quicker than transposing */
    MAX_PLANES = 4,
    PREFETCH_ROWS = 16,
    CACHE_LINE = 64,
};

enum { A, B, SUM, A_OFFSET = 2, B_OFFSET };

/* For each rv_planes, the (row, column) planes of each product. */
static const struct {
    int n_products, steps_per_turn;
    int planes[4][2];
} recipes[] = {
    [RV_THREE_BYTES] = {3, 1, {{B, A}, {A, B}, {SUM, SUM}}},
    [RV_THREE_OFFSET] = {3, 1, {{B, A}, {A, B}, {SUM, SUM}}},
    [RV_THREE_WORDS] = {3, 2, {{B, A}, {A, B}, {SUM, SUM}}},
    [RV_FOUR_BYTES] = {4, 1, {{B, A}, {A, B}, {A, A}, {B, B}}},
    [RV_FOUR_OFFSET] = {4, 1, {{B, A_OFFSET}, {A, B_OFFSET}, {A, A_OFFSET}, {B, B_OFFSET}}},
};

/* The scratch memory, which is this much for each group of inputs. */
enum {
    PANEL_BYTES = MAX_PLANES * (MAX_STEPS + 1) * RV_STEP_BYTES,
    PRODUCT_BYTES = 4 * RV_TILE_SUMS * 4,
    TERM_BYTES = 4 * RV_TILE * 4,
    GAIN_BYTES = 3 * RV_TILE * 8,
    STAGED_BYTES = 4 * RV_TILE * 2,
};

typedef struct {
    const rv_multiply *job;
    const rv_matrix_steps *steps;
    size_t n_groups, sample_bytes;
    bool adjacent; /* the inputs of a row lie side by side, in order */

    uint8_t *panels;
    uint32_t *products;
    uint32_t *row_re, *row_im, *column_re, *column_im;
    double *gains, *units;
    uint8_t *staged;

    int n_steps;
    size_t group_stride, plane_stride;
} workspace;

/* Walks the rows of a cell, channel fastest. */
typedef struct {
    size_t offset;
    int chan, n_chans;
} row_cursor;

size_t rv_across_inputs_scratch_bytes(int n_inputs)
{
    return (size_t)rv_ceil_div(n_inputs, RV_TILE) *
           (PANEL_BYTES + PRODUCT_BYTES + TERM_BYTES + GAIN_BYTES + STAGED_BYTES);
}

static workspace lay_out(const rv_multiply *job, const rv_matrix_steps *steps)
{
    const rv_samples *in = &job->in;
    size_t n_groups = (size_t)rv_ceil_div(in->n_inputs, RV_TILE), n_lanes = n_groups * RV_TILE;
    workspace w = {job, steps, n_groups, rv_sample_bytes(in->type), .adjacent = true};
    for (size_t i = 0; i < (size_t)in->n_inputs; i++)
        w.adjacent &= in->offsets[i] == in->offsets[0] + i * w.sample_bytes;

    w.products = job->scratch;
    w.row_re = w.products + 4 * n_groups * RV_TILE_SUMS;
    w.row_im = w.row_re + n_lanes;
    w.column_re = w.row_im + n_lanes;
    w.column_im = w.column_re + n_lanes;
    w.gains = (double *)(void *)(w.column_im + n_lanes);
    w.units = w.gains + 2 * n_lanes;
    w.staged = (uint8_t *)(w.units + n_lanes);
    w.panels = w.staged + n_groups * STAGED_BYTES;
    memset(w.row_re, 0, n_groups * (TERM_BYTES + GAIN_BYTES));
    memset(w.staged, in->flip, n_groups * STAGED_BYTES);
    return w;
}

static size_t next_row(const rv_samples *in, row_cursor *cursor)
{
    size_t offset = cursor->offset + (size_t)cursor->chan * in->chan_stride;
    if (++cursor->chan == cursor->n_chans) {
        cursor->chan = 0;
        cursor->offset += in->time_stride;
    }
    return offset;
}

/* A row as whole groups of adjacent inputs: in place if it is one already. NULL gives zeros. */
static const uint8_t *stage_row(const workspace *w, const uint8_t *row, size_t slot)
{
    const rv_samples *in = &w->job->in;
    size_t n_inputs = (size_t)in->n_inputs;
    if (row && w->adjacent && n_inputs % RV_TILE == 0)
        return row + in->offsets[0];

    uint8_t *staged = w->staged + slot * w->n_groups * RV_TILE * w->sample_bytes;
    if (!row)
        memset(staged, in->flip, n_inputs * w->sample_bytes);
    else if (w->adjacent)
        memcpy(staged, row + in->offsets[0], n_inputs * w->sample_bytes);
    else if (w->sample_bytes == 1)
        for (size_t i = 0; i < n_inputs; i++)
            staged[i] = row[in->offsets[i]];
    else
        for (size_t i = 0; i < n_inputs; i++)
            memcpy(staged + 2 * i, row + in->offsets[i], 2);
    return staged;
}

static void prefetch_row(const workspace *w, const uint8_t *row)
{
    const rv_samples *in = &w->job->in;
    for (size_t i = 0; i < (size_t)in->n_inputs; i += CACHE_LINE / w->sample_bytes)
        __builtin_prefetch(row + in->offsets[i]);
}

static void fill_panels(workspace *w, row_cursor *cursor, int n_rows)
{
    const rv_samples *in = &w->job->in;
    int steps_per_turn = recipes[w->steps->planes].steps_per_turn;
    w->n_steps = (int)rv_ceil_div(n_rows, 4) * steps_per_turn;
    /* An odd number of cache lines, so that the groups fall into different cache sets. */
    w->group_stride = (size_t)(w->n_steps | 1) * RV_STEP_BYTES;
    w->plane_stride = w->n_groups * w->group_stride;

    if (in->type == RV_F32) {
        w->steps->turn_floats(&(rv_float_turn){in, cursor->offset, cursor->chan, cursor->n_chans,
                                               n_rows, w->panels, w->group_stride, w->plane_stride,
                                               w->units});
        cursor->offset += (size_t)((cursor->chan + n_rows) / cursor->n_chans) * in->time_stride;
        cursor->chan = (cursor->chan + n_rows) % cursor->n_chans;
        return;
    }
    rv_turn turn = {.n_groups = (int)w->n_groups,
                    .flip = in->flip,
                    .out = w->panels,
                    .group_stride = w->group_stride,
                    .plane_stride = w->plane_stride};
    row_cursor ahead = *cursor;
    for (int row = 0, fetched = 0; row < n_rows; row += 4) {
        for (; fetched < RV_MIN(row + PREFETCH_ROWS, n_rows); fetched++)
            prefetch_row(w, in->data + next_row(in, &ahead));
        for (int i = 0; i < 4; i++)
            turn.rows[i] =
                stage_row(w, row + i < n_rows ? in->data + next_row(in, cursor) : NULL, (size_t)i);
        w->steps->turn(&turn);
        turn.out += (size_t)steps_per_turn * RV_STEP_BYTES;
    }
}

static const uint8_t *panel(const workspace *w, int plane, size_t group)
{
    return w->panels + (size_t)plane * w->plane_stride + group * w->group_stride;
}

/* What to add to each row and column of the products to take the offsets back out. */
static void find_offset_terms(const workspace *w)
{
    rv_planes planes = w->steps->planes;
    if (planes != RV_THREE_OFFSET && planes != RV_FOUR_OFFSET)
        return;
    for (size_t group = 0; group < w->n_groups; group++) {
        uint32_t a[RV_TILE], b[RV_TILE];
        w->steps->sum(panel(w, A, group), w->n_steps, a);
        w->steps->sum(panel(w, B, group), w->n_steps, b);
        for (size_t i = 0, input = group * RV_TILE; i < RV_TILE; i++, input++) {
            if (planes == RV_THREE_OFFSET) {
                w->row_re[input] = w->column_re[input] =
                    64 * 4 * (uint32_t)w->n_steps - 8 * (a[i] + b[i]);
                w->row_im[input] = 8 * (a[i] - b[i]);
                w->column_im[input] = 8 * (b[i] - a[i]);
            } else {
                w->row_re[input] = 0 - 128 * (a[i] + b[i]);
                w->row_im[input] = 128 * (a[i] - b[i]);
            }
        }
    }
}

static void transpose(const uint32_t *restrict tile, uint32_t *restrict out)
{
    for (size_t row = 0; row < RV_TILE; row++)
        for (size_t column = 0; column < RV_TILE; column++)
            out[row * RV_TILE + column] = tile[column * RV_TILE + row];
}

static bool has_gains(const workspace *w)
{
    return w->job->gains || w->job->in.type == RV_F32;
}

/* The job's gains for one channel, times the units that floats were rounded to. */
static void set_gains(const workspace *w, int chan)
{
    size_t n_inputs = (size_t)w->job->in.n_inputs;
    const double *given = w->job->gains ? w->job->gains + 2 * (size_t)chan * n_inputs : NULL;
    for (size_t i = 0; i < n_inputs; i++) {
        double unit = w->job->in.type == RV_F32 ? w->units[i] : 1;
        double *gain = w->gains + i / RV_TILE * 2 * RV_TILE + i % RV_TILE;
        gain[0] = given ? unit * given[2 * i] : unit;
        gain[RV_TILE] = given ? unit * given[2 * i + 1] : 0;
    }
}

static void multiply_panels(const workspace *w, double *sums, bool accumulate)
{
    int n_products = recipes[w->steps->planes].n_products;
    /* On the diagonal, the second product is the first transposed, unless one side is offset. */
    bool mirrors_diagonal = w->steps->planes != RV_FOUR_OFFSET && w->n_steps >= MIN_MIRRORED_STEPS;
    for (size_t group = 0; group < w->n_groups; group++) {
        size_t first = group * RV_TILE;
        rv_combine combine = {
            .n_tiles = (int)group + 1,
            .row_re = w->row_re + first,
            .row_im = w->row_im + first,
            .column_re = w->column_re,
            .column_im = w->column_im,
            .row_gains = has_gains(w) ? w->gains + 2 * first : NULL,
            .column_gains = w->gains,
            .sums = sums + 2 * (size_t)rv_triangle((int64_t)group) * RV_TILE_SUMS,
            .accumulate = accumulate,
        };
        for (int p = 0; p < n_products; p++) {
            const int *planes = recipes[w->steps->planes].planes[p];
            rv_strip strip = {
                .rows = panel(w, planes[0], group),
                .columns = panel(w, planes[1], 0),
                .group_stride = w->group_stride,
                .n_tiles = combine.n_tiles,
                .n_steps = w->n_steps,
                .summed_plane = planes[0] == SUM,
                .out = w->products + (size_t)p * w->n_groups * RV_TILE_SUMS,
            };
            bool mirrored = p == 1 && mirrors_diagonal;
            strip.n_tiles -= mirrored;
            w->steps->multiply(&strip);
            if (mirrored)
                transpose(combine.products[0] + group * RV_TILE_SUMS,
                          strip.out + group * RV_TILE_SUMS);
            combine.products[p] = strip.out;
        }
        w->steps->combine(&combine);
    }
}

static void add_cell(workspace *w, int first_chan, int n_chans, double *sums, bool accumulate)
{
    const rv_samples *in = &w->job->in;
    row_cursor cursor = {.offset = (size_t)first_chan * in->chan_stride, .n_chans = n_chans};
    int64_t n_rows = (int64_t)n_chans * in->n_times;
    int max_rows = 4 * MAX_STEPS / recipes[w->steps->planes].steps_per_turn;
    int64_t batch = 4 * rv_ceil_div(n_rows, 4 * rv_ceil_div(n_rows, max_rows));

    for (int64_t row = 0; row < n_rows; row += batch) {
        fill_panels(w, &cursor, (int)RV_MIN(batch, n_rows - row));
        find_offset_terms(w);
        if (has_gains(w))
            set_gains(w, first_chan);
        multiply_panels(w, sums, accumulate || row > 0);
    }
}

void rv_across_inputs(const rv_multiply *job, const rv_matrix_steps *steps)
{
    const rv_samples *in = &job->in;
    workspace w = lay_out(job, steps);
    int cell_chans = job->gains ? 1 : job->average;

    for (int chan = 0; chan < in->n_chans; chan += cell_chans) {
        double *sums =
            job->sums + 2 * (size_t)(chan / job->average) * rv_sums_chan_stride(job->shape);
        add_cell(&w, chan, RV_MIN(cell_chans, in->n_chans - chan), sums,
                 job->accumulate || chan % job->average != 0);
    }
}
