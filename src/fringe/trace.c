#include "fringe/trace.h"

#include <math.h>

enum { MOST = RV_MAX_PORTRAIT_POINTS, FEWEST = 8 };

typedef struct {
    double complex sums[MOST];
    double places[MOST], weights[MOST];
} tally;

static void add(tally *t, int64_t point, double complex value, double weight, double place)
{
    t->sums[point] += value;
    t->places[point] += weight * place;
    t->weights[point] += weight;
}

static void average(const tally *t, rv_trace *out)
{
    out->n_points = 0;
    for (int i = 0; i < MOST; i++) {
        if (!(t->weights[i] > 0))
            continue;
        out->places[out->n_points] = t->places[i] / t->weights[i];
        out->values[out->n_points++] = t->sums[i] / t->weights[i];
    }
}

void rv_portrait_trace(rv_portrait *portrait, const rv_field *field)
{
    const double point_snr = 5;
    const rv_fringe *fringe = &portrait->fringe;
    const rv_fringe_model model = {{fringe->single_delay_s, fringe->rate_hz, fringe->delay_s},
                                   field->reference_hz};
    int64_t n_points = (int64_t)fmax(fmin(pow(fringe->snr / point_snr, 2), MOST), FEWEST);
    int64_t per_band = RV_MAX(n_points / field->n_strips, 1);
    tally spectrum = {0}, history = {0};
    double full_sum = 0;
    for (int b = 0; b < field->n_strips; b++) {
        const rv_strip *s = field->strips[b];
        const rv_baseline *baseline = s->baseline;
        double total = 0;
        for (int k = 0; k < s->band->n_bins; k++)
            total += s->gains[k] * s->weights[k];
        full_sum += s->share * s->full_sum;
        for (int row = 0; row < baseline->n_rows; row++) {
            const rv_moment *moment = &baseline->moments[row];
            const rv_sample *in = rv_strip_row(s, row);
            rv_strip_turn(s, &model, row);
            for (int k = 0; k < s->band->n_bins; k++) {
                double gain = s->share * s->gains[k],
                       weight = gain * in[k].weight * s->full_sum / total;
                double complex value = gain * (s->turned[k] + s->turned[s->n_padded + k] * I);
                int64_t point = b * per_band + k * per_band / s->band->n_bins;
                add(&spectrum, point * MOST / (per_band * field->n_strips), value, weight,
                    s->band->low_hz + k * s->band->step_hz);
                add(&history, moment->step * n_points / baseline->n_steps, value, weight,
                    moment->time_s);
            }
        }
    }
    average(&spectrum, &portrait->spectrum);
    average(&history, &portrait->history);

    rv_plane_picture *plane = &portrait->plane;
    double to_snr = fringe->amplitude > 0 ? fringe->snr / (fringe->amplitude * full_sum) : 0;
    for (int i = 0; i < plane->n_delays * plane->n_rates; i++)
        plane->pixels[i] = (float)(plane->pixels[i] * to_snr);
}
