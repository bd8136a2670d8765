#include "formats/mwa/sub_file.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/text.h"
#include "formats/mwa/catalogue.h"
#include "formats/mwa/mwa.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REFETCH "Fetch the file again, or leave it out."

enum {
    NEWEST_VERSION = 3,
    V1_DELAY_BYTES = 3220,
    BEAM_DELAY_BYTES = 16,
    PACKET_BYTES = 2 * RV_SUB_PACKET
};

/* The recorder's versions, in hundredths, from which block 0 has each of these. */
enum { WITH_MAP = 205, WITH_MARGINS = 207, WITH_INDEX = 211, WITH_ARRIVALS = 215 };

static const int64_t FIRST_DELAYS_GPS_S = 1332806418; /* 2022-04-01 */

typedef struct {
    const char *path;
    char text[RV_SUB_HEADER_BYTES + 1];
} header;

/* Copies the word after `key`, made printable. False if no line starts with the key. */
static bool find_key(const header *h, const char *key, char *value, size_t size)
{
    size_t length = strlen(key), n = 0;
    const char *line = h->text;
    while (*line &&
           !(strncmp(line, key, length) == 0 && line[length] && strchr(" \t", line[length]))) {
        line += strcspn(line, "\r\n");
        line += strspn(line, "\r\n");
    }
    const char *word = *line ? line + length + strspn(line + length, " \t") : line;
    for (; n + 1 < size && !strchr(" \t\r\n", word[n]); n++)
        value[n] = (char)(word[n] > ' ' && word[n] <= '~' ? word[n] : '?');
    value[n] = '\0';
    return *line != '\0';
}

/* An absent key leaves `*value` as it is, and is an error if that is negative. */
static rv_status take_integer(const header *h, const char *key, int64_t low, int64_t high,
                              int64_t *value, rv_error *err)
{
    char word[32];
    bool found = find_key(h, key, word, sizeof word);
    if (!found && *value < 0)
        return rv_fail(err, RV_INPUT,
                       "%s: its header has no %s, so it is not an MWAX .sub file. " REFETCH,
                       h->path, key);
    if (!found || rv_parse_integer("", word, low, high, value, err) == RV_OK)
        return RV_OK;
    char expected[64] = "";
    rv_append(expected, sizeof expected, "%" PRId64, low);
    if (high > low)
        rv_append(expected, sizeof expected, " to %" PRId64, high);
    return rv_fail(err, RV_INPUT, "%s: its header has %s '%s', where revis expects %s. " REFETCH,
                   h->path, key, word, expected);
}

static rv_status take_keys(rv_sub_file *file, const header *h, rv_error *err)
{
    int64_t channel = -1, n_rows = -1, block_samples = -1, version = 1, populated = 1, fixed = 0;
    file->obsid = file->gps_s = -1;
    RV_TRY(take_integer(h, "SUBOBS_ID", 0, RV_MWA_LAST_GPS_S, &file->gps_s, err));
    RV_TRY(take_integer(h, "OBS_ID", 0, RV_MWA_LAST_GPS_S, &file->obsid, err));
    RV_TRY(take_integer(h, "MWAX_SUB_VER", 1, NEWEST_VERSION, &version, err));
    RV_TRY(take_integer(h, "POPULATED", 0, 1, &populated, err));
    RV_TRY(take_integer(h, "COARSE_CHANNEL", 0, RV_MWA_CHANNELS - 1, &channel, err));
    RV_TRY(take_integer(h, "NINPUTS", 2, RV_MAX_INPUTS, &n_rows, err));
    RV_TRY(take_integer(h, "NTIMESAMPLES", 1, INT32_MAX, &block_samples, err));
    RV_TRY(take_integer(h, "HDR_SIZE", RV_SUB_HEADER_BYTES, RV_SUB_HEADER_BYTES, &fixed, err));
    RV_TRY(take_integer(h, "NBIT", 8, 8, &fixed, err));
    RV_TRY(take_integer(h, "NPOL", 2, 2, &fixed, err));
    RV_TRY(take_integer(h, "SECS_PER_SUBOBS", RV_SUB_SECONDS, RV_SUB_SECONDS, &fixed, err));
    int64_t rate = block_samples * (RV_SUB_BLOCKS / RV_SUB_SECONDS);
    if (n_rows % 2 || (rate != RV_SUB_RATE && rate != RV_SUB_OVERSAMPLED_RATE))
        return rv_fail(err, RV_INPUT,
                       "%s: its header has NINPUTS %" PRId64 " and NTIMESAMPLES %" PRId64
                       ", where revis expects an even number, and 64000 or 81920. " REFETCH,
                       h->path, n_rows, block_samples);
    RV_TRY(take_integer(h, "SAMPLE_RATE", rate, rate, &fixed, err));
    file->channel = (int)channel;
    file->n_rows = (int)n_rows;
    file->rate = (int)rate;
    file->version = (int)version;
    file->is_unfinished = !populated;
    find_key(h, "MWAX_U2S_VER", file->writer, sizeof file->writer);
    find_key(h, "MODE", file->mode, sizeof file->mode);
    return RV_OK;
}

