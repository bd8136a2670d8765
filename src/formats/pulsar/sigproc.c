/* A header is pairs of a key and a value. Values carry no length, so every key must be known. */
#include "formats/pulsar/sigproc.h"

#include "base/arith.h"
#include "base/infile.h"
#include "formats/pulsar/stretch.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_TEXT = 4096, MOST_HEADER_BYTES = 16384, TEXT = 0 };
static const char START[] = "HEADER_START", END[] = "HEADER_END";

typedef enum {
    TELESCOPE,
    N_CHANS,
    N_BITS,
    N_IFS,
    DATA_TYPE,
    IS_SIGNED,
    START_MJD,
    SAMPLE_S,
    FIRST_MHZ,
    STEP_MHZ,
    RA,
    DEC,
    DM,
    SOURCE,
} key_index;

/* Those after the named ones are passed over. */
static const struct {
    const char *name;
    int bytes;
} keys[] = {{"telescope_id", 4}, {"nchans", 4},         {"nbits", 4},          {"nifs", 4},
            {"data_type", 4},    {"signed", 1},         {"tstart", 8},         {"tsamp", 8},
            {"fch1", 8},         {"foff", 8},           {"src_raj", 8},        {"src_dej", 8},
            {"refdm", 8},        {"source_name", TEXT}, {"rawdatafile", TEXT}, {"machine_id", 4},
            {"nbeams", 4},       {"ibeam", 4},          {"barycentric", 4},    {"pulsarcentric", 4},
            {"nsamples", 4},     {"nbins", 4},          {"az_start", 8},       {"za_start", 8},
            {"period", 8}};

/* PRESTO's numbers. */
static const struct {
    const char *name;
    int id;
} telescopes[] = {{"Arecibo", 1},    {"Parkes", 4},  {"Jodrell", 5}, {"GBT", 6},
                  {"GMRT", 7},       {"LOFAR", 11},  {"VLA", 12},    {"MWA", 30},
                  {"Effelsberg", 8}, {"MeerKAT", 64}};

typedef struct {
    const uint8_t *at, *end;
} cursor;

static bool take(cursor *c, void *out, size_t bytes)
{
    if ((size_t)(c->end - c->at) < bytes)
        return false;
    memcpy(out, c->at, bytes);
    c->at += bytes;
    return true;
}

static bool take_text(cursor *c, char out[MOST_TEXT])
{
    uint32_t length;
    if (!take(c, &length, sizeof length) || length >= MOST_TEXT)
        return false;
    out[length] = '\0';
    return take(c, out, length);
}

static bool take_number(cursor *c, int bytes, double *value)
{
    int32_t whole = 0;
    if (bytes == sizeof *value)
        return take(c, value, sizeof *value);
    bool has = take(c, &whole, (size_t)bytes);
    *value = whole;
    return has;
}

bool rv_is_sigproc(const rv_file_window *file)
{
    char start[4 + sizeof START - 1];
    return rv_infile_read(file->fd, file->path, start, sizeof start, 0, &(rv_error){""}) == RV_OK &&
           memcmp(start + 4, START, sizeof START - 1) == 0;
}

static rv_status read_pairs(cursor *c, double values[RV_COUNT(keys)], rv_stretch *s, rv_error *err)
{
    char text[MOST_TEXT];
    for (bool is_whole = take_text(c, text); is_whole && take_text(c, text);) {
        if (strcmp(text, END) == 0)
            return RV_OK;
        int k = 0;
        while (k < RV_COUNT(keys) && strcmp(text, keys[k].name) != 0)
            k++;
        if (k == RV_COUNT(keys))
            return rv_fail(err, RV_INPUT,
                           "%s: its header has the unknown key '%.40s', which cannot be passed "
                           "over. Write it again without that key.",
                           s->path, text);
        is_whole = keys[k].bytes ? take_number(c, keys[k].bytes, &values[k]) : take_text(c, text);
        if (is_whole && k == SOURCE)
            snprintf(s->facts.source, sizeof s->facts.source, "%.*s", RV_SOURCE_BYTES - 1, text);
    }
    return rv_fail(err, RV_INPUT, "%s: its header is broken or cut short. Fetch it again.",
                   s->path);
}

/* From ddmmss.s. */
static double unpack_angle(double packed, double degrees_each)
{
    double size = fabs(packed);
    double whole = floor(size / 1e4) + fmod(floor(size / 100), 100) / 60 + fmod(size, 100) / 3600;
    return copysign(whole, packed) * degrees_each * M_PI / 180;
}

static int count_of(double value, int otherwise)
{
    return isnan(value) ? otherwise : (int)value;
}

