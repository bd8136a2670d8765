/* The file is copied whole, with more history, and its values are then changed in place. */
#include "formats/uvfits/file.h"
#include "formats/uvfits/uvfits.h"

#include "base/infile.h"
#include "formats/sum.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    rv_table_copy base;
    const rv_uvfits_file *from;
    rv_outfile *to;
    rv_fits_cards header; /* written last, with new checksums if the original has any */
    uint32_t sum;
    uint8_t *buffer; /* holds RV_UVFITS_BATCH_BYTES and a row */
} uvfits_copy;

static void put_word(const rv_uvfits_file *f, uint8_t *words, int64_t index, float value)
{
    double stored = (value - f->zero) / f->scale;
    uint32_t bits[2] = {rv_float_word((float)stored)};
    if (f->word_bytes == sizeof stored)
        rv_put_double_words(bits, stored);
    memcpy(words + index * f->word_bytes, bits, (size_t)f->word_bytes);
}

static rv_status copy_write(rv_table_copy *base, int64_t first_row, size_t n_rows, int first_chan,
                            int n_chans, const rv_sample *samples, rv_error *err)
{
    uvfits_copy *c = (uvfits_copy *)base;
    const rv_uvfits_file *f = c->from;
    rv_span words = rv_uvfits_chan_words(f, first_chan, n_chans);
    for (rv_span rows = {first_row, first_row + (int64_t)n_rows}; rows.first < rows.end;) {
        int64_t n = rv_uvfits_batch_rows(f, rows, words);
        int64_t at =
            (int64_t)c->header.size + rows.first * f->row_bytes + words.first * f->word_bytes;
        size_t size = (size_t)((n - 1) * f->row_bytes + (words.end - words.first) * f->word_bytes);
        RV_TRY(rv_infile_read(c->to->fd, c->to->path, c->buffer, size, at, err));
        c->sum = rv_sum_add(c->sum, ~rv_sum_of(c->buffer, size, 0));
        for (uint8_t *row = c->buffer; n-- > 0; row += f->row_bytes, rows.first++) {
            for (int chan = first_chan; chan < first_chan + n_chans; chan++) {
                int64_t word = rv_uvfits_chan_words(f, chan, 1).first - words.first;
                for (int p = 0; p < f->table.n_products; p++, word += f->product_words, samples++) {
                    put_word(f, row, word, samples->re);
                    put_word(f, row, word + 1, samples->im);
                }
            }
        }
        c->sum = rv_sum_add(c->sum, rv_sum_of(c->buffer, size, 0));
        RV_TRY(rv_outfile_write(c->to, c->buffer, size, at, err));
    }
    return RV_OK;
}

static rv_status copy_finish(rv_table_copy *base, rv_error *err)
{
    uvfits_copy *c = (uvfits_copy *)base;
    rv_fits_seal(&c->header, c->sum);
    return rv_outfile_write(c->to, c->header.text, c->header.size, 0, err);
}

static void copy_free(rv_table_copy *base)
{
    free(((uvfits_copy *)base)->buffer);
    free(((uvfits_copy *)base)->header.text);
    free(base);
}

rv_status rv_uvfits_copy_open(rv_table_copy **out, const rv_table *table, rv_outfile *file,
                              const json_t *record, rv_error *err)
{
    const rv_uvfits_file *f = (const rv_uvfits_file *)table;
    uvfits_copy *c = malloc(sizeof *c);
    *out = (rv_table_copy *)c;
    if (!c)
        return rv_out_of_memory(err);
    *c = (uvfits_copy){
        {copy_write, copy_finish, copy_free},
        f,
        file,
        rv_fits_extend_history(&f->cards, rv_fits_find_card(&f->cards, "END     "),
                               "Values replaced by a model, by revis " RV_VERSION ".", record),
        0,
        malloc((size_t)(RV_UVFITS_BATCH_BYTES + f->row_bytes))};
    if (!c->buffer || !c->header.text)
        return rv_out_of_memory(err);
    RV_TRY(rv_outfile_check_space(file->path, (double)f->window.size, err));
    int64_t data_end = f->data_offset + rv_fits_padded(table->n_rows * f->row_bytes);
    for (int64_t at = f->data_offset; at < f->window.size; at += RV_UVFITS_BATCH_BYTES) {
        size_t size = (size_t)RV_MIN(f->window.size - at, RV_UVFITS_BATCH_BYTES);
        RV_TRY(rv_infile_read(f->window.fd, table->path, c->buffer, size, at, err));
        c->sum = rv_sum_add(
            c->sum, rv_sum_of(c->buffer, (size_t)rv_clamp(data_end - at, 0, (int64_t)size), 0));
        RV_TRY(rv_outfile_write(file, c->buffer, size,
                                at - f->data_offset + (int64_t)c->header.size, err));
    }
    return RV_OK;
}
