#include "formats/record.h"

#include "formats/hdu.h"
#include "formats/pulsar/writer.h"
#include "formats/uvh5/file.h"
#include "formats/uvh5/read.h"
#include "obs/table.h"

#include <stdlib.h>

enum { HDUS_LOOKED_AT = 8 }; /* all but those of a long file of the MWA's */

static rv_status read_uvh5(json_t **record, const char *path, rv_error *err)
{
    rv_h5 h5;
    rv_status st = rv_uvh5_open_plain(&h5, path, err);
    char *history = st == RV_OK ? rv_h5_get_text(h5.file, "Header/history") : NULL;
    *record = rv_record_of_history(history);
    free(history);
    rv_h5_close(&h5);
    return st;
}

static double count_of(double value)
{
    return value > 0 && value < 0x1p62 ? value : 0;
}

static rv_status check_length(rv_file_window *file, int64_t offset, rv_error *err)
{
    rv_status st = RV_OK;
    for (int i = 1; st == RV_OK && i < HDUS_LOOKED_AT && offset < file->size; i++) {
        rv_hdu hdu;
        st = rv_hdu_read(&hdu, file, offset, err);
        offset = hdu.end;
        free(hdu.cards.text);
    }
    return st == RV_OK && file->size % RV_FITS_BLOCK
               ? rv_hdu_refuse(file, "it is shorter than its headers say", err)
               : st;
}

static rv_status read_fits(json_t **record, rv_file_window *file, rv_error *err)
{
    rv_hdu hdu;
    rv_status st = rv_hdu_read(&hdu, file, 0, err);
    if (st == RV_OK && (*record = rv_record_of_cards(hdu.cards.text, hdu.cards.size))) {
        rv_tally tally = {.total = count_of(rv_fits_card_number(&hdu.cards, "NSAMPLES", 0))};
        for (int cause = 0; cause < RV_N_LOSS_CAUSES; cause++)
            tally.lost[cause] =
                count_of(rv_fits_card_number(&hdu.cards, rv_fits_key("NLOST", cause + 1).text, 0));
        json_object_set_new(*record, "losses", rv_tally_json(&tally));
        st = check_length(file, hdu.end, err);
    }
    free(hdu.cards.text);
    return st;
}

static rv_status read_filterbank(json_t **record, const rv_file_window *file, rv_error *err)
{
    json_t *sidecar;
    RV_TRY(rv_sidecar_read(&sidecar, file, err));
    *record = json_incref(json_object_get(sidecar, "record"));
    json_decref(sidecar);
    return RV_OK;
}

rv_status rv_record_read(json_t **record, rv_tally *tally, const char *path, rv_error *err)
{
    rv_file_window file;
    *record = NULL;
    *tally = (rv_tally){0};
    RV_TRY(rv_file_window_open(&file, path, err));
    rv_status st = rv_hdu_is_fits(&file)  ? read_fits(record, &file, err)
                   : rv_is_sigproc(&file) ? read_filterbank(record, &file, err)
                   : rv_uvh5_claims(path) ? read_uvh5(record, path, err)
                                          : RV_OK;
    rv_file_window_close(&file);
    if (st != RV_OK) {
        json_decref(*record);
        *record = NULL;
    }
    const json_t *losses = json_object_get(*record, "losses"),
                 *causes = json_object_get(losses, "by_cause_samples");
    tally->total = count_of(json_number_value(json_object_get(losses, "total_samples")));
    for (int cause = 0; cause < RV_N_LOSS_CAUSES; cause++)
        tally->lost[cause] = count_of(
            json_number_value(json_object_get(causes, rv_loss_cause_name((rv_loss_cause)cause))));
    return st;
}
