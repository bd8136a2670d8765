#include "kernels/gpu/devices.h"

#include "base/arith.h"
#include "base/host.h"
#include "kernels/gpu/check.h"
#include "kernels/gpu/fx_stream.h"

#include <stdint.h>
#include <stdio.h>
#include <strings.h>

static rv_status describe_gpus(rv_devices *devices, rv_error *err)
{
    devices->kind = rv_gpu()->name;
    devices->free_bytes = SIZE_MAX;
    for (int d = 0; d < devices->n_gpus; d++) {
        size_t free_bytes;
        rv_gpu_fault fault =
            rv_gpu()->describe(d, devices->names[d], sizeof devices->names[d], &free_bytes);
        if (fault)
            return rv_fail(err, RV_IO,
                           "%s device %d cannot be opened: %s. Check that it is sound and not in "
                           "use, or give --device cpu.",
                           devices->kind, d, fault);
        devices->free_bytes = RV_MIN(devices->free_bytes, free_bytes);
    }
    return RV_OK;
}

rv_status rv_devices_find(rv_devices *devices, const char *device, const char *kernel,
                          rv_error *err)
{
    const char *built = rv_gpu()->name;
    bool has_kernel = kernel && strcasecmp(kernel, "auto") != 0;
    device = device ? device : "auto";
    *devices = (rv_devices){"cpu", .insisted = strcasecmp(device, "auto") != 0};
    if (devices->insisted ? strcasecmp(device, "cpu") == 0 : !built || has_kernel)
        return RV_OK;
    if (devices->insisted && strcasecmp(device, "cuda") != 0 && strcasecmp(device, "hip") != 0)
        return rv_fail(err, RV_USAGE, "--device '%s': expected auto, cpu, cuda or hip.", device);
    if (has_kernel)
        return rv_fail(err, RV_USAGE,
                       "--kernel chooses among CPU kernels. Leave out it or --device.");
    if (devices->insisted && (!built || strcasecmp(device, built) != 0))
        return rv_fail(
            err, RV_IO,
            "--device %s: this build has no such back end. Configure one with --with-%s, "
            "or give --device cpu.",
            device, strcasecmp(device, "hip") ? "cuda" : "hip");

    int count = 0;
    static char hidden[64];
    const char *variable = rv_host_gpus_hidden_by(built);
    if (variable)
        snprintf(hidden, sizeof hidden, "none is visible, by %s", variable);
    rv_gpu_fault fault = variable ? hidden : rv_gpu()->count(&count);
    if (!fault && count > 0) {
        devices->n_gpus = RV_MIN(count, RV_MAX_GPUS);
        return describe_gpus(devices, err);
    }
    devices->why_none = fault ? fault : "none is visible";
    if (!devices->insisted)
        return RV_OK;
    return rv_fail(err, RV_IO,
                   "--device %s: there is no such device or driver here (%s). Run on a node with "
                   "one, or give --device cpu.",
                   device, devices->why_none);
}

rv_status rv_devices_check(const rv_devices *devices, rv_error *err)
{
    for (int d = 0; d < devices->n_gpus; d++) {
        bool has_matrix_instruction;
        rv_status st = rv_check_gpu_instruction(d, 1, &has_matrix_instruction, err);
        for (int i = 0; st == RV_OK && i < RV_N_QUICK_GPU_CHECKS; i++)
            st = rv_check_gpu(d, &rv_gpu_checks[i], 1, err);
        if (st == RV_OK)
            st = rv_check_gpu_fx(d, 1, true, err);
        RV_TRY(rv_devices_judge(devices, d, st, err));
    }
    return RV_OK;
}
