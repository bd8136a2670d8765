#include "base/arith.h"
#include "cli/options.h"
#include "kernels/check.h"
#include "kernels/check_fx.h"
#include "kernels/check_gridding.h"
#include "kernels/check_pulsar.h"
#include "kernels/gpu/check.h"
#include "kernels/gpu/devices.h"
#include "kernels/gpu/fx_stream.h"
#include "kernels/gpu/spreader.h"

#include <math.h>

enum { N_TRIALS = 20, PLAIN_C_SHRINK = 32 };

typedef struct {
    const char *device, *kernel;
    bool bench;
    uint64_t seed;
    int n_runs;
} arguments;

enum { DEVICE = CLI_FIRST_KEY, KERNEL, BENCH, SEED, RUNS };

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    switch (key) {
    case DEVICE: args->device = text; break;
    case KERNEL: args->kernel = text; break;
    case BENCH: args->bench = true; break;
    case SEED: args->seed = (uint64_t)cli_integer("--seed", text, 0, INT64_MAX); break;
    case RUNS: args->n_runs = (int)cli_integer("--runs", text, 1, 1000); break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

typedef struct {
    int n_passed, n_failed;
} score;

/* Passes on any failure but a difference, which it counts. */
static rv_status record(score *s, const char *where, const char *name, rv_status st,
                        const rv_error *err)
{
    if (st != RV_OK && st != RV_DIFFERENT)
        return st;
    printf("%-7s %-26s %s%s", where, name,
           st == RV_OK ? "ok" : "FAILED: ", st == RV_OK ? "" : err->text);
    ++*(st == RV_OK ? &s->n_passed : &s->n_failed);
    return RV_OK;
}

static rv_status time_case(const rv_kernels *set, const rv_kernel_case *which, int n_runs,
                           rv_error *err)
{
    bool plain = set == &rv_kernels_c;
    double best_s = INFINITY, cpu_s;
    for (int run = 0; run < (plain ? 1 : n_runs); run++) {
        RV_TRY(rv_time_multiply(set, which, plain ? PLAIN_C_SHRINK : 1, &cpu_s, err));
        best_s = fmin(best_s, cpu_s);
    }
    printf("  %8.3f s %7.1f G/s  %d inputs, %d channels, %d x %d times", best_s,
           rv_kernel_case_operations(which) / best_s / 1e9, which->n_inputs, which->n_chans,
           which->n_repeats, which->n_times);
    return RV_OK;
}

static rv_status test_pulsar(score *s, const char *where, const rv_kernels *set, int device,
                             uint64_t seed, rv_error *err)
{
    for (int i = 0; i < RV_N_PULSAR_CHECKS; i++) {
        RV_TRY(record(s, where, rv_pulsar_check_names[i],
                      rv_check_pulsar(set, device, i, seed, N_TRIALS, err), err));
        putchar('\n');
    }
    return RV_OK;
}

static rv_status test_set(score *s, const rv_kernels *set, const arguments *args, rv_error *err)
{
    for (const rv_kernel_case *c = rv_kernel_cases; c < rv_kernel_cases + RV_N_KERNEL_CASES; c++) {
        if (set == &rv_kernels_c)
            printf("%-7s %-26s %s", set->name, c->name, "--");
        else
            RV_TRY(record(s, set->name, c->name,
                          rv_check_multiply(set, c, args->seed, N_TRIALS, err), err));
        if (args->bench)
            RV_TRY(time_case(set, c, args->n_runs, err));
        putchar('\n');
        fflush(stdout);
    }
    if (set != &rv_kernels_c) {
        RV_TRY(
            record(s, set->name, "output", rv_check_gather(set, args->seed, N_TRIALS, err), err));
        putchar('\n');
        RV_TRY(record(s, set->name, "gridding", rv_check_gridding(set, args->seed, N_TRIALS, err),
                      err));
        putchar('\n');
        RV_TRY(record(s, set->name, "VLBI", rv_check_fx(set, args->seed, N_TRIALS, err), err));
        putchar('\n');
        RV_TRY(test_pulsar(s, set->name, set, RV_ON_CPU, args->seed, err));
    }
    return RV_OK;
}

static rv_status test_cpu(score *s, const arguments *args, rv_error *err)
{
    const rv_kernels *chosen;
    RV_TRY(rv_kernels_choose(&chosen, args->kernel, err));
    for (const rv_kernels *const *set = rv_kernel_sets; *set; set++) {
        if (args->kernel && *set != chosen)
            continue;
        if (!(*set)->runs_here())
            printf("%-7s skipped: this processor lacks its instructions\n", (*set)->name);
        else if (*set != &rv_kernels_c || args->bench)
            RV_TRY(test_set(s, *set, args, err));
        else
            printf("%-7s is the reference\n", (*set)->name);
    }
    return RV_OK;
}

static rv_status time_gpu(const char *where, int device, int n_runs, rv_error *err)
{
    for (const rv_gpu_bench *b = rv_gpu_benches; b < rv_gpu_benches + RV_N_GPU_BENCHES; b++) {
        rv_gpu_timing t;
        RV_TRY(rv_time_gpu(device, b, n_runs, &t, err));
        printf("%-7s %-28s kernels %.3f ms, %.1f TOPS; upload %.1f GB/s; pipeline %.1f GB/s\n",
               where, b->shape.name, 1e3 * t.kernels_s, t.operations / t.kernels_s / 1e12,
               t.bytes / t.upload_s / 1e9, t.bytes / t.pipeline_s / 1e9);
    }
    return RV_OK;
}

static rv_status test_gpu(score *s, const rv_devices *devices, int device, const arguments *args,
                          rv_error *err)
{
    char where[16];
    bool has_matrix_instruction;
    snprintf(where, sizeof where, "%s:%d", devices->kind, device);
    RV_TRY(record(s, where, "one matrix product",
                  rv_check_gpu_instruction(device, args->seed, &has_matrix_instruction, err), err));
    printf("  (%s, %s matrix instructions)\n", devices->names[device],
           has_matrix_instruction ? "with" : "without");
    for (const rv_trial_shape *c = rv_gpu_checks; c < rv_gpu_checks + RV_N_GPU_CHECKS; c++) {
        RV_TRY(record(s, where, c->name, rv_check_gpu(device, c, args->seed, err), err));
        putchar('\n');
        fflush(stdout);
    }
    RV_TRY(record(s, where, "gridding", rv_check_gpu_gridding(device, args->seed, err), err));
    putchar('\n');
    RV_TRY(record(s, where, "VLBI", rv_check_gpu_fx(device, args->seed, false, err), err));
    putchar('\n');
    RV_TRY(test_pulsar(s, where, &rv_kernels_c, device, args->seed, err));
    return args->bench ? time_gpu(where, device, args->n_runs, err) : RV_OK;
}

rv_status cli_selftest(const cli_call *call, rv_error *err)
{
    static const struct argp_option options[] = {
        {"device", DEVICE, "auto|cpu|cuda|hip", 0, "The device whose kernels to test", 1},
        {"kernel", KERNEL, "NAME", 0, "Only this set of CPU kernels", 0},
        {"bench", BENCH, NULL, 0, "Also time them", 0},
        {"runs", RUNS, "N", 0, "Take the best of N timings (default: 3)", 0},
        {"seed", SEED, "N", 0, "Of the test input (default: 1)", 0},
        {0}};
    static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {
        options, parse, NULL, "Check every kernel that this machine can run against plain C.",
        .children = children};
    arguments args = {.seed = 1, .n_runs = 3};
    cli_parse(&argp, call, &args);

    rv_devices devices;
    score s = {0};
    RV_TRY(rv_devices_find(&devices, args.device, args.kernel, err));
    if (devices.n_gpus == 0 || !devices.insisted)
        RV_TRY(test_cpu(&s, &args, err));
    if (devices.why_none)
        printf("%-7s skipped: %s\n", rv_gpu()->name, devices.why_none);
    for (int device = 0; device < devices.n_gpus; device++)
        RV_TRY(test_gpu(&s, &devices, device, &args, err));
    printf("%d passed, %d failed\n", s.n_passed, s.n_failed);
    if (s.n_failed > 0)
        return rv_fail(err, RV_DIFFERENT,
                       "a kernel disagrees with plain C. Choose one that passed with --kernel or "
                       "--device, and "
                       "report this.");
    return RV_OK;
}
