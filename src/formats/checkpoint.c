#include "formats/checkpoint.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/memory.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { MAX_RECORD_BYTES = 64 << 20, STORED_CAUSES = 15 };
static const char MAGIC[16] = "revis resume\n";
static const double LEAST_INTERVAL_S = 0.05, MOST_INTERVAL_S = 20;

/* The start of the file, within one sector so that it changes all at once. The record follows as
 * JSON, and from the next page the spool. */
typedef struct {
    char magic[16];
    uint32_t version, check; /* the second is a CRC of all that follows in this */
    int64_t record_bytes, n_tiles, n_done;
    int64_t tile_integrations, tile_chans, tile_bytes;
    double total, lost[STORED_CAUSES];
} file_head;

/* A tile that has come before an earlier one. */
typedef struct {
    int64_t number;
    rv_tally tally;
} early_tile;

struct rv_checkpoint {
    rv_outfile *file;
    rv_checkpoint_facts facts; /* as saved */
    file_head head;
    rv_spool spool;
    void *buffer;

    pthread_mutex_t saving, lock; /* the second guards what follows */
    int64_t n_come;
    rv_tally tally; /* of those */

    /* The same, up to the first tile that met a read error. */
    int64_t n_sound;
    rv_tally sound_tally;
    early_tile *early;
    size_t n_early;
    double start_s, due_s;
};

static uint32_t check_of(const file_head *head)
{
    size_t skipped = offsetof(file_head, record_bytes);
    return (uint32_t)crc32(0, (const Bytef *)head + skipped, (uInt)(sizeof *head - skipped));
}

static rv_status read_facts(rv_checkpoint_facts *facts, file_head *head, int fd, const char *path,
                            rv_error *err)
{
    static const file_head unwritten;
    struct stat info;
    *head = unwritten;
    if (fstat(fd, &info) == 0 && info.st_size >= (off_t)sizeof *head)
        RV_TRY(rv_infile_read(fd, path, head, sizeof *head, 0, err));
    if (memcmp(head->magic, unwritten.magic, sizeof head->magic) == 0 && head->version == 0)
        return RV_OK;
    bool is_ours = memcmp(head->magic, MAGIC, sizeof MAGIC) == 0;
    if (is_ours && head->version > RV_CHECKPOINT_VERSION)
        return rv_fail(err, RV_INPUT, "%s: a later revis left this state. Resume with that one.",
                       path);
    if (is_ours && head->check == check_of(head) && head->record_bytes > 0 &&
        head->record_bytes <= RV_MIN(MAX_RECORD_BYTES, info.st_size - (off_t)sizeof *head) &&
        head->n_done >= 0 && head->n_done <= head->n_tiles) {
        char *text = malloc((size_t)head->record_bytes);
        rv_status st =
            text ? rv_infile_read(fd, path, text, (size_t)head->record_bytes, sizeof *head, err)
                 : rv_out_of_memory(err);
        facts->record = st == RV_OK ? json_loadb(text, (size_t)head->record_bytes, 0, NULL) : NULL;
        free(text);
        RV_TRY(st);
    }
    if (!facts->record)
        return rv_fail(
            err, RV_INPUT,
            "%s: it is damaged, or is not the state of --resume. Remove it to start again.", path);
    facts->n_done = head->n_done;
    facts->n_tiles = head->n_tiles;
    facts->tally.total = head->total;
    memcpy(facts->tally.lost, head->lost, sizeof facts->tally.lost);
    return RV_OK;
}

rv_status rv_checkpoint_peek(rv_checkpoint_facts *facts, const char *path, rv_error *err)
{
    int fd;
    file_head head;
    *facts = (rv_checkpoint_facts){0};
    rv_status st = rv_infile_open(path, &fd, NULL, err);
    if (st != RV_OK)
        return access(path, F_OK) == 0 ? st : RV_OK;
    facts->is_held = rv_file_is_locked(fd);
    st = read_facts(facts, &head, fd, path, err);
    close(fd);
    return facts->is_held ? RV_OK : st; /* its run may be starting it afresh */
}

