/* The GPUs that this process may use. */
#ifndef RV_KERNELS_GPU_DEVICES_H
#define RV_KERNELS_GPU_DEVICES_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

enum { RV_MAX_GPUS = 16 };

typedef struct {
    const char *kind;     /* "cpu", "cuda" or "hip" */
    bool insisted;        /* the user named it */
    const char *why_none; /* if a GPU was looked for and not found, or NULL */
    int n_gpus;
    char names[RV_MAX_GPUS][64];
    size_t free_bytes; /* on the one that has least */
} rv_devices;

/* Finds what --device asks for; NULL stands for "auto". With --kernel, "auto" is the CPU. */
rv_status rv_devices_find(rv_devices *devices, const char *device, const char *kernel,
                          rv_error *err);

/* Runs every kernel on a little data on each GPU. A wrong answer is a failure of the device. */
rv_status rv_devices_check(const rv_devices *devices, rv_error *err);

/* Given how such a check of one device ended, the status of the job. */
static inline rv_status rv_devices_judge(const rv_devices *devices, int device, rv_status st,
                                         rv_error *err)
{
    if (st != RV_DIFFERENT)
        return st;
    const rv_error cause = *err;
    return rv_fail(err, RV_IO,
                   "%s device %d (%s) gives wrong answers (%.500s). Give --device cpu, and "
                   "report the output of revis selftest.",
                   devices->kind, device, devices->names[device], cause.text);
}

#endif
