#include "formats/spead/store.h"

#include "base/arith.h"

#include <string.h>

enum { LINE = 64, SAMPLE = RV_HEAP_SAMPLE_BYTES, LINE_SAMPLES = LINE / SAMPLE };

typedef uint32_t quad __attribute__((vector_size(16)));

static size_t whole_lines(size_t bytes)
{
    return (bytes + LINE - 1) / LINE * LINE;
}

/* An odd number of cache lines, so that the heaps of a corner turn fall into different sets. */
static size_t heap_stride(const rv_heap_layout *layout)
{
    return whole_lines(layout->heap_bytes) | LINE;
}

static size_t count_heaps(const rv_heap_layout *layout, int n_streams, int64_t n_times)
{
    return (size_t)(n_times * n_streams * layout->n_columns);
}

size_t rv_store_bytes(const rv_heap_layout *layout, int n_streams, int64_t n_times)
{
    size_t n_heaps = count_heaps(layout, n_streams, n_times), stride = heap_stride(layout);
    return n_heaps * (stride + stride / 8 + sizeof(rv_heap_fill));
}

rv_store rv_store_in(void *memory, const rv_heap_layout *layout, int n_streams, int64_t n_times)
{
    size_t n_heaps = count_heaps(layout, n_streams, n_times), stride = heap_stride(layout);
    rv_store store = {layout, n_streams, stride, stride / 64, .data = memory};
    store.marks = (uint64_t *)(void *)(store.data + n_heaps * stride);
    store.fills = (rv_heap_fill *)(void *)(store.marks + n_heaps * store.mark_words);
    memset(store.fills, 0, n_heaps * sizeof *store.fills);
    return store;
}

void rv_store_empty_time(const rv_store *store, int64_t time)
{
    memset(store->fills + rv_store_index(store, time, 0, 0), 0,
           count_heaps(store->layout, store->n_streams, 1) * sizeof *store->fills);
}

/* Marks bytes [first, end), and counts those that were not marked. */
static uint32_t mark(uint64_t *marks, uint32_t first, uint32_t end)
{
    uint32_t n_new = 0;
    while (first < end) {
        uint32_t n = RV_MIN(end - first, 64 - first % 64);
        uint64_t bits = UINT64_MAX >> (64 - n) << first % 64, old = marks[first / 64] & bits;
        n_new += old ? n - (uint32_t)__builtin_popcountll(old) : n;
        marks[first / 64] |= bits;
        first += n;
    }
    return n_new;
}

static uint64_t *scatter(const rv_store *store, size_t heap)
{
    rv_heap_fill *fill = &store->fills[heap];
    uint64_t *marks = store->marks + heap * store->mark_words;
    if (!fill->scattered) {
        memset(marks, 0, store->mark_words * sizeof *marks);
        mark(marks, 0, fill->n_bytes);
        fill->scattered = true;
    }
    return marks;
}

uint32_t rv_store_put(const rv_store *store, size_t heap, const rv_piece *piece)
{
    rv_heap_fill *fill = &store->fills[heap];
    uint32_t n_new = !fill->scattered && piece->offset == fill->n_bytes
                         ? piece->length
                         : mark(scatter(store, heap), piece->offset, piece->offset + piece->length);
    fill->n_bytes += n_new;
    if (n_new && store->data)
        memcpy(store->data + heap * store->heap_stride + piece->offset, piece->bytes,
               piece->length);
    return n_new;
}

size_t rv_store_block_bytes(const rv_heap_layout *layout, int n_streams, int64_t n_samples)
{
    return whole_lines(count_heaps(layout, n_streams, n_samples) * (size_t)layout->heap_chans *
                       SAMPLE);
}

void rv_store_shape_block(const rv_store *store, int first_stream, rv_block *block)
{
    block->first_bit = 0;
    block->position_bits = 16;
    block->time_bits = (size_t)store->layout->n_columns * 8 * SAMPLE;
    block->chan_bits = (size_t)block->n_samples * block->time_bits;
    block->first_band = first_stream;
    block->empty = false;
}

/* The first sample in [from, end) that has, or has not, all of its bytes; or `end`. */
static int64_t next_sample(const uint64_t *marks, int64_t from, int64_t end, bool whole)
{
    for (; from < end; from = (from | 15) + 1) {
        uint64_t bits = marks[from / 16];
        bits &= bits >> 2;
        bits &= bits >> 1;
        bits = ((whole ? bits : ~bits) & 0x1111111111111111) >> from % 16 * SAMPLE;
        if (bits)
            return RV_MIN(from + __builtin_ctzll(bits) / SAMPLE, end);
    }
    return end;
}