/* 209 for "2.09-87". Without that key, the oldest that wrote this version of the format. */
static long writer_version(const rv_sub_file *file)
{
    char *end;
    long major = strtol(file->writer, &end, 10);
    if (*end == '.' && major >= 0 && major < 1000)
        return 100 * major + rv_clamp(strtol(end + 1, NULL, 10), 0, 99);
    return file->version == 1 ? 0 : file->version == 2 ? WITH_MARGINS : WITH_ARRIVALS;
}

/* Moves `*at` to where the key "OFFSET+LENGTH" puts a table, or to 0 if it cannot lie there. */
static void follow_index(rv_sub_file *file, const header *h, const char *key, int64_t row_bytes,
                         int64_t *at)
{
    char word[48], *end;
    if (!find_key(h, key, word, sizeof word))
        return;
    int64_t offset = strtoll(word, &end, 10), bytes = row_bytes * file->n_rows;
    bool fits = *end == '+' && strtoll(end + 1, NULL, 10) == bytes && offset > 0 &&
                offset <= rv_sub_block_bytes(file) - bytes;
    *at = fits ? RV_SUB_HEADER_BYTES + offset : 0;
    file->has_bad_index |= !fits;
}

static int64_t delay_bytes(const rv_sub_file *file)
{
    return file->version == 1 ? V1_DELAY_BYTES : RV_SUB_DELAY_BYTES;
}

static rv_status find_tables(rv_sub_file *file, const header *h, int fd, rv_error *err)
{
    /* A row that was filled in has a count of pointings among these bytes. */
    static const uint8_t blank[56];
    uint8_t start[sizeof blank];
    RV_TRY(rv_infile_read(fd, file->path, start, sizeof start, RV_SUB_HEADER_BYTES, err));
    if (memcmp(start, blank, sizeof blank) == 0 ||
        (file->version == 1 && file->gps_s < FIRST_DELAYS_GPS_S))
        return RV_OK;

    long writer = writer_version(file);
    int64_t before_map = delay_bytes(file), map_bytes = rv_sub_map_bytes(file), n_beams = 0;
    if (file->version >= 3) {
        RV_TRY(take_integer(h, "NCOHERENT_BEAMS", 0, 4096, &n_beams, err));
        before_map += BEAM_DELAY_BYTES * (1 + n_beams);
    }
    if (writer >= WITH_ARRIVALS)
        before_map += 4 * (8 * map_bytes + 2);
    file->delays_at = RV_SUB_HEADER_BYTES;
    if (writer >= WITH_MAP)
        file->map_at = file->delays_at + before_map * file->n_rows;
    if (writer >= WITH_MARGINS)
        file->margins_at = file->map_at + map_bytes * file->n_rows;
    if (writer >= WITH_INDEX) { /* earlier ones wrote these keys too, but wrongly */
        follow_index(file, h, "IDX_PACKET_MAP", map_bytes, &file->map_at);
        follow_index(file, h, "IDX_MARGIN_DATA", RV_SUB_MARGIN_BYTES, &file->margins_at);
    }
    return RV_OK;
}

static rv_status read_open_file(rv_sub_file *file, int fd, int64_t size, rv_error *err)
{
    header h = {.path = file->path};
    RV_TRY(rv_infile_read(fd, file->path, h.text, RV_SUB_HEADER_BYTES, 0, err));
    RV_TRY(take_keys(file, &h, err));
    int64_t block_bytes = rv_sub_block_bytes(file);
    int64_t whole_bytes = RV_SUB_HEADER_BYTES + (1 + RV_SUB_BLOCKS) * block_bytes;
    if (size > whole_bytes)
        return rv_fail(err, RV_INPUT,
                       "%s: it has %" PRId64 " bytes, but its header allows for %" PRId64
                       ". " REFETCH,
                       file->path, size, whole_bytes);
    if (!file->is_unfinished)
        file->n_blocks = (int)RV_MAX((size - RV_SUB_HEADER_BYTES) / block_bytes - 1, 0);
    return file->n_blocks > 0 ? find_tables(file, &h, fd, err) : RV_OK;
}

rv_status rv_sub_file_read(rv_sub_file *file, const char *path, rv_error *err)
{
    int fd;
    int64_t size;
    *file = (rv_sub_file){.path = path};
    RV_TRY(rv_infile_open(path, &fd, &size, err));
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM); /* nothing ahead is wanted */
    rv_status st = read_open_file(file, fd, size, err);
    close(fd);
    return st;
}

bool rv_sub_has_header(const char *path)
{
    header h = {.path = path};
    char word[2];
    rv_error unused;
    return rv_infile_read_at(path, h.text, RV_SUB_HEADER_BYTES, 0, &unused) == RV_OK &&
           find_key(&h, "SUBOBS_ID", word, sizeof word);
}