rv_status rv_sigproc_read(rv_stretch *s, rv_file_window *file, rv_error *err)
{
    *s = (rv_stretch){file->path, "filterbank", .facts = rv_no_spectra_facts()};
    rv_spectra_facts *f = &s->facts;
    int64_t size = RV_MIN(file->size, MOST_HEADER_BYTES);
    double values[RV_COUNT(keys)];
    const uint8_t *bytes;
    for (int k = 0; k < RV_COUNT(keys); k++)
        values[k] = NAN;
    RV_TRY(rv_file_window_get(file, 0, size, 0, &bytes, err));
    cursor c = {bytes, bytes + size};
    RV_TRY(read_pairs(&c, values, s, err));

    bool is_series = values[DATA_TYPE] == 2;
    f->n_chans = is_series ? 1 : count_of(values[N_CHANS], 0); /* some keep the parent's */
    f->sample_s = values[SAMPLE_S];
    f->width_hz = fabs(values[STEP_MHZ]) * 1e6;
    s->ascends = values[STEP_MHZ] > 0;
    f->top_hz = values[FIRST_MHZ] * 1e6 + (s->ascends ? (f->n_chans - 1.0) * f->width_hz : 0);
    f->dm = f->n_chans == 1 && !isnan(values[DM]) ? values[DM] : 0;
    if (fabs(values[RA]) <= 24e4 && fabs(values[DEC]) <= 90e4)
        f->direction = (rv_direction){unpack_angle(values[RA], 15), unpack_angle(values[DEC], 1)};
    rv_set_start(f, values[START_MJD], 0);
    for (int i = 0; i < RV_COUNT(telescopes); i++)
        if (values[TELESCOPE] == telescopes[i].id)
            snprintf(f->telescope, sizeof f->telescope, "%s", telescopes[i].name);
    s->format = is_series ? "time series" : s->format;
    s->bits = count_of(values[N_BITS], 0);
    s->n_products = count_of(values[N_IFS], 1);
    s->n_added = s->n_products == 2 ? 2 : 1;
    s->is_signed = count_of(values[IS_SIGNED], 0) != 0;
    s->offset = c.at - bytes;
    RV_TRY(rv_stretch_check(s, err));
    s->row_samples = f->n_samples = (file->size - s->offset) / rv_spectrum_bytes(s);
    return RV_OK;
}

static char *put_text(char *at, const char *text)
{
    uint32_t length = (uint32_t)strlen(text);
    return mempcpy(mempcpy(at, &length, sizeof length), text, length);
}

static char *put_integer(char *at, const char *key, int32_t value)
{
    return mempcpy(put_text(at, key), &value, sizeof value);
}

static char *put_real(char *at, const char *key, double value)
{
    return mempcpy(put_text(at, key), &value, sizeof value);
}

static double packed_angle(rv_label label)
{
    char *to = label.text;
    for (const char *from = to; *from; from++)
        if (*from != ':')
            *to++ = *from;
    *to = '\0';
    return strtod(label.text, NULL);
}

size_t rv_sigproc_header(char out[RV_SIGPROC_HEADER_BYTES], const rv_spectra_facts *facts,
                         const rv_beam_axes *beams, int beam)
{
    int telescope = 0;
    for (int i = 0; i < RV_COUNT(telescopes); i++)
        if (strcasecmp(facts->telescope, telescopes[i].name) == 0)
            telescope = telescopes[i].id;
    rv_label ra, dec;
    rv_direction_labels(facts->direction, &ra, &dec);
    char *at = put_text(put_text(put_text(out, START), keys[SOURCE].name), facts->source);
    at = put_integer(at, keys[TELESCOPE].name, telescope);
    at = put_integer(at, "machine_id", 0);
    at = put_integer(at, keys[DATA_TYPE].name, 1);
    at = put_real(at, keys[RA].name, packed_angle(ra));
    at = put_real(at, keys[DEC].name, packed_angle(dec));
    at = put_real(at, "az_start", 0);
    at = put_real(at, "za_start", 0);
    at = put_real(at, keys[START_MJD].name, rv_mjd(facts->start));
    at = put_real(at, keys[SAMPLE_S].name, facts->sample_s);
    at = put_real(at, keys[FIRST_MHZ].name, facts->top_hz / 1e6);
    at = put_real(at, keys[STEP_MHZ].name, -facts->width_hz / 1e6);
    at = put_integer(at, keys[N_CHANS].name, facts->n_chans);
    at = put_integer(at, keys[N_BITS].name, beams->bits);
    at = put_integer(at, keys[N_IFS].name, beams->n_stokes);
    at = put_integer(at, "nbeams", beams->n_beams);
    at = put_integer(at, "ibeam", beam);
    return (size_t)(put_text(at, END) - out);
}
