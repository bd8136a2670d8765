/* Runs the jobs of kernels/pulsar.h for one thread, on the CPU or on a GPU, so that their callers
 * need not know which. A failure is remembered, and makes later calls do nothing. */
#ifndef RV_KERNELS_RUNNER_H
#define RV_KERNELS_RUNNER_H

#include "kernels/gpu/queue.h"
#include "kernels/kernels.h"

enum { RV_ON_CPU = -1 };

typedef struct {
    const rv_pulsar_steps *cpu;
    int device; /* or RV_ON_CPU */
    void *queue;
    rv_gpu_fault fault;
    bool lacks_memory;
} rv_runner;

/* Memory that jobs know as `there`. On the CPU that is `host` itself. Any runner of the same device
 * may use it. */
typedef struct {
    void *host, *there;
    size_t bytes;
} rv_mirror;

rv_runner rv_runner_open(const rv_kernels *kernels, int device);

/* Waits for its jobs, and gives the first failure. */
rv_status rv_runner_finish(rv_runner *r, rv_error *err);

/* Accepts a zeroed one. */
void rv_runner_close(rv_runner *r);

/* Queues a job, whose pointers are all `there`. */
#define RV_RUN_JOB(r, step, job)                                                                   \
    ((r)->device == RV_ON_CPU ? (r)->cpu->step(job) : (void)RV_GPU_CALL(r, step, (r)->queue, job))

/* Zeroed, and aligned for any vector. After these, rv_runner_finish() says whether it was made. */
rv_mirror rv_mirror_new(rv_runner *r, size_t bytes);
rv_mirror rv_mirror_of(rv_runner *r, const void *data, size_t bytes);

/* Accepts a zeroed one. */
void rv_mirror_free(rv_runner *r, rv_mirror *m);

/* These copy some of it to the device and back, after the jobs that are queued, and wait. */
void rv_push(rv_runner *r, const rv_mirror *m, size_t offset, size_t bytes);
void rv_pull(rv_runner *r, const rv_mirror *m, size_t offset, size_t bytes);

/* Where jobs find `data`, which is the caller's own. A GPU's copy is made in `room`, which starts
 * zeroed and grows. */
const void *rv_lend(rv_runner *r, rv_mirror *room, const void *data, size_t bytes);

#endif
