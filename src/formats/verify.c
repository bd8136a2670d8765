#include "formats/verify.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/pulsar/writer.h"
#include "formats/sum.h"
#include "formats/uvh5/file.h"
#include "formats/uvh5/read.h"
#include "formats/uvh5/verify.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

rv_status rv_refuse_damaged(const char *path, const char *part, const char *fault, rv_error *err)
{
    return rv_fail(err, RV_INPUT,
                   "%s: %s %s, so the file was damaged or changed after it was written. Copy it "
                   "again, or make it anew.",
                   path, part, fault);
}

static rv_status refuse_hdu(const char *path, const rv_hdu *hdu, int64_t number, const char *unit,
                            const char *fault, rv_error *err)
{
    char name[FLEN_VALUE], part[160] = "";
    rv_fits_card_text(&hdu->cards, "EXTNAME", name);
    rv_append(part, sizeof part, "the %s of HDU %" PRId64, unit, number + 1);
    if (*name)
        rv_append(part, sizeof part, " (%s)", name);
    return rv_refuse_damaged(path, part, fault, err);
}

rv_status rv_verify_hdu(const char *path, const rv_hdu *hdu, int64_t number, uint32_t data_sum,
                        rv_verdict *verdict, rv_error *err)
{
    const rv_fits_cards *cards = &hdu->cards;
    bool is_text = true;
    for (size_t i = 0; i < cards->size; i++)
        is_text &= cards->text[i] >= ' ' && cards->text[i] <= '~';
    double stated = rv_fits_card_number(cards, "DATASUM", NAN);
    /* Others may give either sum alone. Ours are known by their comments. */
    bool has_checksum =
        rv_fits_find_card(cards, "CHECKSUM=") || !verdict ||
        memmem(cards->text, cards->size, RV_FITS_SUM_NOTE, strlen(RV_FITS_SUM_NOTE));
    uint32_t header_sum = rv_sum_of(cards->text, cards->size, 0);
    bool data_fit = !(stated >= 0 && stated <= UINT32_MAX) || stated == data_sum;
    bool header_fits = !has_checksum ||
                       rv_sum_add(header_sum, data_fit ? data_sum : (uint32_t)stated) == UINT32_MAX;
    if (!is_text || !header_fits)
        return refuse_hdu(path, hdu, number, "header",
                          is_text ? "fails its checksum" : "is not text", err);
    if (!data_fit)
        return refuse_hdu(path, hdu, number, "data unit", "fails its checksum", err);
    if (verdict)
        ++*(has_checksum || stated >= 0 ? &verdict->n_checked : &verdict->n_unchecked);
    return RV_OK;
}

rv_status rv_sum_file(rv_file_window *file, rv_span bytes, uint32_t *sum, rv_error *err)
{
    enum { BATCH_BYTES = 256 << 10 };
    if (bytes.end > file->size)
        return rv_hdu_refuse(file, "it is shorter than its headers say", err);
    for (int64_t at = bytes.first; at < bytes.end; at += BATCH_BYTES) {
        const uint8_t *batch;
        int64_t size = RV_MIN(BATCH_BYTES, bytes.end - at);
        RV_TRY(rv_file_window_get(file, at, size, 0, &batch, err));
        *sum = rv_sum_add(*sum, rv_sum_of(batch, (size_t)size, at));
    }
    return RV_OK;
}

static rv_status verify_fits(rv_file_window *file, rv_verdict *verdict, rv_error *err)
{
    double n_extensions = 0;
    int64_t number = 0;
    for (int64_t offset = 0; offset < file->size; number++) {
        rv_hdu hdu;
        uint32_t sum = 0;
        rv_status st = rv_hdu_read(&hdu, file, offset, err);
        if (st == RV_OK)
            st = rv_sum_file(file, (rv_span){hdu.data_offset, hdu.end}, &sum, err);
        if (st == RV_INPUT)
            refuse_hdu(file->path, &hdu, number, "header",
                       "is broken or cut short, or its data are", err);
        if (st == RV_OK)
            st = rv_verify_hdu(file->path, &hdu, number, sum, verdict, err);
        if (number == 0)
            n_extensions = rv_fits_card_number(&hdu.cards, "NEXTEND", 0);
        offset = hdu.end;
        free(hdu.cards.text);
        RV_TRY(st);
    }
    return (double)number > n_extensions
               ? RV_OK
               : rv_refuse_damaged(file->path, rv_fits_key("HDU ", (int)number + 1).text,
                                   "is cut off", err);
}

static rv_status verify_hdf5(const char *path, rv_verdict *verdict, rv_error *err)
{
    rv_h5 h5;
    rv_status st = rv_uvh5_open_plain(&h5, path, err);
    if (st == RV_OK)
        st = rv_uvh5_verify(h5.file, path, false, verdict, err);
    rv_h5_close(&h5);
    return st;
}

static rv_status verify_filterbank(rv_file_window *file, rv_verdict *verdict, rv_error *err)
{
    json_t *sidecar;
    uint32_t sum = 0;
    RV_TRY(rv_sidecar_read(&sidecar, file, err));
    json_int_t stated = json_integer_value(json_object_get(sidecar, "sum32"));
    ++*(sidecar ? &verdict->n_checked : &verdict->n_unchecked);
    json_decref(sidecar);
    RV_TRY(rv_sum_file(file, (rv_span){0, file->size}, &sum, err));
    return verdict->n_unchecked || sum == stated
               ? RV_OK
               : rv_refuse_damaged(file->path, "it", "fails its checksum", err);
}

rv_status rv_verify(const char *path, rv_verdict *verdict, rv_error *err)
{
    rv_file_window file;
    *verdict = (rv_verdict){0};
    RV_TRY(rv_file_window_open(&file, path, err));
    rv_status st = rv_hdu_is_fits(&file)  ? verify_fits(&file, verdict, err)
                   : rv_is_sigproc(&file) ? verify_filterbank(&file, verdict, err)
                   : rv_uvh5_claims(path)
                       ? verify_hdf5(path, verdict, err)
                       : rv_fail(err, RV_INPUT,
                                 "%s: it does not start as FITS, HDF5 or a filterbank does. "
                                 "If it is an output, it is damaged: copy it "
                                 "again, or make it anew.",
                                 path);
    rv_file_window_close(&file);
    return st;
}