/* Zeroes and records what a heap lacks. `loss` is that of all of it that the block holds. */
static rv_status lose(const rv_store *store, size_t heap, rv_loss loss, int64_t at, rv_block *block,
                      rv_error *err)
{
    uint8_t *data = store->data + heap * store->heap_stride;
    if (store->fills[heap].n_bytes == 0) {
        memset(data, 0, store->layout->heap_bytes);
        return rv_block_add_loss(block, loss, err);
    }
    const uint64_t *marks = scatter(store, heap);
    for (int chan = loss.first_chan; chan < loss.end_chan; chan++) {
        int64_t shift = (int64_t)(chan - loss.first_chan) * store->layout->heap_samples - at;
        int64_t first = loss.samples.first + shift, end = loss.samples.end + shift;
        while ((first = next_sample(marks, first, end, false)) < end) {
            int64_t stop = next_sample(marks, first, end, true);
            memset(data + first * SAMPLE, 0, (size_t)(stop - first) * SAMPLE);
            rv_loss part = {loss.group, chan, chan + 1, loss.cause, {first - shift, stop - shift}};
            RV_TRY(rv_block_add_loss(block, part, err));
            first = stop;
        }
    }
    return RV_OK;
}

/* Four samples of each of four heaps become four rows. */
static inline void turn_square(const uint8_t *in, size_t in_stride, uint8_t *out, size_t out_stride)
{
    quad v[4];
    for (size_t i = 0; i < 4; i++)
        memcpy(&v[i], in + i * in_stride, sizeof *v);
    for (int pass = 0; pass < 2; pass++) {
        quad a = v[0], b = v[1], c = v[2], d = v[3];
        v[0] = (quad){a[0], c[0], a[1], c[1]};
        v[1] = (quad){a[2], c[2], a[3], c[3]};
        v[2] = (quad){b[0], d[0], b[1], d[1]};
        v[3] = (quad){b[2], d[2], b[3], d[3]};
    }
    for (size_t i = 0; i < 4; i++)
        memcpy(out + i * out_stride, &v[i], sizeof *v);
}

static void turn_pair(const uint8_t *in, size_t in_stride, uint8_t *restrict out, size_t n_samples)
{
    for (size_t at = 0; at < n_samples * SAMPLE; at += SAMPLE) {
        memcpy(out + 2 * at, in + at, SAMPLE);
        memcpy(out + 2 * at + SAMPLE, in + in_stride + at, SAMPLE);
    }
}

/* Writes whole rows in order. The lines that it reads, one of each heap, stay in cache. */
static void turn_chan(const uint8_t *in, size_t in_stride, uint8_t *out, size_t n_columns,
                      size_t n_samples)
{
    size_t row = n_columns * SAMPLE, n_square = n_samples / 4 * 4;
    if (n_columns == 2) {
        turn_pair(in, in_stride, out, n_samples);
        return;
    }
    for (size_t t = 0; t < n_square; t += 4) {
        const uint8_t *ahead = in + t / 4 % 4 * in_stride + t * SAMPLE + LINE;
        for (size_t c = 0; c + 4 <= n_columns; c += 4) {
            __builtin_prefetch(ahead + c * in_stride);
            __builtin_prefetch(out + (t + LINE_SAMPLES) * row + 4 * c * SAMPLE, 1);
            turn_square(in + c * in_stride + t * SAMPLE, in_stride, out + t * row + c * SAMPLE,
                        row);
        }
    }
    for (size_t c = 0; c < n_columns; c++)
        for (size_t t = c < n_columns / 4 * 4 ? n_square : 0; t < n_samples; t++)
            memcpy(out + t * row + c * SAMPLE, in + c * in_stride + t * SAMPLE, SAMPLE);
}

rv_status rv_store_turn(const rv_store *store, int64_t time, int64_t at, rv_block *block,
                        rv_error *err)
{
    const rv_heap_layout *l = store->layout;
    rv_span samples = {RV_MAX(at, 0), RV_MIN(at + l->heap_samples, block->n_samples)};
    for (int stream = 0; stream < store->n_streams; stream++) {
        size_t heap = rv_store_index(store, time, stream, 0);
        int first_chan = stream * l->heap_chans;
        for (int column = 0; column < l->n_columns; column++) {
            rv_loss loss = {l->antenna_of[column], first_chan, first_chan + l->heap_chans,
                            RV_LOST_MISSING_PACKET, samples};
            if (store->fills[heap + (size_t)column].n_bytes < l->heap_bytes)
                RV_TRY(lose(store, heap + (size_t)column, loss, at, block, err));
        }
        for (int64_t chan = 0; chan < l->heap_chans; chan++)
            turn_chan(store->data + heap * store->heap_stride +
                          (chan * l->heap_samples + samples.first - at) * SAMPLE,
                      store->heap_stride,
                      block->data + ((size_t)(first_chan + chan) * block->chan_bits +
                                     (size_t)samples.first * block->time_bits) /
                                        8,
                      (size_t)l->n_columns, (size_t)(samples.end - samples.first));
    }
    return RV_OK;
}