rv_status rv_sub_map_read(const rv_sub_file *file, int fd, int row,
                          uint8_t map[RV_SUB_MAX_MAP_BYTES], rv_error *err)
{
    int64_t bytes = rv_sub_map_bytes(file);
    return rv_infile_read(fd, file->path, map, (size_t)bytes, file->map_at + row * bytes, err);
}

static bool all_equal(const uint8_t *bytes, size_t count, uint8_t value)
{
    return bytes[0] == value && memcmp(bytes, bytes + 1, count - 1) == 0;
}

static rv_status read_row(const rv_sub_file *file, int fd, int index, rv_sub_row *row,
                          rv_error *err)
{
    uint8_t bytes[RV_SUB_MARGIN_BYTES];
    if (file->delays_at) {
        RV_TRY(rv_infile_read(fd, file->path, bytes, 4, file->delays_at + index * delay_bytes(file),
                              err));
        row->id = (uint16_t)(bytes[0] | bytes[1] << 8);
        row->shift = (int16_t)(bytes[2] | bytes[3] << 8);
    }
    if (abs(row->shift) > RV_SUB_PACKET)
        return rv_fail(err, RV_INPUT,
                       "%s: its delay table shifts row %d by %d samples, which is more than the "
                       "recorder can. " REFETCH,
                       file->path, index, row->shift);
    if (file->map_at) {
        RV_TRY(rv_sub_map_read(file, fd, index, bytes, err));
        row->lost_within = !all_equal(bytes, (size_t)rv_sub_map_bytes(file), 0xff);
    }
    if (file->margins_at) {
        RV_TRY(rv_infile_read(fd, file->path, bytes, sizeof bytes,
                              file->margins_at + (int64_t)index * RV_SUB_MARGIN_BYTES, err));
        row->lost_before = all_equal(bytes, PACKET_BYTES, 0);
        row->lost_after = all_equal(bytes + sizeof bytes - PACKET_BYTES, PACKET_BYTES, 0);
    }
    return RV_OK;
}

rv_status rv_sub_rows_read(const rv_sub_file *file, rv_sub_row *rows, rv_error *err)
{
    int fd;
    memset(rows, 0, (size_t)file->n_rows * sizeof *rows);
    RV_TRY(rv_infile_open(file->path, &fd, NULL, err));
    rv_status st = RV_OK;
    for (int i = 0; st == RV_OK && i < file->n_rows; i++)
        st = read_row(file, fd, i, &rows[i], err);
    close(fd);
    return st;
}

rv_status rv_sub_code_file(rv_fact *fact, rv_sub_file *file, rv_error *err)
{
    bool is_oversampled = file->rate == RV_SUB_OVERSAMPLED_RATE;
    file->rate = RV_FACT(fact, is_oversampled, 0, 1) ? RV_SUB_OVERSAMPLED_RATE : RV_SUB_RATE;
    RV_FACT(fact, file->obsid, 0, RV_MWA_LAST_GPS_S);
    RV_FACT_NEAR(fact, file->gps_s, file->obsid, 0, RV_MWA_LAST_GPS_S);
    RV_FACT(fact, file->channel, 0, RV_MWA_CHANNELS - 1);
    fact->has_failed |= RV_FACT(fact, file->n_rows, 2, RV_MAX_INPUTS) % 2;
    RV_FACT(fact, file->version, 1, NEWEST_VERSION);
    rv_fact_text(fact, file->writer, sizeof file->writer);
    rv_fact_text(fact, file->mode, sizeof file->mode);
    RV_FACT(fact, file->is_unfinished, 0, 1);
    RV_FACT(fact, file->has_bad_index, 0, 1);
    RV_FACT_NEAR(fact, file->n_blocks, RV_SUB_BLOCKS, 0, RV_SUB_BLOCKS);
    RV_FACT(fact, file->delays_at, 0, RV_SUB_HEADER_BYTES);
    RV_FACT(fact, file->map_at, 0, INT32_MAX);
    RV_FACT_NEAR(fact, file->margins_at, file->map_at, 0, INT32_MAX);
    return rv_fact_end(fact, err);
}

rv_status rv_sub_code_rows(rv_fact *fact, const rv_sub_file *file, rv_sub_row *rows, rv_error *err)
{
    for (rv_sub_row *row = rows; row < rows + file->n_rows; row++) {
        RV_FACT(fact, row->shift, -RV_SUB_PACKET, RV_SUB_PACKET);
        RV_FACT(fact, row->id, 0, UINT16_MAX);
        RV_FACT(fact, row->lost_within, 0, 1);
        RV_FACT(fact, row->lost_before, 0, 1);
        RV_FACT(fact, row->lost_after, 0, 1);
    }
    return rv_fact_end(fact, err);
}