rv_status rv_checkpoint_open(rv_checkpoint **out, const char *path, rv_error *err)
{
    rv_checkpoint *c = *out = malloc(sizeof *c);
    if (!c)
        return rv_out_of_memory(err);
    *c = (rv_checkpoint){.spool.direct_fd = -1,
                         .saving = PTHREAD_MUTEX_INITIALIZER,
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    RV_TRY(rv_outfile_open_lasting(&c->file, path, err));
    rv_status st = read_facts(&c->facts, &c->head, c->file->fd, path, err);
    if (st != RV_OK) { /* so that it is not taken for empty, and removed */
        rv_outfile_free(c->file);
        c->file = NULL;
    }
    return st;
}

const rv_checkpoint_facts *rv_checkpoint_facts_of(const rv_checkpoint *c)
{
    return &c->facts;
}

static rv_status flush(const rv_checkpoint *c, rv_error *err)
{
    return fdatasync(c->file->fd) == 0 ? RV_OK : rv_outfile_failed(c->file, err);
}

/* What it counts is flushed first. Should the head itself be lost, the one before still holds. */
static rv_status write_head(rv_checkpoint *c, int64_t n_done, const rv_tally *tally, rv_error *err)
{
    c->head.n_done = n_done;
    c->head.total = tally->total;
    memcpy(c->head.lost, tally->lost, sizeof tally->lost);
    c->head.check = check_of(&c->head);
    RV_TRY(flush(c, err));
    RV_TRY(rv_outfile_write(c->file, &c->head, sizeof c->head, 0, err));
    RV_TRY(flush(c, err));
    c->facts.n_done = n_done;
    c->facts.tally = *tally;
    return RV_OK;
}

static rv_status start_afresh(rv_checkpoint *c, const rv_output *output, file_head head,
                              rv_error *err)
{
    char *text = json_dumps(output->provenance, JSON_COMPACT);
    if (!text)
        return rv_out_of_memory(err);
    c->head = head;
    c->head.record_bytes = (int64_t)strlen(text);
    c->facts.n_done = 0;
    c->facts.n_tiles = head.n_tiles;
    rv_status st = ftruncate(c->file->fd, 0) == 0
                       ? rv_outfile_write(c->file, text, strlen(text), sizeof head, err)
                       : rv_outfile_failed(c->file, err);
    free(text);
    return st == RV_OK ? write_head(c, 0, &(rv_tally){0}, err) : st;
}

rv_status rv_checkpoint_start(rv_checkpoint *c, const rv_sink *sink, bool keeps, rv_error *err)
{
    const rv_output *output = sink->output;
    c->spool = rv_spool_of(sink);
    file_head head = {.version = RV_CHECKPOINT_VERSION,
                      .n_tiles =
                          rv_ceil_div(output->axes->n_integrations, output->tile_integrations) *
                          c->spool.n_tiles_across,
                      .tile_integrations = output->tile_integrations,
                      .tile_chans = output->tile_chans,
                      .tile_bytes = (int64_t)rv_spool_tile_bytes(&c->spool)};
    memcpy(head.magic, MAGIC, sizeof MAGIC);
    bool is_alike = c->head.n_tiles == head.n_tiles && c->head.tile_chans == head.tile_chans &&
                    c->head.tile_integrations == head.tile_integrations &&
                    c->head.tile_bytes == head.tile_bytes;
    if (!keeps || (!is_alike && c->facts.n_done == 0))
        RV_TRY(start_afresh(c, output, head, err));
    else if (!is_alike)
        return rv_fail(
            err, RV_INPUT,
            "%s: its work is cut in another way than this job's. Remove it to start again.",
            c->file->path);
    c->spool.offset =
        rv_ceil_div((int64_t)sizeof head + c->head.record_bytes, RV_SPOOL_PAGE) * RV_SPOOL_PAGE;
    c->spool.direct_fd = open(c->file->path, O_WRONLY | O_DIRECT | O_CLOEXEC | O_NOFOLLOW);
    c->n_come = c->n_sound = c->facts.n_done;
    c->tally = c->sound_tally = c->facts.tally;
    c->start_s = rv_wall_s();
    c->due_s = c->start_s + LEAST_INTERVAL_S;
    return RV_OK;
}

rv_status rv_checkpoint_save(rv_checkpoint *c, bool accepts_read_errors, rv_error *err)
{
    pthread_mutex_lock(&c->saving);
    pthread_mutex_lock(&c->lock);
    int64_t n_done = accepts_read_errors ? c->n_come : c->n_sound;
    rv_tally tally = accepts_read_errors ? c->tally : c->sound_tally;
    pthread_mutex_unlock(&c->lock);
    rv_status st = n_done > c->facts.n_done ? write_head(c, n_done, &tally, err) : RV_OK;
    pthread_mutex_unlock(&c->saving);
    return st;
}

/* Called under the lock. */
static bool count_tile(rv_checkpoint *c, early_tile tile)
{
    if (!rv_grow(&c->early, c->n_early, sizeof tile))
        return false;
    c->early[c->n_early++] = tile;
    for (size_t i = 0; i < c->n_early;) {
        if (c->early[i].number != c->n_come) {
            i++;
            continue;
        }
        rv_tally_add(&c->tally, &c->early[i].tally);
        c->n_come++;
        if (c->tally.lost[RV_LOST_READ_ERROR] == c->sound_tally.lost[RV_LOST_READ_ERROR]) {
            c->n_sound = c->n_come;
            c->sound_tally = c->tally;
        }
        c->early[i] = c->early[--c->n_early];
        i = 0;
    }
    return true;
}

/* A short run saves often, and a long one seldom enough that it costs nothing. */
rv_status rv_checkpoint_add(rv_checkpoint *c, const rv_tile *tile, rv_error *err)
{
    RV_TRY(rv_spool_put(&c->spool, c->file, tile, err));
    double now_s = rv_wall_s();
    pthread_mutex_lock(&c->lock);
    bool counted = count_tile(c, (early_tile){rv_spool_tile_number(&c->spool, tile), *tile->tally});
    bool is_due = now_s >= c->due_s;
    if (is_due)
        c->due_s = now_s + fmin(fmax((now_s - c->start_s) / 2, LEAST_INTERVAL_S), MOST_INTERVAL_S);
    pthread_mutex_unlock(&c->lock);
    return !counted ? rv_out_of_memory(err) : is_due ? rv_checkpoint_save(c, false, err) : RV_OK;
}

rv_status rv_checkpoint_get(rv_checkpoint *c, int64_t number, rv_tile *tile, rv_error *err)
{
    if (!c->buffer && !(c->buffer = rv_buffer_new(rv_spool_tile_bytes(&c->spool))))
        return rv_out_of_memory(err);
    return rv_spool_get(&c->spool, c->file, number, c->buffer, tile, err);
}

void rv_checkpoint_free(rv_checkpoint *c, bool is_over)
{
    if (!c)
        return;
    if (c->file && (is_over || c->head.version == 0))
        unlink(c->file->path);
    if (c->spool.direct_fd >= 0)
        close(c->spool.direct_fd);
    rv_outfile_free(c->file);
    json_decref(c->facts.record);
    free(c->early);
    free(c->buffer);
    free(c);
}
