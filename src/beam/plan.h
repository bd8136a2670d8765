/* A job of beams, checked and worked out before any output exists.
 *
 * The corrections phase the voltages to the first pointing, and each other one is a turn from that.
 * Time is cut into cells, on a grid that is the whole job's, and each has one set of phases. So
 * threads and shards never change a bit. A cell is read in pieces that stay in cache. */
#ifndef RV_BEAM_PLAN_H
#define RV_BEAM_PLAN_H

#include "formats/pulsar/lists.h"
#include "pipeline/channeliser.h"
#include "pipeline/division.h"

/* Zero or NULL means that the user said nothing. */
typedef struct {
    rv_pointing_list pointings;
    const char *weights_path;
    bool has_incoherent, has_all_stokes;
    int bits;
} rv_beam_options;

/* What a voltage is multiplied by, but for its phase. The kernels' x is the feed that lies nearer
 * north, or R. */
typedef struct {
    int first_pol;             /* of the observation, that is their x */
    bool mixes;                /* as in rv_beam_job */
    int first_block, n_blocks; /* of solutions */
    float *factors;            /* [block][channel][plane][antenna] */
    float *scales;   /* [block][channel][tied, incoherent]: of a power, for weights that add to 1 */
    double *weights; /* by the observation's antennas */
    double *group_shares; /* of the noise, by loss group */
} rv_beam_gains;

/* Must not move once made: its members point to one another. */
typedef struct {
    const rv_correlate_options *options;
    rv_source *source;
    rv_axes axes;
    rv_correction_options asked; /* the options' own, with the first pointing */
    rv_corrections corrections;
    rv_beam_gains gains;

    rv_pointing_list pointings; /* the tied beams, and then any incoherent one */
    int n_tied;
    rv_beam_axes beams;
    float *means, *steps; /* those of `beams`, which the run fills */
    bool *is_flagged;

    int64_t cell_spectra, read_spectra;
    int read_bands;       /* that one read gives */
    int run_integrations; /* that are added up at once */

    const rv_output_format *format;
    rv_output output; /* the whole job's */
    rv_division division;
    json_t *provenance;

    rv_devices devices;
    const rv_kernels *kernels;
    int64_t n_units;
    int n_threads, n_workers;
    double memory_bytes;
} rv_beam_plan;

/* It takes over `source` and `start`, a start for its provenance; or if they are NULL, it opens
 * the inputs itself. All else must outlive the plan. Free it even on failure. */
rv_status rv_beam_plan_make(rv_beam_plan *plan, const rv_inputs *inputs, rv_source *source,
                            json_t *start, const rv_correlate_options *options,
                            const rv_beam_options *wanted, rv_notes *notes, rv_error *err);

/* A new object that describes it, with the keys of revis-beam(1). */
json_t *rv_beam_plan_json(const rv_beam_plan *plan);

void rv_beam_plan_free(rv_beam_plan *plan);

static inline int rv_beam_chans(const rv_beam_plan *plan)
{
    return plan->axes.n_bands * plan->axes.n_chans;
}

static inline int rv_beam_planes(const rv_beam_gains *gains)
{
    return gains->mixes ? 8 : 4;
}

/* Fills `gains` and `is_flagged`. */
rv_status rv_beam_gains_make(rv_beam_plan *plan, const char *weights_path, rv_error *err);
double rv_beam_gains_bytes(const rv_beam_plan *plan);
void rv_beam_gains_free(rv_beam_gains *gains);

#endif
