#include "image/batch.h"

#include "base/arith.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE_POINTS = 2048, PREFETCH_POINTS = 16 };

static const uint32_t conjugated = 1u << 31;

static size_t tile_count(const rv_uv_plan *plan)
{
    size_t n_across = (size_t)plan->side / RV_UV_TILE;
    return n_across * n_across;
}

static size_t start_count(const rv_uv_plan *plan)
{
    return RV_MAX(tile_count(plan), (size_t)plan->n_planes) + 2;
}

size_t rv_batch_max_pieces(const rv_uv_plan *plan, size_t room)
{
    return RV_MIN(tile_count(plan), room) + room / PIECE_POINTS;
}

double rv_batch_bytes(const rv_uv_plan *plan, size_t room)
{
    return (double)(room * (2 * sizeof(rv_uv_point) + 3 * sizeof(uint32_t)) +
                    start_count(plan) * (sizeof(uint32_t) + sizeof(rv_uv_piece)) +
                    rv_batch_max_pieces(plan, room) *
                        (sizeof(rv_patch) + sizeof(rv_uv_piece) + sizeof(uint16_t)));
}

rv_status rv_batch_init(rv_batch *b, const rv_uv_plan *plan, size_t room, rv_error *err)
{
    size_t max_pieces = rv_batch_max_pieces(plan, room);
    rv_uv_plane *current = &b->current;
    *b = (rv_batch){.plan = plan, .room = room, .n_across = plan->side / RV_UV_TILE};
    b->given = rv_buffer_new(room * sizeof *b->given);
    b->sorted = rv_buffer_new(room * sizeof *b->sorted);
    b->tiles = rv_buffer_new(room * sizeof *b->tiles);
    b->order = rv_buffer_new(room * sizeof *b->order);
    b->spare = rv_buffer_new(room * sizeof *b->spare);
    b->starts = calloc(start_count(plan), sizeof *b->starts);
    b->reaching = calloc(tile_count(plan), sizeof *b->reaching);
    current->pieces = calloc(max_pieces, sizeof *current->pieces);
    current->tile_columns = calloc(max_pieces, sizeof *current->tile_columns);
    current->row_starts = calloc((size_t)b->n_across + 1, sizeof *current->row_starts);
    current->patches = rv_buffer_new(max_pieces * sizeof *current->patches);
    bool good = b->given && b->sorted && b->tiles && b->order && b->spare && b->starts &&
                b->reaching && current->pieces && current->tile_columns && current->row_starts &&
                current->patches;
    return good ? RV_OK : rv_out_of_memory(err);
}

/* Rounds what is below 2^51 without the call that rint() may be. */
static double nearest(double x)
{
    return (x + 0x1.8p52) - 0x1.8p52;
}

/* The first cell that a window reaches from its lower edge, and the point's offset. */
static int first_cell(double edge, float *offset)
{
    double first = nearest(edge + 0.5);
    *offset = (float)(2 * (first - edge) - 1);
    return (int)first;
}

/* The grid is periodic: `turns` is a fraction of its side. */
static unsigned wrapped_cell(const rv_uv_plan *plan, double turns, float *offset)
{
    int first =
        first_cell((turns - nearest(turns)) * plan->side - 0.5 * plan->window.support, offset);
    return (unsigned)(first < 0 ? first + plan->side : first);
}

/* A value at negative w goes in as its conjugate at -uvw, which halves the range of planes. */
void rv_batch_add(rv_batch *b, const rv_uv_value *values, size_t count)
{
    const rv_uv_plan plan = *b->plan;
    assert(b->count + count <= b->room);
    for (size_t i = 0; i < count; i++) {
        const rv_uv_value *value = &values[i];
        double sign = copysign(1, value->w), w = fabs(value->w), turns = w * plan.middle;
        rv_uv_point *p = &b->given[b->count + i];
        unsigned row = wrapped_cell(&plan, -sign * value->u * plan.scale_rad, &p->row_offset);
        unsigned column = wrapped_cell(&plan, sign * value->v * plan.scale_rad, &p->column_offset);
        p->plane = (uint16_t)first_cell(w * plan.planes_per_wavelength, &p->plane_offset);
        p->row = (uint8_t)(row % RV_UV_TILE);
        p->column = (uint8_t)(column % RV_UV_TILE);
        b->tiles[b->count + i] = (row / RV_UV_TILE * (unsigned)b->n_across + column / RV_UV_TILE) |
                                 (sign < 0 ? conjugated : 0);

        float sine, cosine, im = (float)sign * value->im;
        sincosf((float)(2 * M_PI * (turns - nearest(turns))), &sine, &cosine);
        p->re = value->re * cosine + im * sine;
        p->im = im * cosine - value->re * sine;
    }
    b->count += count;
}

