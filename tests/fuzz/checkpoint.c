/* The state of --resume: its head, the record in it, and what follows as tiles. */
#include "formats/checkpoint.h"

#include "base/text.h"
#include "fuzz.h"
#include "obs/piece.h"
#include "pipeline/identity.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

enum { CHECK_AT = 20, CHECKED_FROM = 24, HEAD_BYTES = 200 };

static void use_record(const json_t *record)
{
    rv_error err;
    rv_piece_place place;
    if (rv_piece_read_place(&place, record, "state", &err) == RV_OK)
        assert(place.integrations.first >= 0 && place.integrations.end <= place.job_integrations &&
               place.bands.first >= 0 && place.bands.end <= place.job_bands);
    json_t *other = json_pack("{s{s{}}}", "job", "settings");
    rv_job_compare(record, other, &err);
    rv_job_compare(other, record, &err);
    json_decref(other);
}

static void use_spool(char *path, int64_t offset)
{
    rv_spool spool = {2, 4, 2, {64, 32, 8, 0}, offset, -1};
    rv_outfile file = {.fd = open(path, O_RDONLY), .path = path};
    void *buffer = malloc(rv_spool_tile_bytes(&spool));
    rv_tile tile;
    if (rv_spool_get(&spool, &file, 0, buffer, &tile, &(rv_error){""}) == RV_OK)
        assert(tile.values && tile.n_integrations >= 1 && tile.n_integrations <= 2);
    free(buffer);
    close(file.fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *bytes = fuzz_copy(data, size), *path = rv_format("%s/state", fuzz_scratch());
    if (size >= HEAD_BYTES) { /* or few changes would get past the check */
        uint32_t check = (uint32_t)crc32(0, data + CHECKED_FROM, HEAD_BYTES - CHECKED_FROM);
        memcpy(bytes + CHECK_AT, &check, sizeof check);
    }
    fuzz_write(NULL, "state", bytes, size);

    rv_checkpoint_facts facts;
    rv_status st = rv_checkpoint_peek(&facts, path, &(rv_error){""});
    assert(st == RV_OK || st == RV_INPUT);
    if (facts.record) {
        assert(facts.n_done >= 0 && facts.n_done <= facts.n_tiles);
        use_record(facts.record);
        use_spool(path, HEAD_BYTES + (int64_t)json_dumpb(facts.record, NULL, 0, JSON_COMPACT));
    }
    json_decref(facts.record);
    free(path);
    free(bytes);
    return 0;
}
