/* The file is MAGIC, the format's version, a digest of the program's, the entries, and a CRC-32 of
 * all that, low byte first. An entry is a key, a length, and so many bytes of numbers. A number is
 * stored as its difference from a base, with the sign in the low bit, seven bits to a byte. */
#include "base/saved_plan.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/memory.h"
#include "base/outfile.h"
#include "base/random.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { FORMAT_VERSION = 1, CHECK_BYTES = 4, MAX_BYTES = 1 << 30, MANY_FILES = 4096 };
static const char MAGIC[] = "revis plan\n";

typedef struct plan_entry {
    uint64_t key;
    struct plan_entry *next_used;
    bool is_used;
    size_t size;
    uint8_t bytes[];
} entry;

struct rv_saved_plan {
    char *path;
    void *tree; /* of entries, by key */
    entry *used;
    bool is_read, demands_all;
};

static uint64_t mix_text(uint64_t key, const char *text)
{
    for (size_t length = strlen(text), at = 0; at <= length; at += 8) {
        uint64_t word = 0;
        for (size_t i = at; i < RV_MIN(at + 8, length); i++)
            word = word << 8 | (uint8_t)text[i];
        key = rv_random_stream(key, word);
    }
    return key;
}

static void put_byte(rv_fact *fact, uint8_t byte)
{
    fact->has_failed = fact->has_failed || !rv_grow(&fact->bytes, fact->size, 1);
    if (!fact->has_failed)
        fact->bytes[fact->size++] = byte;
}

int64_t rv_fact_number(rv_fact *fact, int64_t value, int64_t base, int64_t low, int64_t high)
{
    if (!fact->is_recalled) {
        uint64_t step = (uint64_t)value - (uint64_t)base, code = step << 1 ^ -(step >> 63);
        for (bool more = fact->plan; more; code >>= 7) {
            more = code > 127;
            put_byte(fact, (uint8_t)((code & 127) | (more ? 128 : 0)));
        }
        return value;
    }
    uint64_t code = 0;
    bool more = true;
    for (int shift = 0; more && shift < 64 && fact->at < fact->size; shift += 7) {
        more = fact->bytes[fact->at] > 127;
        code |= (uint64_t)(fact->bytes[fact->at++] & 127) << shift;
    }
    value = (int64_t)((code >> 1 ^ -(code & 1)) + (uint64_t)base);
    fact->has_failed |= more || value < low || value > high;
    return rv_clamp(value, low, high);
}

static uint64_t any_number(rv_fact *fact, uint64_t value)
{
    return (uint64_t)rv_fact_number(fact, (int64_t)value, 0, INT64_MIN, INT64_MAX);
}

void rv_fact_real(rv_fact *fact, double *value)
{
    uint64_t bits;
    memcpy(&bits, value, sizeof bits);
    bits = any_number(fact, bits);
    memcpy(value, &bits, sizeof bits);
}

void rv_fact_text(rv_fact *fact, char *text, size_t size)
{
    for (size_t i = 0; i == 0 || text[i - 1]; i++)
        text[i] = (char)rv_fact_number(fact, (uint8_t)text[i], '@', 0, i + 1 < size ? 255 : 0);
}

/* A count of things that each take a byte or more. */
static size_t count_of(rv_fact *fact, size_t count)
{
    count = (size_t)rv_fact_number(fact, (int64_t)count, 0, 0, INT64_MAX);
    fact->has_failed |= fact->is_recalled && count > fact->size - fact->at;
    return fact->has_failed ? 0 : count;
}

void rv_fact_array(rv_fact *fact, void *array, size_t *count, size_t first, size_t element_bytes)
{
    for (size_t end = first + count_of(fact, *count - first); *count < end; ++*count) {
        char *elements;
        if (!rv_grow(array, *count, element_bytes)) {
            fact->has_failed = true;
            return;
        }
        memcpy(&elements, array, sizeof elements);
        memset(elements + *count * element_bytes, 0, element_bytes);
    }
}