/* Counts are kept two places on. Summing them, and then placing by starts[key + 1], leaves
 * starts[key] at the start of each key. */
static void sum_counts(uint32_t *starts, size_t n_keys)
{
    for (size_t key = 2; key <= n_keys; key++)
        starts[key] += starts[key - 1];
}

static void sort_by_plane(rv_batch *b)
{
    uint32_t *starts = memset(b->starts, 0, start_count(b->plan) * sizeof *starts);
    uint32_t *planes = b->order;
    for (size_t i = 0; i < b->count; i++)
        starts[(planes[i] = b->given[i].plane) + 2]++;
    sum_counts(starts, (size_t)b->plan->n_planes);
    for (size_t i = 0; i < b->count; i++)
        b->spare[starts[planes[i] + 1]++] = (uint32_t)i;
    b->first_plane = b->count ? b->given[b->spare[0]].plane : 0;
    b->end_plane = b->count ? b->given[b->spare[b->count - 1]].plane + b->plan->window.support : 0;
}

void rv_batch_sort(rv_batch *b, bool zeroed)
{
    size_t n_tiles = tile_count(b->plan);
    sort_by_plane(b);
    uint32_t *starts = memset(b->starts, 0, start_count(b->plan) * sizeof *starts);
    for (size_t i = 0; i < b->count; i++)
        starts[(b->tiles[i] & ~conjugated) + 2]++;
    sum_counts(starts, n_tiles);
    for (size_t i = 0; i < b->count; i++)
        b->order[starts[(b->tiles[b->spare[i]] & ~conjugated) + 1]++] = b->spare[i];

    for (size_t i = 0; i < b->count; i++) {
        if (i + PREFETCH_POINTS < b->count)
            __builtin_prefetch(&b->given[b->order[i + PREFETCH_POINTS]]);
        b->sorted[i] = b->given[b->order[i]];
        if (zeroed)
            b->sorted[i].re = b->sorted[i].im = 0;
    }
    for (size_t tile = 0; tile < n_tiles; tile++)
        b->reaching[tile] = (rv_uv_piece){starts[tile], 0};
}

/* The first point in [low, high) that starts beyond `plane`. */
static uint32_t first_beyond(const rv_uv_point *points, uint32_t low, uint32_t high, int plane)
{
    if (low == high || points[low].plane > plane)
        return low;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (points[middle].plane > plane)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void rv_batch_turn_to(rv_batch *b, int plane)
{
    rv_uv_plane *current = &b->current;
    uint32_t n = 0;
    for (int row = 0, tile = 0; row < b->n_across; row++) {
        for (int column = 0; column < b->n_across; column++, tile++) {
            rv_uv_piece *all = &b->reaching[tile];
            uint32_t end =
                first_beyond(b->sorted, all->first + all->count, b->starts[tile + 1], plane);
            all->first = first_beyond(b->sorted, all->first, end, plane - b->plan->window.support);
            all->count = end - all->first;
            for (uint32_t first = all->first; first < end; first += PIECE_POINTS, n++) {
                current->pieces[n] =
                    (rv_uv_piece){first, RV_MIN(end - first, (uint32_t)PIECE_POINTS)};
                current->tile_columns[n] = (uint16_t)column;
            }
        }
        current->row_starts[row + 1] = n;
    }
    current->plane = plane;
    current->n_pieces = n;
}

void rv_batch_values(const rv_batch *b, float *out)
{
    for (size_t i = 0; i < b->count; i++) {
        size_t place = b->order[i];
        const rv_uv_point *sum = &b->sorted[i], *turn = &b->given[place];
        float im = sum->im * turn->re - sum->re * turn->im;
        out[2 * place] = sum->re * turn->re + sum->im * turn->im;
        out[2 * place + 1] = b->tiles[place] & conjugated ? -im : im;
    }
}

void rv_batch_free(rv_batch *b)
{
    void *held[] = {b->given,
                    b->sorted,
                    b->tiles,
                    b->order,
                    b->spare,
                    b->starts,
                    b->reaching,
                    b->current.pieces,
                    b->current.tile_columns,
                    b->current.row_starts,
                    b->current.patches};
    for (int i = 0; i < RV_COUNT(held); i++)
        free(held[i]);
}
