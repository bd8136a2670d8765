/* The threads of a search or a fold, each with a runner on the one device. */
#ifndef RV_PIPELINE_CREW_H
#define RV_PIPELINE_CREW_H

#include "base/notes.h"
#include "kernels/gpu/devices.h"
#include "kernels/runner.h"

/* Zero or NULL means that the user said nothing. */
typedef struct {
    const char *device, *kernel;
    int n_threads;
    double memory_bytes;
} rv_crew_options;

typedef struct {
    const rv_kernels *kernels;
    rv_devices devices;
    int n_threads;
    double memory_limit;
    rv_runner *runners;
} rv_crew;

/* Close it even on failure. */
rv_status rv_crew_open(rv_crew *crew, const rv_crew_options *options, rv_notes *notes,
                       rv_error *err);
void rv_crew_close(rv_crew *crew);

/* The memory, with that many threads, of the least part of a job that can be done by itself. */
typedef double rv_least_bytes(const void *context, int n_threads);

/* Keeps as many threads as fit. `remedy` says how to make the job smaller. */
rv_status rv_crew_fit(rv_crew *crew, rv_least_bytes *least, const void *context, const char *remedy,
                      rv_notes *notes, rv_error *err);

/* The end of the most things from `first`, of `count`, that fit in memory together; at least one.
 */
typedef double rv_pass_bytes(const void *context, int first, int end, int n_threads);
int rv_crew_most_fitting(const rv_crew *crew, rv_pass_bytes *bytes, const void *context, int first,
                         int count);

typedef rv_status rv_chore(void *context, int worker, size_t turn, rv_error *err);

/* As rv_share(). It ends at the first failure, of a chore or of a runner, and waits for their jobs.
 */
rv_status rv_crew_share(rv_crew *crew, size_t n_turns, rv_chore *chore, void *context,
                        rv_error *err);

/* A mirror of `bytes` for each thread. Free them even on failure. */
rv_status rv_crew_mirrors(rv_crew *crew, rv_mirror **mirrors, size_t bytes, rv_error *err);

/* Accepts NULL. */
void rv_crew_free_mirrors(rv_crew *crew, rv_mirror *mirrors);

/* A new object, with "device", "kernel" and "n_threads". */
json_t *rv_crew_json(const rv_crew *crew);

#endif
