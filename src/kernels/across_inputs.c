#include "kernels/across_inputs.h"

#include "base/arith.h"
#include "kernels/staging.h"

#include <string.h>

enum {
    MAX_STEPS = 512,         /* in a panel: enough to hide the combine step, and still in a cache */
    MIN_MIRRORED_STEPS = 24, /* below this, multiplying is quicker than transposing */
    MAX_PLANES = 4,
    PREFETCH_ROWS = 16,
    MIN_FOLDED_ROWS = 128, /* of a cell, to pay for adding up the folds */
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
    STAGED_BYTES = (RV_STAGING_BYTES + 63) / 64 * 64,
};

typedef struct {
    const rv_multiply *job;
    const rv_matrix_steps *steps;
    size_t n_groups;
    rv_staging staging;

    uint8_t *panels;
    uint32_t *products;
    uint32_t *row_re, *row_im, *column_re, *column_im;
    double *gains, *units;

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
    workspace w = {job, steps, n_groups, .products = job->scratch};
    w.row_re = w.products + 4 * n_groups * RV_TILE_SUMS;
    w.row_im = w.row_re + n_lanes;
    w.column_re = w.row_im + n_lanes;
    w.column_im = w.column_re + n_lanes;
    w.gains = (double *)(void *)(w.column_im + n_lanes);
    w.units = w.gains + 2 * n_lanes;
    uint8_t *staged = (uint8_t *)(w.units + n_lanes);
    w.panels = staged + n_groups * STAGED_BYTES;
    memset(w.row_re, 0, n_groups * (TERM_BYTES + GAIN_BYTES));
    if (in->type != RV_F32)
        w.staging = rv_staging_in(staged, in, steps);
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
    const uint8_t *rows[4 * MAX_STEPS + PREFETCH_ROWS];
    row_cursor at = *cursor;
    for (int row = 0; row < n_rows; row++)
        rows[row] = in->data + next_row(in, &at);
    *cursor = at;
    for (int row = n_rows; row < n_rows + PREFETCH_ROWS; row++)
        rows[row] = rows[n_rows - 1];
    for (int row = 0, fetched = 0; row < n_rows; row += 4) {
        for (; fetched < RV_MIN(row + PREFETCH_ROWS, n_rows); fetched++)
            rv_prefetch_row(&w->staging, rows[fetched]);
        memcpy(turn.rows, rows + row, sizeof turn.rows);
        rv_stage_rows(&w->staging, turn.rows, n_rows - row);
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
                .is_symmetric = p >= 2,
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
    int max_rows = w->steps->planes == RV_THREE_WORDS ? RV_MAX_WORD_ROWS : 4 * MAX_STEPS;
    int64_t batch = 4 * rv_ceil_div(n_rows, 4 * rv_ceil_div(n_rows, max_rows));

    for (int64_t row = 0; row < n_rows; row += batch) {
        fill_panels(w, &cursor, (int)RV_MIN(batch, n_rows - row));
        find_offset_terms(w);
        if (has_gains(w))
            set_gains(w, first_chan);
        multiply_panels(w, sums, accumulate || row > 0);
    }
}

static void add_cells(const rv_multiply *job, const rv_matrix_steps *steps)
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

/* Adds the squares on the diagonal of `tile` to the first of them in `sums`. */
static void add_folds(const rv_multiply *job, int chan, int n_folds, const double *tile,
                      double *sums, bool accumulate)
{
    const size_t n = (size_t)job->in.n_inputs;
    const double *gains = job->gains ? job->gains + 2 * (size_t)chan * n : NULL;
    if (!accumulate)
        memset(sums, 0, 2 * sizeof *sums * RV_TILE_SUMS);
    for (size_t a = 0; a < n; a++) {
        for (size_t b = 0, at = 2 * a * RV_TILE; b <= a; b++, at += 2) {
            double re = 0, im = 0;
            for (size_t f = 0; f < (size_t)n_folds; f++) {
                re += tile[at + 2 * f * n * (RV_TILE + 1)];
                im += tile[at + 2 * f * n * (RV_TILE + 1) + 1];
            }
            if (gains)
                rv_apply_gains(&re, &im, gains + 2 * a, gains + 2 * b);
            sums[at] += re;
            sums[at + 1] += im;
        }
    }
}

/* Few inputs fill a group's lanes with several times, as if those were more inputs. */
static void add_folded_cells(const rv_multiply *job, const rv_matrix_steps *steps, int n_folds)
{
    const rv_samples *in = &job->in;
    _Alignas(64) double tile[2 * RV_TILE_SUMS] = {0};
    size_t offsets[RV_TILE];
    rv_multiply folded = {*in, .scratch = job->scratch};
    folded.in.offsets = offsets;
    folded.in.n_inputs *= n_folds;
    folded.in.n_times /= n_folds;
    folded.in.time_stride *= (size_t)n_folds;
    for (int i = 0; i < folded.in.n_inputs; i++)
        offsets[i] = in->offsets[i % in->n_inputs] + (size_t)(i / in->n_inputs) * in->time_stride;

    workspace w = lay_out(&folded, steps);
    for (int chan = 0, count = job->gains ? 1 : job->average; chan < in->n_chans; chan += count) {
        add_cell(&w, chan, RV_MIN(count, in->n_chans - chan), tile, false);
        add_folds(job, chan, n_folds, tile,
                  job->sums + 2 * (size_t)(chan / job->average) * RV_TILE_SUMS,
                  job->accumulate || chan % job->average != 0);
    }
}

void rv_across_inputs(const rv_multiply *job, const rv_matrix_steps *steps)
{
    rv_multiply rest = *job;
    const int n_folds = RV_TILE / job->in.n_inputs, n_times = job->in.n_times;
    if (n_folds > 1 && job->in.type != RV_F32 && n_times >= n_folds &&
        (int64_t)n_times * (job->gains ? 1 : job->average) >= MIN_FOLDED_ROWS) {
        add_folded_cells(job, steps, n_folds);
        rest.in.n_times = n_times % n_folds;
        rest.in.data += (size_t)(n_times - rest.in.n_times) * job->in.time_stride;
        rest.accumulate = true;
    }
    if (rest.in.n_times > 0)
        add_cells(&rest, steps);
}
