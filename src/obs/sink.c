#include "obs/sink.h"

#include "base/arith.h"
#include "base/outfile.h"

#include <stdlib.h>

rv_status rv_output_check(const rv_output *output, const char *path, rv_error *err)
{
    const char *metadata = output->axes->obs->metadata_path;
    if (metadata && rv_same_file(metadata, path))
        return rv_refuse_to_replace(path, err);
    return rv_inputs_check_output(output->inputs, path, output->overwrite, err);
}

rv_status rv_sink_claim(rv_sink *sink, const char *path, rv_error *err)
{
    RV_TRY(rv_output_check(sink->output, path, err));
    if (!sink->paths)
        sink->paths = json_array();
    if (!sink->exact_paths)
        sink->exact_paths = json_array();
    bool failed = json_array_append_new(sink->paths, rv_json_text(path)) ||
                  json_array_append_new(sink->exact_paths, json_string_nocheck(path));
    return failed ? rv_out_of_memory(err) : RV_OK;
}

rv_status rv_sink_lay_out_baselines(rv_sink *sink, const char *pols, bool conjugate, rv_error *err)
{
    const rv_axes *axes = sink->output->axes;
    rv_layout *layout = &sink->layout;
    int n_pols = axes->obs->n_pols;
    layout->n_rows = (int)rv_triangle(axes->n_antennas);
    layout->row_products = n_pols * n_pols;
    rv_product *product = layout->products =
        calloc((size_t)layout->n_rows, (size_t)layout->row_products * sizeof *product);
    if (!product)
        return rv_out_of_memory(err);

    for (int i = 0; i < axes->n_antennas; i++) {
        for (int j = i; j < axes->n_antennas; j++) {
            for (int p = 0; p < 3 * layout->row_products; p += 3) {
                uint16_t a = (uint16_t)(i * n_pols + (pols[p] == 'y'));
                uint16_t b = (uint16_t)(j * n_pols + (pols[p + 1] == 'y'));
                *product++ = conjugate ? (rv_product){b, a} : (rv_product){a, b};
            }
        }
    }
    return RV_OK;
}

void rv_sink_free(rv_sink *sink)
{
    if (sink) {
        free(sink->layout.products);
        json_decref(sink->paths);
        json_decref(sink->exact_paths);
        sink->ops->free(sink);
    }
}

void rv_tally_add(rv_tally *to, const rv_tally *from)
{
    to->total += from->total;
    for (int cause = 0; cause < RV_N_LOSS_CAUSES; cause++)
        to->lost[cause] += from->lost[cause];
}

double rv_tally_lost(const rv_tally *tally)
{
    double lost = 0;
    for (int cause = 0; cause < RV_N_LOSS_CAUSES; cause++)
        lost += tally->lost[cause];
    return lost;
}

json_t *rv_tally_json(const rv_tally *tally)
{
    json_t *causes = json_object();
    for (int cause = 0; cause < RV_N_LOSS_CAUSES; cause++)
        json_object_set_new(causes, rv_loss_cause_name((rv_loss_cause)cause),
                            json_integer((json_int_t)tally->lost[cause]));
    double lost = rv_tally_lost(tally);
    return json_pack("{sI sI sf so}", "total_samples", (json_int_t)tally->total, "lost_samples",
                     (json_int_t)lost, "lost_fraction", lost > 0 ? lost / tally->total : 0.0,
                     "by_cause_samples", causes);
}
