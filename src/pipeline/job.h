/* What the jobs on voltages, correlate/, vlbi/ and beam/, are asked for, and what they settle
 * alike. */
#ifndef RV_PIPELINE_JOB_H
#define RV_PIPELINE_JOB_H

#include "formats/clocks.h"
#include "kernels/gpu/devices.h"
#include "kernels/kernels.h"
#include "obs/sink.h"
#include "pipeline/corrections.h"
#include "pipeline/selection.h"

enum { RV_PROGRAM_BYTES = 40 << 20 }; /* code, libraries and their caches */
enum { RV_MAX_RECORDED_INPUTS = 1000 };

typedef struct {
    const char *vex_path, *setup_path, *im_path, *eop_path;
    const char *scans, *ascending; /* lists, as typed */
    rv_clock_list clocks;
    bool extracts_tones;
} rv_vlbi_options;

/* Zero or NULL means that the user said nothing. */
typedef struct {
    rv_source_options source;
    rv_selection selection;
    rv_correction_options corrections;
    rv_vlbi_options vlbi;
    double dm, dm_reference_hz;
    const char *output, *format;
    bool raw, is_double, overwrite, strict;
    const char *device, *kernel;
    int n_threads;
    double memory_bytes;
    double split_s;
    int shard, n_shards;
    bool resumes;
    int ttl;
    char **command; /* ends with NULL; for the record */
} rv_correlate_options;

/* New objects: the start of any provenance, and of that of a job on voltages. */
json_t *rv_program_record(char **command, const rv_inputs *inputs);
json_t *rv_job_record(const rv_correlate_options *options, const rv_inputs *inputs,
                      const rv_obs *obs);

/* Fails if the source lacks what the sky needs, unless --raw; or under --strict, if it is cut. */
rv_status rv_job_check_source(const rv_correlate_options *options, const rv_source *source,
                              rv_notes *notes, rv_error *err);

/* New objects, with the keys of revis-correlate(1) for the size of the input and for the work. */
json_t *rv_job_input_json(const rv_axes *axes);
json_t *rv_job_work_json(const rv_devices *devices, const rv_kernels *kernels, int n_threads,
                         int64_t n_units, double memory_bytes);

/* The failure of a job that has lost `sample` under --strict. */
rv_status rv_job_refuse_loss(const rv_source *source, int band_id, int64_t sample,
                             rv_loss_cause cause, rv_error *err);

/* Says which device is used. If the GPUs cannot do the job, `why_not` is a clause that says so, and
 * it is left to the CPU unless the user insisted. */
rv_status rv_job_settle_device(rv_devices *devices, const char *why_not, rv_notes *notes,
                               rv_error *err);

/* Takes these threads and spare workers for a plan, and gives the memory that it then needs. */
typedef double rv_thread_setter(void *plan, int n_threads, int n_spare);

/* Sets as many threads as are asked for, are useful and fit in memory. */
rv_status rv_job_fit_threads(const rv_correlate_options *options, int64_t n_units, int n_streams,
                             rv_thread_setter *set, void *plan, rv_notes *notes, rv_error *err);

#endif