static int by_key(const void *a, const void *b)
{
    return RV_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* NULL without memory, or if the key is taken. */
static entry *add_entry(rv_saved_plan *plan, uint64_t key, const uint8_t *bytes, size_t size)
{
    entry *e = calloc(1, sizeof *e + size);
    if (!e)
        return NULL;
    e->key = key;
    e->size = size;
    memcpy(e->bytes, bytes, size);
    entry **node = tsearch(e, &plan->tree, by_key);
    if (node && *node == e)
        return e;
    free(e);
    return NULL;
}

static void use_entry(rv_saved_plan *plan, entry *e)
{
    if (e->is_used)
        return;
    e->is_used = true;
    e->next_used = plan->used;
    plan->used = e;
}

rv_fact rv_fact_about(const char *topic, const rv_input_file *file)
{
    rv_fact fact = {.key = mix_text(0, topic)};
    if (file)
        rv_fact_of_file(&fact, file);
    return fact;
}

void rv_fact_of_file(rv_fact *fact, const rv_input_file *file)
{
    if (!(fact->plan = file->saved ? *file->saved : NULL))
        return;
    fact->key = mix_text(fact->key, file->path + file->common_length);
    rv_fact_given(fact, file->size);
    rv_fact_given(fact, file->modified_ns);
}

void rv_fact_given(rv_fact *fact, int64_t setting)
{
    fact->key = rv_random_stream(fact->key, (uint64_t)setting);
}

bool rv_fact_recall(rv_fact *fact)
{
    entry **node = fact->plan ? tfind(&fact->key, &fact->plan->tree, by_key) : NULL;
    if (!node)
        return false;
    use_entry(fact->plan, *node);
    fact->bytes = (*node)->bytes;
    fact->size = (*node)->size;
    return fact->is_recalled = true;
}

rv_status rv_fact_end(rv_fact *fact, rv_error *err)
{
    if (fact->is_recalled && (fact->has_failed || fact->at < fact->size))
        return rv_fail(err, RV_INPUT, "%s: what it says of the inputs cannot be so. Remove it.",
                       fact->plan->path);
    if (fact->is_recalled || !fact->plan)
        return RV_OK;
    entry *e = fact->has_failed ? NULL : add_entry(fact->plan, fact->key, fact->bytes, fact->size);
    free(fact->bytes);
    if (!e)
        return rv_out_of_memory(err);
    use_entry(fact->plan, e);
    return RV_OK;
}

bool rv_fact_test(const char *topic, const rv_input_file *file, bool (*test)(const char *path))
{
    rv_fact fact = rv_fact_about(topic, file);
    rv_infile_take_fault();
    bool passes = !rv_fact_recall(&fact) && test(file->path);
    rv_infile_fault fault = rv_infile_take_fault();
    if (fault > RV_INFILE_SHORT) /* another run may be able to read it */
        return fault != RV_INFILE_REFUSED;
    RV_FACT(&fact, passes, 0, 1);
    rv_fact_end(&fact, &(rv_error){""});
    return passes;
}

void rv_saved_plan_serve(rv_saved_plan *const *place, rv_inputs *inputs)
{
    const char *first = inputs->n_files ? inputs->files[0].path : "";
    size_t length = strlen(first);
    for (size_t i = 0; i < inputs->n_files; i++)
        while (length > 0 &&
               (first[length - 1] != '/' || strncmp(inputs->files[i].path, first, length) != 0))
            length--;
    for (size_t i = 0; i < inputs->n_files; i++) {
        inputs->files[i].saved = place;
        inputs->files[i].common_length = (int)length;
    }
}

bool rv_saved_plan_is_read(const rv_saved_plan *plan)
{
    return plan && plan->is_read;
}

void rv_saved_plan_demand_all(rv_saved_plan *plan)
{
    plan->demands_all = true;
}

bool rv_may_presume(const rv_inputs *inputs)
{
    const rv_saved_plan *plan = inputs->files[0].saved ? *inputs->files[0].saved : NULL;
    return plan ? !plan->demands_all : inputs->n_files > MANY_FILES;
}

/* Whether this program would have written the same. */
static bool code_versions(rv_fact *file)
{
    uint64_t program = mix_text(0, RV_VERSION);
    return any_number(file, FORMAT_VERSION) == FORMAT_VERSION &&
           any_number(file, program) == program;
}

/* Gives NULL, or why the bytes are of no use. */
static const char *parse(rv_saved_plan *plan, uint8_t *bytes, size_t size)
{
    if (size < strlen(MAGIC) + CHECK_BYTES || memcmp(bytes, MAGIC, strlen(MAGIC)) != 0)
        return "it is not a saved plan";
    rv_fact file = {.is_recalled = true, .bytes = bytes, size - CHECK_BYTES, strlen(MAGIC)};
    uLong check = crc32(0, bytes, (uInt)file.size);
    for (size_t i = 0; i < CHECK_BYTES; i++)
        file.has_failed |= bytes[file.size + i] != (uint8_t)(check >> 8 * i);
    if (!file.has_failed && !code_versions(&file))
        return "another version of revis saved it";
    while (!file.has_failed && file.at < file.size) {
        uint64_t key = any_number(&file, 0);
        size_t length = count_of(&file, 0);
        file.has_failed |= !add_entry(plan, key, bytes + file.at, length);
        file.at += length;
    }
    return file.has_failed ? "it is damaged" : NULL;
}

static rv_status load(rv_saved_plan *plan, rv_error *err)
{
    int fd;
    int64_t size;
    RV_TRY(rv_infile_open(plan->path, &fd, &size, err));
    size = size > MAX_BYTES ? 0 : size;
    uint8_t *bytes = malloc((size_t)size + 1);
    rv_status st =
        bytes ? rv_infile_read(fd, plan->path, bytes, (size_t)size, 0, err) : rv_out_of_memory(err);
    const char *why = st == RV_OK ? parse(plan, bytes, (size_t)size) : NULL;
    free(bytes);
    close(fd);
    return why ? rv_fail(err, RV_INPUT, "%s: %s. Make it again with --save-plan.", plan->path, why)
               : st;
}

rv_status rv_saved_plan_read(rv_saved_plan **out, const char *path, rv_notes *notes, rv_error *err)
{
    rv_saved_plan *plan = *out = calloc(1, sizeof *plan);
    if (!plan || !(plan->path = strdup(path)))
        return rv_out_of_memory(err);
    if (access(path, F_OK) != 0 || (plan->is_read = load(plan, err) == RV_OK))
        return RV_OK;
    rv_note(notes, RV_WARNING, "%s This run does without it.", err->text);
    tdestroy(plan->tree, free);
    plan->tree = NULL;
    return RV_OK;
}

rv_status rv_saved_plan_write(const rv_saved_plan *plan, const char *path, rv_error *err)
{
    rv_fact file = {.plan = (rv_saved_plan *)plan};
    for (const char *c = MAGIC; *c; c++)
        put_byte(&file, (uint8_t)*c);
    code_versions(&file);
    for (const entry *e = plan->used; e; e = e->next_used) {
        any_number(&file, e->key);
        count_of(&file, e->size);
        for (size_t i = 0; i < e->size; i++)
            put_byte(&file, e->bytes[i]);
    }
    uLong check = crc32(0, file.bytes, (uInt)file.size);
    for (int i = 0; i < CHECK_BYTES; i++)
        put_byte(&file, (uint8_t)(check >> 8 * i));
    rv_status st = file.has_failed ? rv_out_of_memory(err)
                   : file.size > MAX_BYTES
                       ? rv_fail(err, RV_INPUT, "%s: it would be over 1 GiB. Split the job.", path)
                       : rv_outfile_put(path, true, file.bytes, file.size, err);
    free(file.bytes);
    return st;
}

void rv_saved_plan_free(rv_saved_plan *plan)
{
    if (!plan)
        return;
    tdestroy(plan->tree, free);
    free(plan->path);
    free(plan);
}
