/* VDIF: glance, open, describe, select and read. The input is a `choices`, and then one or two
 * files. */
#include "fuzz.h"

#include "base/arith.h"
#include "formats/formats.h"
#include "formats/vdif/glance.h"

#include <sys/stat.h>

enum { MAX_BLOCK_BYTES = 8 << 20, MAX_SPANS = 3 };

enum { PLAIN, CHUNKS, CHUNKS_WITH_A_GAP, MARK6, SPOILT_LONG_FILE, N_FORMS };

/* All zero is one file, taken as its headers say. `levels` also gives the form. */
typedef struct {
    uint8_t split, rate, bits, frame_chans, sampling, levels, nchan;
    uint8_t unused_antennas, skip, length;
} choices;

static void check_block(const rv_obs *obs, const rv_block *block, size_t bytes)
{
    int n_chans = obs->n_bands * obs->n_chans;
    assert(block->first_bit + (size_t)(obs->n_loss_groups - 1) * block->position_bits +
               (size_t)block->n_samples * block->time_bits <=
           8 * bytes);
    fuzz_check_losses(obs, block, n_chans);
}

/* Reads at both ends of the first few spans. */
static void read_blocks(const rv_source *source, const choices *c)
{
    const rv_obs *obs = &source->obs;
    rv_error err;
    for (int i = 0; i < 2 * RV_MIN(obs->n_spans, MAX_SPANS); i++) {
        rv_span span = obs->spans[i / 2];
        int64_t length = RV_MIN(1 + 13 * c->length, span.end - span.first);
        int64_t first = i % 2 ? span.end - length : RV_MIN(span.first + c->skip, span.end - length);
        size_t bytes = source->ops->block_bytes(source, length);
        if (bytes > MAX_BLOCK_BYTES)
            return;
        rv_block block = {.data = malloc(bytes)};
        assert(rv_source_read(source, 0, (rv_span){first, first + length}, &block, &err) == RV_OK);
        check_block(obs, &block, bytes);
        free(block.data);
        free(block.losses);
    }
}

static void use(rv_source *source, const choices *c)
{
    static rv_gap_list gaps;
    gaps.n_gaps = 0;
    json_t *facts = json_object();
    source->ops->describe(source, facts, &gaps);
    assert(json_object_get(facts, "vdif"));
    json_decref(facts);
    read_blocks(source, c); /* inspect reads without selecting, even if the rate is unknown */

    bool used[RV_MAX_INPUTS];
    rv_error err;
    for (int a = 0; a < source->obs.n_antennas; a++)
        used[a] = a == source->obs.n_antennas - 1 || !(c->unused_antennas >> a % 8 & 1);
    if (source->ops->select(source, used, &err) == RV_OK)
        read_blocks(source, c);
}

/* Deals blocks to two disks, and replaces one word of the first with the start of `data`. */
static void write_mark6(rv_inputs *inputs, const choices *c, const uint8_t *data, size_t size)
{
    uint32_t version = 1 + c->nchan % 2, length = 64 * (1 + c->split % 4);
    char directory[64];
    snprintf(directory, sizeof directory, "%s/d", fuzz_scratch());
    mkdir(directory, 0700);
    for (uint32_t disk = 0; disk < 2; disk++) {
        char *bytes;
        size_t n_bytes;
        FILE *file = open_memstream(&bytes, &n_bytes);
        fwrite((uint32_t[]){0xfeed6666, version, 4 * version + length, 0, 64}, 4, 5, file);
        for (uint32_t block = disk; (size_t)block * length < size; block += 2) {
            uint32_t held = (uint32_t)RV_MIN(length, size - (size_t)block * length);
            fwrite((uint32_t[]){block, 8 + held}, 4, version, file);
            fwrite(data + (size_t)block * length, 1, held, file);
        }
        fclose(file);
        if (disk == 0 && size >= 4 && 4 * (size_t)c->skip + 4 <= n_bytes)
            memcpy(bytes + 4 * (size_t)c->skip, data, 4);
        fuzz_write(inputs, disk ? "d/set" : "set", bytes, n_bytes);
        free(bytes);
    }
}

/* Lets `data` spoil a file that is long enough to skim. Gives its sample rate. */
static double write_long_file(rv_inputs *inputs, const choices *c, const uint8_t *data, size_t size)
{
    enum { N_FRAMES = 1 << 11, FRAME_BYTES = 256, PER_SECOND = 100 };
    static const rv_vdif_layout layout = {8, 1, false, FRAME_BYTES - RV_VDIF_HEADER_BYTES};
    static uint8_t bytes[N_FRAMES * FRAME_BYTES];
    memset(bytes, 0x80, sizeof bytes);
    for (int i = 0; i < N_FRAMES; i++) {
        int64_t stamp = rv_vdif_stamp_of(1226757618 + i / 2 / PER_SECOND, i / 2 % PER_SECOND);
        rv_vdif_header header = rv_vdif_header_make(&layout, stamp, 0, i % 2, 1);
        memcpy(bytes + (size_t)i * FRAME_BYTES, &header, sizeof header);
    }
    for (size_t i = 0; i + 4 <= size; i += 4) { /* a frame, a byte of its header, and a value */
        size_t frame = (size_t)(data[i] << 8 | data[i + 1]) % N_FRAMES;
        if (i / 4 < c->split)
            bytes[frame * FRAME_BYTES + data[i + 2] % 16] = data[i + 3];
    }
    fuzz_write(inputs, "a.vdif", bytes, sizeof bytes);
    return layout.n_samples * (c->rate ? c->rate : PER_SECOND);
}

static void glance(const rv_inputs *inputs, const rv_source_options *options)
{
    rv_vdif_glances all;
    rv_error err;
    assert(rv_vdif_glance_at(&all, inputs, options, &err) == RV_OK && all.n_recordings > 0);
    for (const rv_vdif_glance *g = all.recordings; g < all.recordings + all.n_recordings; g++)
        assert(g->problem || (g->first_stamp <= g->last_stamp && g->layout.n_samples > 0));
    rv_vdif_glances_free(&all);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    choices c;
    if (size < sizeof c)
        return 0;
    memcpy(&c, data, sizeof c);
    data += sizeof c;
    size -= sizeof c;

    rv_inputs inputs = {0};
    rv_source_options options = {.format = "vdif",
                                 .sample_rate_hz = 64 * c.rate,
                                 .bits = 1 << c.bits % 5 >> 1,
                                 .frame_chans = 1 << c.frame_chans % 8 >> 1,
                                 .sampling = (rv_sampling)(c.sampling % 3),
                                 .levels = (rv_levels)(c.levels % 4),
                                 .nchan = c.nchan,
                                 .skims = true};
    int form = c.levels / 4 % N_FORMS;
    size_t split = size * c.split / 256;
    if (form == MARK6) {
        write_mark6(&inputs, &c, data, size);
    } else if (form == SPOILT_LONG_FILE) {
        options.sample_rate_hz = write_long_file(&inputs, &c, data, size);
    } else {
        static const char *const second[] = {"b.vdif", "a.00000001", "a.00000002"};
        if (split > 0)
            fuzz_write(&inputs, form == PLAIN ? "a.vdif" : "a.00000000", data, split);
        fuzz_write(&inputs, second[form], data + split, size - split);
    }
    glance(&inputs, &options);
    rv_source *source;
    rv_error err;
    rv_status st = rv_source_open(&source, &inputs, &options, &(rv_notes){0}, &err);
    assert(st == RV_OK || st == RV_INPUT);
    if (st == RV_OK)
        use(source, &c);
    rv_source_close(source);
    rv_inputs_free(&inputs);
    return 0;
}
